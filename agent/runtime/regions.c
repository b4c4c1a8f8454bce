#include "agent/runtime/regions.h"

#include "agent/runtime/blocks.h"

enum { MAX_REGIONS = 16384 };

static struct {
    struct region **sorted;
    uint32_t count;
    const struct arena_extent *recent_extent;
    uint32_t breakpoints_noticed;
    _Atomic uint32_t questions; /* threads that are asking the agent */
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
    const struct arena_extent *recent = known.recent_extent;
    if (recent >= region->extents && recent < region->extents + region->extent_count &&
        linked - recent->start < recent->size)
        return recent;

    uint32_t low = 0, high = region->extent_count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (region->extents[middle].start <= linked)
            low = middle + 1;
        else
            high = middle;
    }
    const struct arena_extent *extent = low ? &region->extents[low - 1] : NULL;
    known.recent_extent = extent;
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

/* Of the agent's answer, only the part that did not change while it was being asked is still true.
 */
static void narrow_questions(uint64_t start, uint64_t end)
{
    for (uint32_t i = 0; known.questions && i < process.header->area_count; i++) {
        struct question *question = &process.areas[i]->thread->question;
        if (start <= question->app_pc && end > question->start)
            question->start = end;
        if (end > question->app_pc && start < question->end)
            question->end = start;
    }
}

struct region *regions_lock_at(struct thread *t, uint64_t app_pc)
{
    const struct region_reply *reply = &t->area->region;
    lock_acquire(&process.lock);
    struct region *region;
    while (!(region = regions_find(app_pc))) {
        t->question = (struct question){ app_pc, 0, UINT64_MAX };
        known.questions++;
        lock_release(&process.lock);
        bool executable = agent_ask(t, ASK_REGION, app_pc, 0, 0) && reply->executable;
        if (executable && !reply->readable)
            process_leave(LEAVE_UNREADABLE, app_pc);
        if (!executable || !reply->readable) {
            known.questions--;
            return NULL;
        }

        lock_acquire(&process.lock);
        known.questions--;
        uint64_t start = reply->start > t->question.start ? reply->start : t->question.start;
        uint64_t end = reply->end < t->question.end ? reply->end : t->question.end;
        if (regions_find(app_pc) || app_pc < start || app_pc >= end)
            continue;
        const struct arena_extent *extents = in_arena(process.layout.extents);
        insert((struct region){ start, end, reply->bias, extents + reply->first_extent,
                                reply->extent_count, reply->object, reply->unstable, false },
               app_pc);
    }
    return region;
}

static void forget(uint64_t start, uint64_t end)
{
    narrow_questions(start, end);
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
