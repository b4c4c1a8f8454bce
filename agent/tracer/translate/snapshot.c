#include "agent/tracer/translate/snapshot.h"

#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/linux/process.h"

#define SAFE_POINT_PATIENCE_NS NS_PER_SECOND
enum { MAX_NESTED_HANDLERS = 64 };

static uint32_t at_most(uint32_t value, uint32_t limit)
{
    return value < limit ? value : limit;
}

/* Each count is read before those of the records that its own refer to. */
void records_read(struct records *records, const struct stay *stay)
{
    const struct arena_layout *l = &stay->layout;
    const struct arena_contents *contents = &stay->header->contents;
    const char *arena = (const char *)stay->header;
    *records = (struct records){
        .units = (const void *)(arena + l->units),
        .blocks = (const void *)(arena + l->blocks),
        .edges = (const void *)(arena + l->edges),
        .insns = (const void *)(arena + l->insns),
        .meters = (const void *)(arena + l->meters),
    };
    records->meter_count = at_most(contents->meters, l->max_meters);
    records->unit_count = at_most(contents->units, l->max_units);
    records->counter_count = at_most(contents->counters, l->max_counters);
    records->edge_count = at_most(contents->edges, l->max_edges);
    records->block_count = at_most(contents->blocks, l->max_blocks);
    records->insn_count = at_most(contents->insns, l->max_insns);
}

void counts_extend(count_list *counts, size_t count)
{
    if (counts->count >= count)
        return;
    vector_reserve(counts, count);
    memset(counts->items + counts->count, 0, (count - counts->count) * sizeof *counts->items);
    counts->count = count;
}

/* By pread, because reading a hole through a mapping would allocate it. */
void counts_read(count_list *counts, const struct stay *stay, uint32_t area_number, uint32_t offset,
                 size_t count)
{
    vector_reserve(counts, count);
    ssize_t size = pread(stay->arena_fd, counts->items, count * sizeof *counts->items,
                         (off_t)(arena_area_offset(stay, area_number) + offset));
    counts->count = size > 0 ? size / sizeof *counts->items : 0;
    counts_extend(counts, count);
}

void snapshot_free(struct snapshot *s)
{
    vector_free(&s->counters);
    vector_free(&s->meters);
    vector_free(&s->sums);
    vector_free(&s->running);
    measure_copy_free(&s->measured);
    window_close(&s->origins);
    window_close(&s->contexts);
}

struct origin snapshot_origin(const struct snapshot *s, uint32_t node)
{
    struct origin origin = ((const volatile struct origin *)s->origins.start)[node];
    bool valid = origin.caller < s->context_count && origin.callee < s->context_count;
    return valid ? origin : (struct origin){ 0 };
}

struct context snapshot_context(const struct snapshot *s, uint32_t number)
{
    struct context context = ((const volatile struct context *)s->contexts.start)[number];
    context.parent = context.parent < number ? context.parent : 0;
    return context;
}

/* In pieces, which are quicker to copy than the whole is to map. */
static bool copy_nodes(struct snapshot *s, const struct stay *stay, uint32_t number)
{
    const struct arena_layout *l = &stay->layout;
    struct window nodes = { 0 };
    s->sums.count = (size_t)s->node_count * (1 + l->columns);
    vector_reserve(&s->sums, s->sums.count);
    int64_t *sums = s->sums.items;
    bool copied = true;
    for (uint32_t first = 0, count; first < s->node_count && copied; first += count) {
        count = at_most(s->node_count - first, SMALL_WINDOW_BYTES / l->node_size);
        copied = window_open(&nodes, stay, number, node_offset(l, first),
                             (size_t)count * l->node_size, true);
        for (uint32_t i = 0; i < count && copied; i++) {
            const struct node *node = (const void *)(nodes.start + (size_t)i * l->node_size);
            *sums++ = node->calls;
            for (uint32_t column = 0; column < l->columns; column++)
                *sums++ = node->cost[column];
        }
    }
    window_close(&nodes);
    return copied;
}

struct stack_walk {
    struct snapshot *snapshot;
    const struct arena_layout *layout;
    struct window frames, stacks;
    uint32_t stack_count;
    void (*visit)(struct stack_walk *walk, const struct open_call *call);
    struct open_call call;
};

/* NULL if there is no open frame at that offset. */
static const struct frame *frame_at(const struct stack_walk *walk, uint64_t offset)
{
    const struct arena_layout *l = walk->layout;
    if (offset < l->frames || offset % sizeof(uint64_t) ||
        offset - l->frames + l->frame_size > walk->frames.size)
        return NULL;
    const struct frame *frame = (const void *)(walk->frames.start + offset - l->frames);
    return frame->node ? frame : NULL;
}

/* The top may be in a register, but no frame above it has a node. Visits from the top down. */
static void walk_stack(struct stack_walk *walk, struct call_stack stack)
{
    const struct arena_layout *l = walk->layout;
    uint64_t top = stack.bottom;
    while (top + l->frame_size < stack.end && frame_at(walk, top + l->frame_size))
        top += l->frame_size;
    for (const struct frame *frame; top > stack.bottom && (frame = frame_at(walk, top));
         top -= l->frame_size) {
        walk->call.node = node_number(l, frame->node);
        for (uint32_t column = 0; column < l->columns; column++)
            walk->call.cost[column] =
                (int64_t)((uint64_t)walk->call.cost[column] + frame->cost[column]);
        if (walk->call.node < walk->snapshot->node_count)
            walk->visit(walk, &walk->call);
    }
}

