/* The log has frames in the order of their ends, so read backwards each comes after its caller's:
 * the last entry that was one less deep or, failing that, the frame that is still open there.
 *
 * An entry's instructions go to its path and come off its caller's, which leaves each path with its
 * own. Where paths are too many or too deep, a function hangs directly under the call instead. */
#include "agent/runtime/watch/call_paths.h"

#include "agent/runtime/sys/map.h"

enum {
    USUAL_PATHS = CALL_MAX_PATHS * 3 / 4, /* the rest is for waits, and for those flat functions */
    OPEN_PATHS = CALL_MAX_PATHS * 7 / 8,
    BRIEF_WAITS = 128,
    LISTED_WAITS = CALL_MAX_WAITS / 2,
    NO_PATH = UINT16_MAX,
};

_Static_assert(LOG_ROOM_BYTES / sizeof(struct log_entry) <= CALL_MAX_SPANS,
               "a log fits in the ring");

static struct path_row *paths_of(const struct call_record *call)
{
    return in_pool(call->paths.offset);
}

static uint16_t *bucket_of(const struct call_record *call, const struct path_row *row)
{
    uint64_t hash =
        hash_word(row->place + ((uint64_t)row->parent << 28) + ((uint64_t)row->site << 40));
    return &paths_of(call)[hash * call->paths.capacity >> 32].first_in_bucket;
}

static void put_in_bucket(const struct call_record *call, uint16_t path)
{
    struct path_row *row = &paths_of(call)[path];
    row->next_in_bucket = *bucket_of(call, row);
    *bucket_of(call, row) = path;
}

/* Makes room for another path. */
static bool grow(struct thread_area *area, struct call_record *call)
{
    if (!call_pool_reserve(area, &call->paths, call->paths.count + 1, sizeof(struct path_row)))
        return false;
    for (uint32_t i = 0; i < call->paths.capacity; i++)
        paths_of(call)[i].first_in_bucket = 0;
    for (uint32_t i = 1; i < call->paths.count; i++)
        put_in_bucket(call, i);
    return true;
}

static uint16_t child_path(struct thread_area *area, struct call_record *call,
                           struct path_row wanted, uint32_t most)
{
    const struct path_row *rows = paths_of(call);
    for (uint16_t at = *bucket_of(call, &wanted); at; at = rows[at].next_in_bucket)
        if (rows[at].place == wanted.place && rows[at].site == wanted.site &&
            rows[at].parent == wanted.parent)
            return at;
    uint32_t path = call->paths.count;
    if (path >= most || (path == call->paths.capacity && !grow(area, call)))
        return NO_PATH;
    wanted.first_in_bucket = paths_of(call)[path].first_in_bucket;
    paths_of(call)[call->paths.count++] = wanted;
    put_in_bucket(call, path);
    return path;
}

static uint16_t flat_path(struct thread_area *area, struct call_record *call, arena_place place)
{
    call->flags |= KEPT_PATHS_CUT;
    uint16_t path =
        child_path(area, call, (struct path_row){ place, .site = SITE_UNKNOWN }, CALL_MAX_PATHS);
    return path == NO_PATH ? 0 : path;
}

/* Where a node leads from a path. A PLT stub is part of its caller. */
static inline uint16_t follow(struct thread_area *area, struct call_record *call, uint16_t parent,
                              uint32_t node, uint32_t most)
{
    struct call_scratch *scratch = call_scratch(area);
    uint16_t *recent = &scratch->recent_paths[(node / 64 + parent * 61u) %
                                              (sizeof scratch->recent_paths / sizeof *recent)];
    const struct path_row *known = &paths_of(call)[*recent];
    if (*recent < call->paths.count && known->node == node && known->parent == parent)
        return *recent;
    const struct context *callee = context_of(area, node);
    if (callee->flags & CONTEXT_STUB)
        return parent;
    struct path_row wanted = { callee->place, origin_of(area, node)->site, .parent = parent };
    uint16_t path = child_path(area, call, wanted, most);
    if (path == NO_PATH)
        return flat_path(area, call, callee->place);
    paths_of(call)[path].node = node;
    return *recent = path;
}

