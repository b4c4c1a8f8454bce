#include "agent/runtime/os/stay.h"

#include <linux/futex.h>
#include <linux/memfd.h>
#include <sys/mman.h>

#include "agent/runtime/cache/sequences.h"
#include "agent/runtime/count/stacks.h"
#include "agent/runtime/os/actions.h"
#include "agent/runtime/os/pinning.h"
#include "agent/runtime/sys/kernel.h"
#include "agent/runtime/sys/string.h"
#include "agent/runtime/x86/routines.h"
#include "agent/runtime/x86/translate.h"

enum { ADOPTION_PATIENCE_US = 1000000, ADOPTION_POLL_US = 50 };

/* Grows a small mapping into a large one. Done in this order, the large one is never locked, even
 * after mlockall(MCL_FUTURE), which would make all of it resident. */
static long grow(long page, uint64_t size)
{
    if (kernel_failed(page))
        return page;
    if (!control.extras_denied)
        kernel(munlock, page, PAGE_BYTES);
    kernel(madvise, page, PAGE_BYTES, MADV_DONTFORK);
    kernel(madvise, page, PAGE_BYTES, MADV_DONTDUMP);
    long grown = pinning_remap(page, PAGE_BYTES, size);
    if (kernel_failed(grown))
        kernel(munmap, page, PAGE_BYTES);
    return grown;
}

/* The file is empty until the agent sizes it, since RLIMIT_FSIZE could kill the target for that.
 * Until then the futex is a bad address. */
static bool await_adoption(struct arena_header *header, bool restarting)
{
    _Atomic uint32_t never = 0;
    for (long waited_us = 0; waited_us < ADOPTION_PATIENCE_US;) {
        if (kernel(futex, &header->ready, FUTEX_WAKE, 0) == -EFAULT)
            waited_us += sleep_while(&never, 0, ADOPTION_POLL_US + waited_us / 16, restarting);
        else if (header->ready)
            return header->mode != MODE_LEAVE;
        else
            waited_us += sleep_while(&header->ready, 0, 10000, restarting);
    }
    return false;
}

static int map_arena(long fd, long first_page)
{
    process.config = ((struct arena_header *)first_page)->config;
    arena_lay_out(&process.config, &process.layout);
    const struct arena_layout *l = &process.layout;

    /* One page further, which is the first of the first area: see stay_claim_area(). */
    long arena = grow(first_page, l->areas + PAGE_BYTES);
    if (kernel_failed(arena))
        return (int)arena;
    long runnable = grow(kernel(mmap, process.config.code_hint, PAGE_BYTES, PROT_READ | PROT_EXEC,
                                MAP_SHARED, fd, l->code),
                         l->areas - l->code);
    if (kernel_failed(runnable)) {
        kernel(munmap, arena, l->areas + PAGE_BYTES);
        return (int)runnable;
    }
    process.header = (struct arena_header *)arena;
    process.code = runnable;
    return 0;
}

static int create_arena(struct announcement announcement, bool restarting)
{
    long fd = kernel(memfd_create, ARENA_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return (int)fd;
    long page = kernel(mmap, 0, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    int result = kernel_failed(page) ? (int)page : 0;
    if (result == 0) {
        control.arena_fd = (int32_t)fd + 1;
        if (announcement.announce)
            announcement.announce((int)fd, announcement.context);
        bool adopted = await_adoption((struct arena_header *)page, restarting);
        result = adopted ? map_arena(fd, page) : -ETIMEDOUT;
        if (!adopted)
            kernel(munmap, page, PAGE_BYTES);
    }
    control.arena_fd = 0;
    kernel(close, fd);
    return result;
}

/* The linker gathers the KEPT variables between these. */
extern char __start_kept[] __attribute__((visibility("hidden")));
extern char __stop_kept[] __attribute__((visibility("hidden")));

static void begin_empty(void)
{
    memset(__start_kept, 0, __stop_kept - __start_kept);
    code_open();
    routines_emit();
    sequences_open();
    translate_open();
}

int stay_open(struct announcement announcement, bool restarting)
{
    int result = create_arena(announcement, restarting);
    if (result < 0)
        return result;
    begin_empty();
    pinning_fill_room();
    stacks_open();
    actions_take_over();
    process.header->started = true;
    futex_wake(&process.header->started);
    return 0;
}

void stay_close(void)
{
    const struct arena_layout *l = &process.layout;
    struct arena_header *header = process.header;
    actions_hand_back(&process_actions);
    for (uint32_t i = 0; i < header->contents.areas; i++)
        kernel(munmap, process.areas[i], l->area_size + PAGE_BYTES);
    kernel(munmap, process.code, l->areas - l->code);
    header->closed = true;
    futex_wake(&header->closed);
    process_ring_agent();
    process.header = NULL;
    kernel(munmap, header, l->areas + PAGE_BYTES);
}

/* No descriptor is left to map more of the file with, but mremap copies a shared mapping to any
 * length. So each mapping ends with the first page of the next. */
struct thread_area *stay_claim_area(void)
{
    const struct arena_layout *l = &process.layout;
    uint32_t count = process.header->contents.areas;
    for (uint32_t number = 0; number < count; number++)
        if (atomic_exchange(&process.areas[number]->reusable, false))
            return process.areas[number];
    if (count == RUNTIME_MAX_THREADS)
        return NULL;

    void *seed = count ? in_area(process.areas[count - 1], l->area_size) : in_arena(l->areas);
    long mapped = pinning_remap((uint64_t)seed, 0, l->area_size + PAGE_BYTES);
    if (kernel_failed(mapped))
        return NULL;
    struct thread_area *area = process.areas[count] = (struct thread_area *)mapped;
    area->self = area;
    area->number = count;
    process.header->contents.areas = count + 1;
    return area;
}
