/* listing.c - sums the chosen positions at the chosen detail, and sorts them. */
#include "schema/analysis/listing.h"

#include <string.h>

#include "schema/analysis/cost.h"

#define ORDER_BY(a, b) \
    if ((a) != (b))    \
    return (a) < (b) ? -1 : 1

struct choice {
    uint32_t function, file;
    enum listing_detail detail;
};

static bool is_chosen(const struct choice *c, const struct profile_position *at)
{
    return (c->function == ANALYSIS_ANY || c->function == at->function) &&
           (c->file == ANALYSIS_ANY || c->file == at->file);
}

static struct profile_position coarsen(const struct choice *c, const struct profile_position *at)
{
    return (struct profile_position){
        .address = c->detail == LISTING_INSTRUCTIONS ? at->address : 0,
        .function = c->detail == LISTING_LINES ? 0 : at->function,
        .file = at->file,
        .line = at->line,
    };
}

static int compare_positions(const void *left, const void *right)
{
    const struct profile_position *a = left, *b = right;
    ORDER_BY(a->address, b->address);
    ORDER_BY(a->file, b->file);
    ORDER_BY(a->function, b->function);
    ORDER_BY(a->line, b->line);
    return 0;
}

static int compare_calls(const void *left, const void *right)
{
    const struct profile_call *a = left, *b = right;
    int order = compare_positions(&a->site, &b->site);
    return order ? order : (a->callee > b->callee) - (a->callee < b->callee);
}

static int compare_jumps(const void *left, const void *right)
{
    const struct profile_jump *a = left, *b = right;
    int order = compare_positions(&a->from, &b->from);
    return order ? order : compare_positions(&a->to, &b->to);
}

static void add_calls(struct listing *l, const struct analysis *a, const struct table *calls,
                      const struct choice *c)
{
    for (uint32_t row = 0; row < calls->count; row++) {
        const struct profile_call *call = table_key(calls, row);
        if (!is_chosen(c, &call->site))
            continue;
        const struct profile_inclusive *value = table_value(calls, row);
        struct profile_call key = { coarsen(c, &call->site), call->callee };
        struct profile_inclusive *sum = table_at(&l->calls, &key);
        inclusive_add(sum, value->calls, value->cost, a->event_count);
        /* Several functions can share an inlined line; then only the callee bounds their sum. */
        bool one_caller = c->detail != LISTING_LINES || c->function != ANALYSIS_ANY;
        if (one_caller)
            analysis_bound_call(a, call->site.function, call->callee, sum->cost);
        else
            analysis_bound_call(a, call->callee, call->callee, sum->cost);
        table_intern(&l->self, &key.site);
    }
}

static void add_part(struct listing *l, const struct analysis *a, const struct profile_part *part,
                     const struct choice *c)
{
    for (uint32_t row = 0; row < part->self.count; row++) {
        const struct profile_position *at = table_key(&part->self, row);
        if (!is_chosen(c, at))
            continue;
        struct profile_position key = coarsen(c, at);
        cost_add(table_at(&l->self, &key), table_value(&part->self, row), a->event_count);
    }
    add_calls(l, a, &part->calls, c);
    for (uint32_t row = 0; row < part->jumps.count; row++) {
        const struct profile_jump *jump = table_key(&part->jumps, row);
        if (!is_chosen(c, &jump->from))
            continue;
        const struct profile_jump_counts *counts = table_value(&part->jumps, row);
        struct profile_jump key = { coarsen(c, &jump->from), coarsen(c, &jump->to) };
        struct profile_jump_counts *sum = table_at(&l->jumps, &key);
        cost_add(&sum->taken, &counts->taken, 1);
        cost_add(&sum->executed, &counts->executed, 1);
        table_intern(&l->self, &key.from);
    }
}

static void sort_rows(struct table *t, int (*compare)(const void *, const void *))
{
    if (t->count)
        qsort(t->rows, t->count, t->row_size, compare);
}

struct listing *listing_new(const struct analysis *a, uint32_t function, uint32_t file,
                            enum listing_detail detail)
{
    struct listing *l = xcalloc(1, sizeof *l);
    size_t cost_size = a->event_count * sizeof(int64_t);
    table_init(&l->self, sizeof(struct profile_position), cost_size);
    table_init(&l->calls, sizeof(struct profile_call),
               sizeof(struct profile_inclusive) + cost_size);
    table_init(&l->jumps, sizeof(struct profile_jump), sizeof(struct profile_jump_counts));
    for (size_t i = 0; i < a->parts.count; i++)
        add_part(l, a, a->parts.items[i], &(struct choice){ function, file, detail });
    sort_rows(&l->self, compare_positions);
    sort_rows(&l->calls, compare_calls);
    sort_rows(&l->jumps, compare_jumps);
    return l;
}

void listing_free(struct listing *l)
{
    if (!l)
        return;
    table_free(&l->self);
    table_free(&l->calls);
    table_free(&l->jumps);
    free(l);
}

/* The keys of calls and of jumps both begin with their position. */
static struct row_range rows_from(const struct table *t, const struct profile_position *at)
{
    uint32_t first = 0, end = t->count;
    while (first < end) {
        uint32_t middle = first + (end - first) / 2;
        if (compare_positions(table_key(t, middle), at) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    while (end < t->count && compare_positions(table_key(t, end), at) == 0)
        end++;
    return (struct row_range){ first, end };
}

struct row_range listing_calls_from(const struct listing *l, uint32_t row)
{
    return rows_from(&l->calls, table_key(&l->self, row));
}

struct row_range listing_jumps_from(const struct listing *l, uint32_t row)
{
    return rows_from(&l->jumps, table_key(&l->self, row));
}
