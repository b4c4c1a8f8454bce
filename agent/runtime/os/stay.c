#include "agent/runtime/os/stay.h"

#include <sys/mman.h>

#include "agent/runtime/cache/sequences.h"
#include "agent/runtime/cache/units.h"
#include "agent/runtime/count/stacks.h"
#include "agent/runtime/os/actions.h"
#include "agent/runtime/os/adoption.h"
#include "agent/runtime/os/pinning.h"
#include "agent/runtime/sys/kernel.h"
#include "agent/runtime/sys/string.h"
#include "agent/runtime/x86/routines.h"
#include "agent/runtime/x86/translate.h"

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

/* No descriptor is left to map more of the file with, but mremap copies a shared mapping to any
 * length. So each mapping ends with the first page of the next. */
static struct thread_area *map_area(uint32_t number)
{
    const struct arena_layout *l = &process.layout;
    void *seed = number ? in_area(process.areas[number - 1], l->area_size) : in_arena(l->areas);
    long mapped = pinning_remap((uint64_t)seed, 0, l->area_size + PAGE_BYTES);
    if (kernel_failed(mapped))
        return NULL;
    struct thread_area *area = process.areas[number] = (struct thread_area *)mapped;
    area->self = area;
    area->number = number;
    return area;
}

static void unmap_all(uint32_t area_count)
{
    const struct arena_layout *l = &process.layout;
    for (uint32_t i = 0; i < area_count; i++)
        kernel(munmap, process.areas[i], l->area_size + PAGE_BYTES);
    kernel(munmap, process.code, l->areas - l->code);
    kernel(munmap, process.header, l->areas + PAGE_BYTES);
    process.header = NULL;
}

static void store_kept(void)
{
    memcpy(in_arena(process.layout.kept), __start_kept, __stop_kept - __start_kept);
}

void stay_prepare_to_end(bool ending)
{
    if (ending)
        store_kept();
    process.header->resumable = ending;
}

uint64_t stay_bequeath(const struct thread_area *area)
{
    process_lock(area);
    uint64_t lockings = regions_are_settled() && !units_want_flush() ? process.header->lockings : 0;
    store_kept();
    process_unlock();
    return lockings;
}

/* Goes on from where an earlier stay ended, or from a copy of the parent's code, which comes
 * without areas. Nothing else runs yet, so this needs no lock. */
static int resume(void)
{
    struct arena_header *header = process.header;
    header->resumable = false;
    memcpy(__start_kept, in_arena(process.layout.kept), __stop_kept - __start_kept);
    if (!header->contents.areas)
        process_charge((int64_t)(units_charged() - process_memory_used()));
    for (uint32_t number = 0; number < header->contents.areas; number++) {
        struct thread_area *area = map_area(number);
        if (!area) {
            unmap_all(number);
            return -ENOMEM;
        }
        if (area->spoiled)
            continue;
        stacks_abandon(area);
        area->state = THREAD_GONE;
        area->reusable = true;
    }
    for (const struct span *doubt = header->doubts; doubt < header->doubts + header->doubt_count;
         doubt++) {
        functions_suspend(NULL, regions_forget(*doubt));
        sequences_forget(*doubt);
    }
    return 0;
}

int stay_open(struct announcement announcement, bool restarting)
{
    int result = adoption_await(announcement, restarting);
    if (result == 0 && process.header->resumable)
        result = resume();
    else if (result == 0)
        begin_empty();
    if (result < 0)
        return result;
    pinning_fill_room();
    stacks_open();
    process.privileges_told = false;
    actions_take_over();
    process.header->started = true;
    futex_wake(&process.header->started);
    return 0;
}

void stay_close(void)
{
    struct arena_header *header = process.header;
    uint32_t area_count = header->contents.areas;
    actions_hand_back(&process_actions);
    stay_prepare_to_end(true);
    header->closed = true;
    futex_wake(&header->closed);
    process_ring_agent();
    unmap_all(area_count);
}

struct thread_area *stay_claim_area(void)
{
    uint32_t count = process.header->contents.areas;
    for (uint32_t number = 0; number < count; number++)
        if (atomic_exchange(&process.areas[number]->reusable, false))
            return process.areas[number];
    struct thread_area *area = count < RUNTIME_MAX_THREADS ? map_area(count) : NULL;
    process.header->contents.areas = count + (area != NULL);
    return area;
}
