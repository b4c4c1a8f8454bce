#include "agent/runtime/regions.h"

#include "agent/runtime/blocks.h"

enum { MAX_REGIONS = 16384, RECENT_CHANGES = 64 };

static struct {
    struct region **sorted;
    uint32_t count;
    uint32_t breakpoints_noticed;
    /* An answer from the agent is out of date if the range changed while it was being asked. */
    uint64_t change_count;
    struct {
        uint64_t start, end;
    } changes[RECENT_CHANGES];
} known;

void regions_open(void)
{
    memset(&known, 0, sizeof known);
    known.sorted = heap_alloc(MAX_REGIONS * sizeof(struct region *));
}

/* The position of the first region that ends after app_pc. */
static uint32_t position_of(uint64_t app_pc)
{
    uint32_t low = 0, high = known.count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (known.sorted[middle]->end <= app_pc)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct region *regions_find(uint64_t app_pc)
{
    uint32_t at = position_of(app_pc);
    return at < known.count && known.sorted[at]->start <= app_pc ? known.sorted[at] : NULL;
}

const struct arena_extent *region_extent(const struct region *region, uint64_t app_pc)
{
    uint64_t linked = app_pc - region->bias;
    uint32_t low = 0, high = region->extent_count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (region->extents[middle].start <= linked)
            low = middle + 1;
        else
            high = middle;
    }
    const struct arena_extent *extent = low ? &region->extents[low - 1] : NULL;
    return extent && linked - extent->start < (extent->size ? extent->size : 1) ? extent : NULL;
}

/* Adds as much of the region around app_pc as is not known already. */
static void insert(struct region wanted, uint64_t app_pc)
{
    uint32_t at = position_of(app_pc);
    if (known.count == MAX_REGIONS) {
        process_leave(LEAVE_MEMORY_CAP, app_pc);
        return;
    }
    if (at > 0 && wanted.start < known.sorted[at - 1]->end)
        wanted.start = known.sorted[at - 1]->end;
    if (at < known.count && wanted.end > known.sorted[at]->start)
        wanted.end = known.sorted[at]->start;
    memmove(&known.sorted[at + 1], &known.sorted[at],
            (known.count++ - at) * sizeof(struct region *));
    known.sorted[at] = memcpy(heap_alloc(sizeof wanted), &wanted, sizeof wanted);
}

static bool changed_since(uint64_t change_count, const struct region_reply *reply)
{
    if (known.change_count - change_count > RECENT_CHANGES)
        return true;
    for (uint64_t i = change_count; i < known.change_count; i++)
        if (known.changes[i % RECENT_CHANGES].start < reply->end &&
            known.changes[i % RECENT_CHANGES].end > reply->start)
            return true;
    return false;
}

struct region *regions_lock_at(struct thread *t, uint64_t app_pc)
{
    const struct region_reply *reply = &t->area->region;
    lock_acquire(&process.lock);
    struct region *region;
    while (!(region = regions_find(app_pc))) {
        uint64_t change_count = known.change_count;
        lock_release(&process.lock);
        if (!agent_ask(t, ASK_REGION, app_pc, 0, 0) || !reply->executable)
            return NULL;
        if (!reply->readable) {
            process_leave(LEAVE_UNREADABLE, app_pc);
            return NULL;
        }

        lock_acquire(&process.lock);
        if (regions_find(app_pc) || changed_since(change_count, reply))
            continue;
        const struct arena_extent *extents = in_arena(process.layout.extents);
        insert((struct region){ reply->start, reply->end, reply->bias,
                                extents + reply->first_extent, reply->extent_count, reply->object,
                                reply->unstable, false },
               app_pc);
    }
    return region;
}

static void forget(uint64_t start, uint64_t end)
{
    known.changes[known.change_count % RECENT_CHANGES].start = start;
    known.changes[known.change_count++ % RECENT_CHANGES].end = end;

    for (uint32_t at; (at = position_of(start)) < known.count && known.sorted[at]->start < end;) {
        struct region *region = known.sorted[at];
        memmove(&known.sorted[at], &known.sorted[at + 1],
                (--known.count - at) * sizeof(struct region *));
        if (!region->unstable) {
            blocks_withdraw_region(region);
            continue;
        }

        struct region before = *region, after = *region;
        before.end = start > region->start ? start : region->start;
        after.start = end < region->end ? end : region->end;
        blocks_suspend_range(before.end, after.start);
        if (before.start < before.end)
            insert(before, before.start);
        if (after.start < after.end)
            insert(after, after.start);
    }
}

void regions_forget(uint64_t start, uint64_t size)
{
    uint64_t end = (start + size + PAGE_BYTES - 1) & -(uint64_t)PAGE_BYTES;
    lock_acquire(&process.lock);
    if (end > start)
        forget(start, end);
    lock_release(&process.lock);
}

uint64_t regions_size_from(uint64_t start)
{
    lock_acquire(&process.lock);
    const struct region *region = regions_find(start);
    lock_release(&process.lock);
    return region ? region->end - start : 0;
}

void regions_notice_breakpoints(void)
{
    const struct arena_header *header = process.header;
    lock_acquire(&process.lock);
    while (known.breakpoints_noticed < header->breakpoint_count) {
        uint64_t page = header->breakpoints[known.breakpoints_noticed++].app_pc & -PAGE_BYTES;
        forget(page, page + PAGE_BYTES);
    }
    lock_release(&process.lock);
}

bool extent_is_skipped(const struct arena_extent *extent)
{
    return extent && extent->kind == CODE_PLT && process.config.skip_plt;
}