static uint32_t first_frame(const struct thread_area *area, const struct call_record *call)
{
    return stack_running(area)->bottom + call->frame;
}

/* False if it has no paths, for want of memory. */
static bool prepare(struct thread_area *area, struct call_record *call)
{
    uint64_t tree = (uint64_t)area->number << 32 | area->tree_generation;
    for (uint32_t i = 0; call->tree != tree && i < call->paths.count; i++)
        paths_of(call)[i].node = 0;
    call->tree = tree;
    if (call->paths.count)
        return true;
    if (!grow(area, call)) {
        call->flags |= KEPT_PATHS_CUT;
        return false;
    }
    paths_of(call)[call->paths.count++] = (struct path_row){ call->place, .calls = 1 };
    return true;
}

/* Fills in path_at_depth. */
static void follow_open_frames(struct thread_area *area, struct call_record *call)
{
    uint16_t *at_depth = call_scratch(area)->path_at_depth;
    uint32_t frame = first_frame(area, call), top = stack_running(area)->top;
    at_depth[0] = 0;
    for (unsigned depth = 1; (frame += process.layout.frame_size) <= top && depth <= CALL_MAX_DEPTH;
         depth++)
        at_depth[depth] =
            follow(area, call, at_depth[depth - 1], frame_at(area, frame)->node, OPEN_PATHS);
}

static uint16_t open_path(struct thread_area *area, struct call_record *call, uint32_t frame)
{
    uint32_t depth = (frame - first_frame(area, call)) / process.layout.frame_size;
    if (depth <= CALL_MAX_DEPTH)
        return call_scratch(area)->path_at_depth[depth];
    return flat_path(area, call, context_of(area, frame_at(area, frame)->node)->place);
}

uint16_t call_top_path(struct thread_area *area, struct call_record *call)
{
    if (!prepare(area, call))
        return 0;
    follow_open_frames(area, call);
    return open_path(area, call, stack_running(area)->top);
}

void call_add_open_frames(struct thread_area *area, struct call_record *call)
{
    bool has_paths = prepare(area, call);
    if (has_paths)
        follow_open_frames(area, call);
    for (uint32_t at = first_frame(area, call); at <= stack_running(area)->top;
         at += process.layout.frame_size) {
        call->ir += frame_at(area, at)->cost[0];
        if (!has_paths)
            continue;
        uint16_t path = open_path(area, call, at);
        paths_of(call)[path].ir += frame_at(area, at)->cost[0];
        if (process.config.measure.timeline)
            paths_of(call)[path].opened = *frame_opened(area, at);
    }
}

void call_take_open_frames(struct thread_area *area, struct call_record *call)
{
    bool has_paths = call->paths.count && prepare(area, call);
    if (has_paths)
        follow_open_frames(area, call);
    for (uint32_t at = first_frame(area, call); at <= stack_running(area)->top;
         at += process.layout.frame_size) {
        call->ir -= frame_at(area, at)->cost[0];
        if (!has_paths)
            continue;
        uint16_t path = open_path(area, call, at);
        paths_of(call)[path].ir -= frame_at(area, at)->cost[0];
        if (process.config.measure.timeline)
            *frame_opened(area, at) = paths_of(call)[path].opened;
    }
}

static uint64_t since(uint64_t start, uint64_t time)
{
    return time > start ? time - start : 0;
}

/* Returns the ring, with room for so many more; or NULL. */
static struct span_row *extend_spans(struct thread_area *area, struct call_record *call,
                                     uint32_t more)
{
    if (!process.config.measure.timeline || !more)
        return NULL;
    uint64_t total = call->span_total + more;
    uint32_t count = total < CALL_MAX_SPANS ? total : CALL_MAX_SPANS;
    bool has_room = call_pool_reserve(area, &call->spans, count, sizeof(struct span_row));
    call->flags |= has_room && count == total ? 0 : KEPT_WRAPPED;
    call->spans.count = has_room ? count : 0;
    call->span_total = has_room ? total : 0;
    return has_room ? in_pool(call->spans.offset) : NULL;
}

