/* The agent's answer is out of date if the mapping changes while it is being asked. So an asking
 * thread has a `question`: the range around its address that has stood still meanwhile. And a
 * thread that is in such a system call has its range in `changing`. */
#include "agent/runtime/cache/regions.h"

#include "agent/runtime/sys/app_memory.h"
#include "agent/runtime/sys/ask.h"
#include "agent/runtime/sys/heap.h"
#include "agent/runtime/sys/string.h"

enum { MAX_REGIONS = 1 << 16, CHANGE_PAUSE_US = 50 };

static KEPT struct {
    struct region **sorted;
    uint32_t count;
    const struct region *recent;
    uint32_t questions, changes; /* how many threads have one */
} known;

void regions_open(void)
{
    known.sorted = heap_reserve(MAX_REGIONS * sizeof(struct region *));
    known.count = 0;
    known.recent = NULL;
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

const struct region *regions_find(uint64_t app_pc)
{
    if (known.recent && region_holds(known.recent, app_pc))
        return known.recent;
    uint32_t at = position_of(app_pc);
    if (at == known.count || known.sorted[at]->start > app_pc)
        return NULL;
    return known.recent = known.sorted[at];
}

/* A JIT may map more of a file than there is, or cut it short. The answer is good while the lock is
 * held. */
static bool is_backed(const struct region *region, uint64_t app_pc)
{
    static uint64_t page, lockings;
    if (!region->generated || (page == app_pc / PAGE_BYTES && lockings == process.header->lockings))
        return true;
    lockings = process.header->lockings;
    page = app_readable(app_pc, 1) ? app_pc / PAGE_BYTES : 0;
    return page != 0;
}

uint64_t regions_readable_bytes(uint64_t app_pc, uint64_t most)
{
    uint64_t bytes = 0;
    for (const struct region *region; bytes < most && (region = regions_find(app_pc + bytes)) &&
                                      is_backed(region, app_pc + bytes);)
        bytes += PAGE_BYTES - (app_pc + bytes) % PAGE_BYTES;
    return bytes < most ? bytes : most;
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
    return extent && linked - (uint64_t)extent->start < (extent->size ?: 1) ? extent : NULL;
}

static bool continues(const struct region *first, const struct region *second)
{
    return first->end == second->start && region_is_like(first, second) &&
           first->checked == second->checked;
}

/* Adds as much of the region around app_pc as is not known already. */
static void insert(struct region wanted, uint64_t app_pc)
{
    uint32_t at = position_of(app_pc);
    struct region *before = at > 0 ? known.sorted[at - 1] : NULL;
    struct region *after = at < known.count ? known.sorted[at] : NULL;
    if (before && wanted.start < before->end)
        wanted.start = before->end;
    if (after && wanted.end > after->start)
        wanted.end = after->start;
    if (before && continues(before, &wanted)) {
        before->end = wanted.end;
    } else if (after && continues(&wanted, after)) {
        after->start = wanted.start;
    } else if (known.count == MAX_REGIONS) {
        process_leave(LEAVE_MEMORY_CAP, app_pc);
    } else {
        memmove(&known.sorted[at + 1], &known.sorted[at],
                (known.count++ - at) * sizeof(struct region *));
        known.sorted[at] = memcpy(heap_alloc(sizeof wanted), &wanted, sizeof wanted);
    }
}

static void narrow_question(struct thread_area *asker, struct span changed)
{
    if (changed.start <= asker->question_pc && changed.end > asker->question.start)
        asker->question.start = changed.end;
    if (changed.end > asker->question_pc && changed.start < asker->question.end)
        asker->question.end = changed.start;
}

/* With the lock, which it drops meanwhile. False if there is no code to be had. */
static bool learn(struct thread_area *area, uint64_t app_pc)
{
    const struct region_reply *reply = &area->region;
    area->question_pc = app_pc;
    area->question = (struct span){ 0, UINT64_MAX };
    for (uint32_t i = 0; known.changes && i < 2 * process.header->contents.areas; i++)
        narrow_question(area, process.areas[i / 2]->changing[i % 2]);
    bool changing = app_pc < area->question.start;
    known.questions++;
    process_unlock();
    if (changing)
        sleep_while(&area->request, ASK_NOTHING, CHANGE_PAUSE_US, area->restarting);
    bool answered = !changing && agent_ask(area, ASK_REGION, app_pc);
    process_lock(area);
    known.questions--;

    if (process_is_leaving() || app_pc < area->question.start || regions_find(app_pc))
        return !process_is_leaving();
    if (answered && reply->executable && !reply->readable)
        process_leave(LEAVE_UNREADABLE, app_pc);
    if (!answered || !reply->readable)
        return false;
    const struct arena_extent *extents = in_arena(process.layout.extents);
    insert(
        (struct region){
            .start = reply->start > area->question.start ? reply->start : area->question.start,
            .end = reply->end < area->question.end ? reply->end : area->question.end,
            .bias = reply->bias,
            .extents = extents + reply->first_extent,
            .extent_count = reply->extent_count,
            .object = reply->object,
            .generated = reply->generated,
            .named = reply->named,
            .checked = reply->checked,
        },
        app_pc);
    return true;
}

const struct region *regions_lock_at(struct thread_area *area, uint64_t app_pc)
{
    process_lock(area);
    const struct region *region;
    while (!(region = regions_find(app_pc))) {
        if (!learn(area, app_pc)) {
            process_unlock();
            return NULL;
        }
    }
    return region;
}

/* Code from a file is read beyond what is translated, so its region goes as a whole. */
struct span regions_forget(struct span range)
{
    struct span gone = { UINT64_MAX, 0 };
    if (range.start >= range.end)
        return (struct span){ 0 };
    for (uint32_t i = 0; known.questions && i < process.header->contents.areas; i++)
        narrow_question(process.areas[i], range);
    for (uint32_t at;
         (at = position_of(range.start)) < known.count && known.sorted[at]->start < range.end;) {
        struct region *region = known.sorted[at], after = *region;
        struct span cut = { region->start, region->end };
        if (region->generated && range.start > cut.start)
            cut.start = range.start;
        if (region->generated && range.end < cut.end)
            cut.end = range.end;
        gone.start = cut.start < gone.start ? cut.start : gone.start;
        gone.end = cut.end;

        known.recent = NULL;
        after.start = cut.end;
        if (cut.start > region->start)
            region->end = cut.start;
        else if (cut.end < region->end)
            region->start = cut.end;
        else
            memmove(&known.sorted[at], &known.sorted[at + 1],
                    (--known.count - at) * sizeof(struct region *));
        if (after.start < after.end && !regions_find(after.start))
            insert(after, after.start);
    }
    return gone.end ? gone : (struct span){ 0 };
}

bool regions_are_settled(void)
{
    return !known.questions && !known.changes;
}

void regions_begin_change(struct thread_area *area, const struct span ranges[2])
{
    memcpy(area->changing, ranges, sizeof area->changing);
    known.changes++;
}

void regions_end_change(struct thread_area *area)
{
    memset(area->changing, 0, sizeof area->changing);
    known.changes--;
}
