/* The beginning and end of a stay in the code cache, and the memory that it uses. */
#include <linux/futex.h>
#include <linux/memfd.h>
#include <sys/mman.h>

#include "agent/runtime/blocks.h"
#include "agent/runtime/gates.h"
#include "agent/runtime/signals.h"

struct process process;
struct control control;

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
    long grown = kernel(mremap, page, PAGE_BYTES, size, MREMAP_MAYMOVE);
    if (kernel_failed(grown))
        kernel(munmap, page, PAGE_BYTES);
    return grown;
}

/* The file is empty until the agent sizes it, since RLIMIT_FSIZE could kill the target for that.
 * Until then the futex is a bad address. */
static bool await_adoption(struct thread *t, struct arena_header *header)
{
    _Atomic uint32_t never = 0;
    for (long waited_us = 0; waited_us < ADOPTION_PATIENCE_US;) {
        if (kernel(futex, &header->ready, FUTEX_WAKE, 0) == -EFAULT)
            waited_us += thread_sleep(t, &never, 0, ADOPTION_POLL_US + waited_us / 16);
        else if (header->ready)
            return header->mode != MODE_LEAVE;
        else
            waited_us += thread_sleep(t, &header->ready, 0, 10000);
    }
    return false;
}

static int map_arena(long fd, long first_page)
{
    process.config = ((struct arena_header *)first_page)->config;
    arena_lay_out(&process.config, &process.layout);
    const struct arena_layout *l = &process.layout;

    /* One page further, which is the first of the first area: see area_claim(). */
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

int process_open(struct thread *t, void (*announce)(int fd, void *context), void *context)
{
    long fd = kernel(memfd_create, ARENA_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return (int)fd;
    long page = kernel(mmap, 0, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    int result = kernel_failed(page) ? (int)page : 0;
    if (result == 0) {
        control.arena_fd = (int32_t)fd + 1;
        if (announce)
            announce((int)fd, context);
        bool adopted = await_adoption(t, (struct arena_header *)page);
        result = adopted ? map_arena(fd, page) : -ETIMEDOUT;
        if (!adopted)
            kernel(munmap, page, PAGE_BYTES);
    }
    control.arena_fd = 0;
    kernel(close, fd);
    if (result < 0)
        return result;

    process.heap_used = 0;
    process.memory_used = 0;
    /* The first process of a namespace ignores what it does not catch. */
    process.catches_fatal_signals = !control.extras_denied && kernel(getpid) != 1;
    blocks_open();
    signals_take_over(process_actions);
    process.header->started = true;
    futex_wake(&process.header->started);
    return 0;
}

void process_close(void)
{
    const struct arena_layout *l = &process.layout;
    struct arena_header *header = process.header;
    signals_hand_back(process_actions);
    for (uint32_t i = 0; i < header->area_count; i++)
        kernel(munmap, process.areas[i], l->area_size + PAGE_BYTES);
    kernel(munmap, process.code, l->areas - l->code);
    header->closed = true;
    futex_wake(&header->closed);
    agent_ring();
    process.header = NULL;
    kernel(munmap, header, l->areas + PAGE_BYTES);
}

void process_call_attention(void)
{
    for (uint32_t i = 0; i < process.header->area_count; i++)
        process.areas[i]->attention = 0x80;
}

void process_leave(enum leave_reason reason, uint64_t app_pc)
{
    struct arena_header *header = process.header;
    if (atomic_exchange(&header->mode, MODE_LEAVE) != MODE_LEAVE) {
        header->leave_app_pc = app_pc;
        header->leave_reason = reason;
    }
    process_call_attention();
    agent_ring();
}

bool process_has_agent(void)
{
    return !(process.header->owner & FUTEX_OWNER_DIED);
}

void process_charge(uint64_t bytes)
{
    uint64_t cap = process.config.memory_cap;
    uint64_t used = atomic_fetch_add(&process.memory_used, bytes) + bytes;
    if (used > cap - cap / 8 && process.header->mode != MODE_LEAVE)
        process_leave(LEAVE_MEMORY_CAP, 0);
}

void *heap_alloc(size_t size)
{
    size = (size + 7) & -8ull;
    void *memory = in_arena(process.layout.heap + process.heap_used);
    process.heap_used += size;
    process_charge(size);
    return memory;
}

/* No descriptor is left to map more of the file with, but mremap copies a shared mapping to any
 * length. So each mapping ends with the first page of the next. */
struct thread_area *area_claim(uint32_t *number)
{
    const struct arena_layout *l = &process.layout;
    uint32_t count = process.header->area_count;
    for (*number = 0; *number < count; ++*number)
        if (atomic_exchange(&process.areas[*number]->reusable, false))
            return process.areas[*number];
    if (count == RUNTIME_MAX_THREADS)
        return NULL;

    void *seed = count ? in_area(process.areas[count - 1], l->area_size) : in_arena(l->areas);
    long area = kernel(mremap, seed, 0, l->area_size + PAGE_BYTES, MREMAP_MAYMOVE);
    if (kernel_failed(area))
        return NULL;
    process.areas[count] = (struct thread_area *)area;
    process.header->area_count = count + 1;
    process_charge(4ul * PAGE_BYTES);
    return process.areas[count];
}