void call_fold_log(struct thread_area *area, struct call_record *call)
{
    uint64_t end = area->measure.log_end;
    uint32_t entry_bytes = log_entry_bytes(&process.config.measure);
    uint32_t count = (end - area->measure.log - call->log_start) / entry_bytes;
    if (!count || !prepare(area, call))
        return;
    follow_open_frames(area, call);
    uint16_t *at_depth = call_scratch(area)->path_at_depth;
    uint32_t first = (uint64_t)frame_at(area, first_frame(area, call)),
             frame_size = process.layout.frame_size;
    struct span_row *spans = extend_spans(area, call, count);
    for (uint32_t back = 1; back <= count; back++) {
        const struct log_entry *entry = (const void *)(end - back * entry_bytes);
        uint32_t depth = (entry->frame - first) / frame_size;
        uint16_t parent, path;
        if (depth - 1 < CALL_MAX_DEPTH) {
            parent = at_depth[depth - 1];
            path = at_depth[depth] = follow(area, call, parent, entry->node, USUAL_PATHS);
        } else {
            const struct context *caller =
                context_numbered(area, origin_of(area, entry->node)->caller);
            parent = depth == CALL_MAX_DEPTH + 1 ? at_depth[CALL_MAX_DEPTH]
                                                 : flat_path(area, call, caller->place);
            path = flat_path(area, call, context_of(area, entry->node)->place);
        }
        struct path_row *rows = paths_of(call);
        bool counts =
            path != parent || (path && !(context_of(area, entry->node)->flags & CONTEXT_STUB));
        rows[path].calls += counts;
        rows[path].ir += entry->ir;
        rows[parent].ir -= entry->ir;
        if (spans)
            spans[(call->span_total - back) % CALL_MAX_SPANS] =
                (struct span_row){ since(call->start, entry->times->opened),
                                   since(entry->times->opened, entry->times->closed),
                                   counts ? path : 0 };
    }
}

static struct wait_row *find_sum(const struct call_record *call, struct wait_row wait)
{
    struct wait_row *rows = in_pool(call->waits.offset);
    for (uint16_t at = paths_of(call)[wait.path].first_sum_of_waits; at; at = rows[at].next_sum)
        if (rows[at].kind == wait.kind && rows[at].syscall == wait.syscall)
            return &rows[at];
    return NULL;
}

/* The last few rows are kept for sums that say neither where nor in what. */
void call_add_wait(struct thread_area *area, struct call_record *call, struct wait_row wait)
{
    if (!prepare(area, call))
        return;
    uint32_t count = call->waits.count;
    bool listed = count < (wait.ticks < ticks_of_ns(BRIEF_WAIT_NS) ? BRIEF_WAITS : LISTED_WAITS);
    struct wait_row *sum = listed ? NULL : find_sum(call, wait);
    if (!sum && count >= CALL_MAX_WAITS - WAIT_KINDS) {
        wait.path = 0;
        wait.syscall = SYSCALL_UNKNOWN;
        sum = find_sum(call, wait);
    }
    if (sum) {
        sum->count++;
        sum->ticks += wait.ticks;
        return;
    }
    if (!call_pool_reserve(area, &call->waits, count + 1, sizeof wait))
        return;
    wait.count = 1;
    wait.start = since(call->start, wait.start);
    if (!listed) {
        wait.next_sum = paths_of(call)[wait.path].first_sum_of_waits;
        paths_of(call)[wait.path].first_sum_of_waits = count;
    }
    ((struct wait_row *)in_pool(call->waits.offset))[call->waits.count++] = wait;
}
