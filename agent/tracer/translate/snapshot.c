#include "agent/tracer/translate/snapshot.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/process.h"

#define SAFE_POINT_PATIENCE_NS NS_PER_SECOND

static uint32_t at_most(uint32_t value, uint32_t limit)
{
    return value < limit ? value : limit;
}

void records_read(struct records *records, const struct stay *stay)
{
    const struct arena_layout *l = &stay->layout;
    const struct arena_header *header = stay->header;
    const char *arena = (const char *)header;
    *records = (struct records){
        .places = (const void *)(arena + l->places),
        .traits = (const void *)(arena + l->traits),
        .edges = (const void *)(arena + l->edges),
        .meters = (const void *)(arena + l->meters),
        .functions = (const void *)(arena + l->functions),
        .edge_count = at_most(header->edge_count, l->max_edges),
        .meter_count = at_most(header->meter_count, l->max_meters),
        .function_count = at_most(header->function_count, l->max_functions),
    };
    records->insn_count =
        at_most(header->insn_count, l->max_insns); /* last, as edges refer to them */
}

struct arena_edge records_edge(const struct records *records, uint32_t number)
{
    if (number >= records->edge_count)
        return (struct arena_edge){ 0 };
    struct arena_edge edge = *(const volatile struct arena_edge *)&records->edges[number];
    bool valid =
        edge.count <= UINT8_MAX && (uint64_t)edge.first + edge.count <= records->insn_count;
    return valid ? edge : (struct arena_edge){ 0 };
}

void snapshot_init(struct snapshot *s, const struct stay *stay)
{
    *s = (struct snapshot){ .bytes = xcalloc(stay->layout.area_size, 1) };
}

void snapshot_free(struct snapshot *s)
{
    free(s->bytes);
}

/* By pread, because reading a hole through a mapping would allocate it. */
static void copy_part(struct snapshot *s, const struct stay *stay, uint32_t area_number,
                      uint64_t offset, uint64_t size)
{
    if (pread(stay->arena_fd, s->bytes + offset, size,
              (off_t)(arena_area_offset(stay, area_number) + offset)) != (ssize_t)size)
        memset(s->bytes + offset, 0, size);
}

static uint32_t frame_offset(const struct arena_layout *l, const struct thread_area *area,
                             const struct frame *frame)
{
    uint64_t offset = (uint64_t)frame - area->address, bottom = l->area_size - l->frame_size;
    return offset >= l->frames && offset <= bottom && (bottom - offset) % l->frame_size == 0
               ? offset
               : bottom;
}

static void copy(struct snapshot *s, const struct stay *stay, uint32_t number,
                 const struct thread_area *area)
{
    const struct arena_layout *l = &stay->layout;
    records_read(&s->records, stay);
    s->slot_count = at_most(area->slot_count, l->max_slots);
    s->bottom = l->area_size - l->frame_size;
    s->top = frame_offset(l, area, area->top);
    s->counted = frame_offset(l, area, area->counted);
    s->tid = area->tid;
    s->registers = area->registers;
    s->gone = area->state == THREAD_GONE;
    memcpy(s->running, area->running, sizeof s->running);
    copy_part(s, stay, number, l->edge_counts, s->records.edge_count * sizeof(int64_t));
    copy_part(s, stay, number, l->meter_counts, s->records.meter_count * sizeof(int64_t));
    copy_part(s, stay, number, l->cells, (uint64_t)s->records.function_count * l->cell_size);
    copy_part(s, stay, number, l->slots, (uint64_t)s->slot_count * l->slot_size);
    copy_part(s, stay, number, s->top, s->bottom - s->top);
}

static bool cannot_run(const struct stay *stay)
{
    struct process_stat process;
    return stay->dead || !process_stat(stay->host.pid, &process) || process.state == 'T' ||
           (process.state == 'Z' && process.threads == 1);
}

void snapshot_take(struct snapshot *s, struct stay *stay, uint32_t area_number)
{
    struct thread_area *area = arena_area(stay, area_number)->shared;
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    area->hold = true;
    area->attention = 0x80;
    for (bool settled = false; !settled;) {
        int64_t waited_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;
        s->sequence = area->sequence;
        s->torn = area->state == THREAD_RUNNING;
        settled = waited_ns > SAFE_POINT_PATIENCE_NS || stay->dead ||
                  (waited_ns > NS_PER_MS && cannot_run(stay));
        if (s->torn && !settled) {
            area->attention = 0x80;
            shared_wait(&area->state, THREAD_RUNNING, NS_PER_MS);
            continue;
        }
        int64_t copy_start_ns = clock_ns(CLOCK_MONOTONIC);
        copy(s, stay, area_number, area);
        settled |= area->sequence == s->sequence;
        if (!stay->dead && !s->gone)
            translator_note_pause(stay->translator, copy_start_ns);
    }
    area->hold = false;
    shared_wake(&area->hold);
}

struct slot *snapshot_slot_of(const struct snapshot *s, const struct arena_layout *l,
                              const struct frame *frame)
{
    uint64_t offset = frame->slot - l->slots, number = offset / l->slot_size;
    if (offset % l->slot_size || number < FIRST_SLOT || number >= s->slot_count)
        return NULL;
    struct slot *slot = snapshot_slot(s, l, number);
    return key_function(slot->key) < s->records.function_count ? slot : NULL;
}

static uint64_t edge_instructions(const struct records *records, struct arena_edge edge)
{
    uint64_t count = 0;
    for (uint32_t i = edge.first; i < edge.first + edge.count; i++)
        count += traits_cost(records->traits[i], EVENT_IR);
    return edge.flags & (EDGE_SITE_ONLY | EDGE_MUTED) ? 0 : count;
}

/* The running count was in a register. The counters add up to it, but for the last block. */
static uint64_t recount_instructions(const struct snapshot *s, const struct arena_layout *l)
{
    const uint64_t *counts = (const uint64_t *)(s->bytes + l->edge_counts);
    uint64_t total = 0;
    for (uint32_t i = 1; i < s->records.edge_count; i++)
        total += counts[i]
                     ? counts[i] * edge_instructions(&s->records, records_edge(&s->records, i))
                     : 0;
    for (uint32_t i = FIRST_SLOT; i < s->slot_count; i++) {
        const struct slot *slot = snapshot_slot(s, l, i);
        struct arena_edge edge = records_edge(&s->records, key_site(slot->key));
        if (edge.flags & EDGE_CALL && !(slot->key & SITE_AGAIN))
            total += slot->calls * edge_instructions(&s->records, edge);
    }
    return total;
}

static struct cell *cell_of(const struct snapshot *s, const struct arena_layout *l,
                            const struct slot *slot)
{
    return (struct cell *)(s->bytes + l->cells + (size_t)key_function(slot->key) * l->cell_size);
}

void snapshot_close_frames(struct snapshot *s, const struct arena_layout *l)
{
    if (s->torn)
        s->running[0] = (int64_t)recount_instructions(s, l);
    for (uint32_t offset = s->top; offset < s->counted; offset += l->frame_size) {
        const struct frame *frame = (const struct frame *)(s->bytes + offset);
        struct slot *slot = snapshot_slot_of(s, l, frame);
        if (!slot)
            continue;
        struct cell *cell = cell_of(s, l, slot);
        cell->depth--;
        for (uint32_t column = 0; column < l->columns; column++) {
            int64_t cost = s->running[column] - frame->entry[column];
            cost = cost < 0 ? 0 : cost;
            slot->cost[column] += cost;
            cell->nested[column] += cell->depth > 0 ? cost : 0;
        }
    }
}