static void close_call(struct stack_walk *walk, const struct open_call *call)
{
    uint64_t *sums = (uint64_t *)snapshot_sums(walk->snapshot, walk->layout, call->node);
    sums[0]++;
    for (uint32_t column = 0; column < walk->layout->columns; column++)
        sums[1 + column] += call->cost[column];
}

static void list_call(struct stack_walk *walk, const struct open_call *call)
{
    vector_push(&walk->snapshot->running, *call);
}

static void walk_stacks(struct stack_walk *walk, uint32_t running)
{
    const volatile struct call_stack *stacks = (const void *)walk->stacks.start;
    walk->visit = close_call;
    for (uint32_t i = 0; i < walk->stack_count; i++) {
        memset(walk->call.cost, 0, walk->layout->columns * sizeof *walk->call.cost);
        if (stacks[i].state != STACK_FREE)
            walk_stack(walk, stacks[i]);
    }
    walk->visit = list_call;
    for (int depth = 0; depth < MAX_NESTED_HANDLERS; depth++) {
        uint32_t i = (running - walk->layout->stacks) / sizeof *stacks;
        if (i >= walk->stack_count || stacks[i].state == STACK_FREE)
            break;
        walk->call = (struct open_call){ 0 };
        walk_stack(walk, stacks[i]);
        running = stacks[i].interrupted;
    }
}

static bool close_frames(struct snapshot *s, const struct stay *stay, uint32_t number,
                         const struct thread_area *area)
{
    const struct arena_layout *l = &stay->layout;
    struct stack_walk walk = { s, l, .stack_count = at_most(area->stack_count, l->max_stacks) };
    bool mapped = window_open(&walk.frames, stay, number, l->frames,
                              at_most(area->frame_bytes, l->max_frame_bytes), false) &&
                  window_open(&walk.stacks, stay, number, l->stacks,
                              walk.stack_count * sizeof(struct call_stack), true);
    if (mapped)
        walk_stacks(&walk, area->stack);
    window_close(&walk.frames);
    window_close(&walk.stacks);
    return mapped;
}

/* The counts of a thread that has not yet noticed a flush were harvested before it. */
static bool copy(struct snapshot *s, const struct stay *stay, uint32_t number,
                 const struct thread_area *area)
{
    const struct arena_layout *l = &stay->layout;
    s->tid = area->tid;
    s->registers = area->registers;
    s->asking = area->state == THREAD_ASKING && area->request == ASK_CLIENT;
    s->gone = area->state == THREAD_GONE;
    s->generation = area->generation;
    s->tree_generation = area->tree_generation;
    s->counters.count = s->meters.count = s->sums.count = s->running.count = 0;
    s->node_count = s->context_count = 0;
    records_read(&s->records, stay);
    if (s->generation != stay->header->contents.generation)
        return true;
    s->node_count = at_most(area->node_count, l->max_nodes);
    s->context_count = at_most(area->context_count, l->max_nodes);
    counts_read(&s->counters, stay, number, l->counters, s->records.counter_count);
    counts_read(&s->meters, stay, number, l->meter_counts, s->records.meter_count);
    return copy_nodes(s, stay, number) && close_frames(s, stay, number, area);
}

static bool cannot_run(const struct stay *stay)
{
    struct process_stat process;
    return stay->dead || !process_stat(stay->host.pid, &process) || process.state == 'T' ||
           (process.state == 'Z' && process.threads == 1);
}

bool snapshot_count(struct snapshot *s, struct stay *stay, uint32_t area_number)
{
    struct thread_area *area = arena_area(stay, area_number)->shared;
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    bool copied = true;
    area->hold = true;
    area->attention = ATTENTION;
    for (bool settled = false; !settled && copied;) {
        int64_t waited_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;
        s->sequence = area->sequence;
        s->torn = area->state == THREAD_RUNNING;
        settled = waited_ns > SAFE_POINT_PATIENCE_NS || stay->dead ||
                  (waited_ns > NS_PER_MS && cannot_run(stay));
        if (s->torn && !settled) {
            area->attention = ATTENTION;
            shared_wait(&area->state, THREAD_RUNNING, NS_PER_MS);
            continue;
        }
        int64_t copy_start_ns = clock_ns(CLOCK_MONOTONIC);
        copied = copy(s, stay, area_number, area);
        if (s->takes_measured)
            measure_copy_sums(&s->measured, stay, area_number);
        settled |= area->sequence == s->sequence;
        if (!stay->dead && !s->gone)
            translator_note_pause(stay->translator, copy_start_ns);
    }
    measure_take_sums(&s->measured, stay, area_number);
    area->hold = false;
    shared_wake(&area->hold);
    s->node_count = s->context_count ? s->node_count : 0;
    return copied;
}

bool snapshot_take(struct snapshot *s, struct stay *stay, uint32_t area_number)
{
    const struct arena_layout *l = &stay->layout;
    return snapshot_count(s, stay, area_number) &&
           window_open(&s->origins, stay, area_number, l->origins,
                       s->node_count * sizeof(struct origin), true) &&
           window_open(&s->contexts, stay, area_number, l->contexts,
                       s->context_count * sizeof(struct context), true);
}
