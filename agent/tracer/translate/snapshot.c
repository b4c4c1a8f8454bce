#include "agent/tracer/translate/snapshot.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/linux/process.h"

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
        .arcs = (const void *)(arena + l->arcs),
        .arc_count = at_most(header->arc_count, l->max_arcs),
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

struct arena_arc records_arc(const struct records *records, uint32_t number)
{
    if (number >= records->arc_count)
        return (struct arena_arc){ 0 };
    struct arena_arc arc = *(const volatile struct arena_arc *)&records->arcs[number];
    return arc.function < records->function_count ? arc : (struct arena_arc){ 0 };
}

void snapshot_init(struct snapshot *s, const struct stay *stay)
{
    *s = (struct snapshot){ .area = xcalloc(stay->layout.area_size, 1) };
}

void snapshot_free(struct snapshot *s)
{
    free(s->area);
}

/* By pread, because reading a hole through a mapping would allocate it. */
static void copy_part(struct snapshot *s, const struct stay *stay, uint32_t area_number,
                      uint64_t offset, uint64_t size)
{
    if (pread(stay->arena_fd, in_area(s->area, offset), size,
              (off_t)(arena_area_offset(stay, area_number) + offset)) != (ssize_t)size)
        memset(in_area(s->area, offset), 0, size);
}

static uint32_t frame_offset(const struct arena_layout *l, const struct thread_area *area,
                             const struct frame *frame)
{
    uint64_t offset = (uint64_t)frame - area->address, bottom = l->area_size - l->frame_size;
    return offset >= l->frames && offset <= bottom && (bottom - offset) % l->frame_size == 0
               ? offset
               : bottom;
}

static int64_t count_at(const struct snapshot *s, uint32_t account)
{
    return ((const struct account *)in_area(s->area, account))->count;
}

/* The top of the shadow stack was in a register. But a function counts its open activations, which
 * is the last step of a call and the first of a return. */
static uint32_t recount_top(const struct snapshot *s, const struct arena_layout *l)
{
    uint64_t open = 0;
    for (uint32_t i = 1; i < s->records.function_count; i++)
        open += count_at(s, function_account(l, i));
    return open <= (s->counted - l->frames) / l->frame_size ? s->counted - open * l->frame_size
                                                            : s->counted;
}

static void copy(struct snapshot *s, const struct stay *stay, uint32_t number,
                 const struct thread_area *area)
{
    const struct arena_layout *l = &stay->layout;
    const struct records *records = &s->records;
    struct ledger *ledger = &s->area->ledger;
    records_read(&s->records, stay);
    *ledger = area->ledger;
    ledger->sum_count = at_most(ledger->sum_count, l->max_sums - 1);
    s->path_count = at_most(area->path_count, l->max_paths);
    s->tid = area->tid;
    s->registers = area->registers;
    s->gone = area->state == THREAD_GONE;
    copy_part(s, stay, number, l->edge_counts, records->edge_count * sizeof(int64_t));
    copy_part(s, stay, number, l->meter_counts, records->meter_count * sizeof(int64_t));
    copy_part(s, stay, number, l->function_accounts,
              (uint64_t)records->function_count * l->account_size);
    copy_part(s, stay, number, l->arc_accounts, (uint64_t)records->arc_count * l->account_size);
    copy_part(s, stay, number, l->paths, (uint64_t)s->path_count * l->path_size);
    if (l->max_sums)
        copy_part(s, stay, number, l->sums,
                  (ledger->sum_count + 1ul) * l->columns * sizeof(int64_t));

    s->bottom = l->area_size - l->frame_size;
    s->counted = frame_offset(l, area, area->counted);
    s->top = s->torn ? recount_top(s, l) : frame_offset(l, area, area->top);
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

struct arena_arc snapshot_frame_arc(const struct snapshot *s, const struct arena_layout *l,
                                    uint32_t offset)
{
    const struct frame *frame = in_area(s->area, offset);
    uint32_t number = (uint32_t)(frame->arc - l->arc_accounts) / l->account_size;
    uint32_t path = (frame->path - l->paths) / l->path_size;
    struct arena_arc arc = records_arc(&s->records, number);
    bool valid = frame->arc == arc_account(l, number) &&
                 frame->function == function_account(l, arc.function) &&
                 (!frame->path || (path < s->path_count && frame->path == path_offset(l, path)));
    return valid ? arc : (struct arena_arc){ 0 };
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
    const uint64_t *counts = in_area(s->area, l->edge_counts);
    uint64_t total = 0;
    for (uint32_t i = 1; i < s->records.edge_count; i++)
        total += counts[i]
                     ? counts[i] * edge_instructions(&s->records, records_edge(&s->records, i))
                     : 0;
    for (uint32_t i = 1; i < s->records.arc_count; i++) {
        uint32_t site = records_arc(&s->records, i).site;
        struct arena_edge edge = records_edge(&s->records, site_edge(site));
        if (edge.flags & EDGE_CALL && !(site & SITE_AGAIN))
            total += count_at(s, arc_account(l, i)) * edge_instructions(&s->records, edge);
    }
    return total;
}

void snapshot_close_frames(struct snapshot *s, const struct arena_layout *l)
{
    struct ledger *ledger = &s->area->ledger;
    bool recounted = s->torn && !l->lanes;
    if (recounted)
        ledger->words[0] = recount_instructions(s, l) - ledger->totals[0];
    for (uint32_t offset = s->top; offset < s->counted; offset += l->frame_size) {
        struct frame *frame = in_area(s->area, offset);
        if (recounted && (int64_t)frame->words[0] > (int64_t)ledger->words[0])
            frame->words[0] = ledger->words[0];
        if (snapshot_frame_arc(s, l, offset).function)
            ledger_close(s->area, l, frame);
    }
}
