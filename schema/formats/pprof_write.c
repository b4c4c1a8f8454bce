/* pprof_write.c - a profile as pprof's samples, each of which is a stack with its lines.
 *
 * We know what each line cost and what each stack cost, but not each line in each stack. A pair is
 * written only as far as it follows from the two: if a line cost 100, and all the other stacks of
 * its function together cost 3, then at least 97 were spent on that line in this stack. What is
 * left goes to its stack with no line or, on request, to its line with no stack. */
#include <string.h>

#include "schema/analysis/cost.h"
#include "schema/formats/export.h"
#include "schema/formats/order.h"
#include "schema/formats/pprof_pack.h"
#include "schema/formats/stacks.h"

/* The costs of one function, split by stack or by line. */
struct portion {
    uint32_t number; /* a frame, or a row of writer.lines */
    int64_t *cost;
};
typedef VECTOR(struct portion) split;

struct pair {
    uint32_t stack, line; /* indexes into the two splits */
};

struct arc_key {
    uint32_t caller, callee;
};

struct writer {
    const struct profile *p;
    struct pprof_pack pack;
    struct stacks stacks;
    struct table lines;   /* a position without address and inlining -> cost */
    uint64_t *call_sites; /* for each frame, the location in its parent that called it */
    split by_stack, by_line;
    bool keep_lines;
};

static struct profile_position somewhere_in(const struct profile *p, uint32_t function)
{
    return (struct profile_position){ .function = function,
                                      .file = p->functions.items[function].file };
}

static struct profile_position line_of(const struct profile_position *at)
{
    return (struct profile_position){ 0, at->function, at->file, at->line, 0 };
}

/* arc_key -> the position of its calls, which has a line only if they all come from one. */
static struct table find_sites(const struct profile *p)
{
    struct table sites;
    table_init(&sites, sizeof(struct arc_key), sizeof(struct profile_position));
    for (size_t i = 0; i < p->parts.count; i++) {
        const struct table *calls = &p->parts.items[i]->calls;
        for (uint32_t row = 0; row < calls->count; row++) {
            const struct profile_call *call = table_key(calls, row);
            struct profile_position here = line_of(&call->site);
            uint32_t known = sites.count;
            struct profile_position *site =
                table_at(&sites, &(struct arc_key){ here.function, call->callee });
            bool alone = sites.count > known || position_compare(site, &here) == 0;
            *site = alone ? here : somewhere_in(p, here.function);
        }
    }
    return sites;
}

static void locate_calls(struct writer *w)
{
    struct table sites = find_sites(w->p);
    const struct stack_frame *frames = w->stacks.frames.items;
    w->call_sites = xcalloc(w->stacks.frames.count, sizeof *w->call_sites);
    for (uint32_t i = 1; i < w->stacks.frames.count; i++) {
        if (!frames[i].parent)
            continue;
        struct arc_key arc = { frames[frames[i].parent].function, frames[i].function };
        uint32_t row = table_find(&sites, &arc);
        w->call_sites[i] = pprof_pack_location(
            &w->pack, row == TABLE_NONE ? somewhere_in(w->p, arc.caller)
                                        : *(struct profile_position *)table_value(&sites, row));
    }
    table_free(&sites);
}

/* Frame 0 stands for no stack. */
static void put_sample(struct writer *w, uint32_t frame, struct profile_position at,
                       const int64_t *cost)
{
    uint64_t locations[STACKS_MAX_DEPTH];
    int64_t values[PROFILE_MAX_EVENTS + 1] = { 0 };
    size_t depth = 0;
    locations[depth++] = pprof_pack_location(&w->pack, at);
    for (; w->call_sites[frame]; frame = w->stacks.frames.items[frame].parent)
        locations[depth++] = w->call_sites[frame];
    memcpy(values, cost, w->p->event_count * sizeof *cost);
    pprof_pack_sample(&w->pack, locations, depth, values);
}

/* Returns the index of the largest portion, and gives the sum of the others. */
static uint32_t find_largest(const split *s, uint32_t event, uint64_t *others)
{
    uint32_t largest = 0;
    uint64_t sum = 0;
    for (uint32_t i = 0; i < s->count; i++) {
        sum += cost_magnitude(s->items[i].cost[event]);
        if (cost_magnitude(s->items[i].cost[event]) > cost_magnitude(s->items[largest].cost[event]))
            largest = i;
    }
    *others = sum - cost_magnitude(s->items[largest].cost[event]);
    return largest;
}

static void note_pair(struct table *pairs, struct pair pair, uint32_t event, int64_t cost,
                      uint64_t elsewhere)
{
    if (cost && (!elsewhere || (cost > 0 && (uint64_t)cost > elsewhere)))
        ((int64_t *)table_at(pairs, &pair))[event] = cost - (int64_t)elsewhere;
}

/* Only a portion of more than half is sure to overlap another. */
static void find_pairs(const struct writer *w, uint32_t event, struct table *pairs)
{
    uint64_t other_stacks, other_lines;
    uint32_t stack = find_largest(&w->by_stack, event, &other_stacks);
    uint32_t line = find_largest(&w->by_line, event, &other_lines);
    for (uint32_t i = 0; i < w->by_line.count; i++)
        note_pair(pairs, (struct pair){ stack, i }, event, w->by_line.items[i].cost[event],
                  other_stacks);
    for (uint32_t i = 0; i < w->by_stack.count; i++)
        note_pair(pairs, (struct pair){ i, line }, event, w->by_stack.items[i].cost[event],
                  other_lines);
}

static struct profile_position position_of(const struct writer *w, const struct portion *line)
{
    return *(const struct profile_position *)table_key(&w->lines, line->number);
}

/* Takes what it writes off both splits. */
static void put_pairs(struct writer *w)
{
    struct table pairs;
    table_init(&pairs, sizeof(struct pair), w->p->event_count * sizeof(int64_t));
    for (uint32_t e = 0; e < w->p->event_count; e++)
        find_pairs(w, e, &pairs);
    for (uint32_t row = 0; row < pairs.count; row++) {
        const struct pair *pair = table_key(&pairs, row);
        const struct portion *stack = &w->by_stack.items[pair->stack];
        const struct portion *line = &w->by_line.items[pair->line];
        int64_t *cost = table_value(&pairs, row);
        put_sample(w, stack->number, position_of(w, line), cost);
        for (uint32_t e = 0; e < w->p->event_count; e++)
            cost[e] = (int64_t) - (uint64_t)cost[e];
        cost_add(stack->cost, cost, w->p->event_count);
        cost_add(line->cost, cost, w->p->event_count);
    }
    table_free(&pairs);
}

static void put_function(struct writer *w, uint32_t function)
{
    w->by_stack.count = 0;
    for (uint32_t i = w->stacks.first[function]; i; i = w->stacks.frames.items[i].next)
        vector_push(&w->by_stack,
                    (struct portion){ i, &w->stacks.self[(size_t)i * w->p->event_count] });
    if (w->by_stack.count)
        put_pairs(w);
    const split *rest = w->keep_lines ? &w->by_line : &w->by_stack;
    for (size_t i = 0; i < rest->count; i++) {
        const struct portion *left = &rest->items[i];
        if (w->keep_lines)
            put_sample(w, 0, position_of(w, left), left->cost);
        else
            put_sample(w, left->number, somewhere_in(w->p, function), left->cost);
    }
}

static void sum_lines(const struct profile *p, struct table *lines)
{
    table_init(lines, sizeof(struct profile_position), p->event_count * sizeof(int64_t));
    for (size_t i = 0; i < p->parts.count; i++) {
        const struct table *self = &p->parts.items[i]->self;
        for (uint32_t row = 0; row < self->count; row++) {
            struct profile_position at = line_of(table_key(self, row));
            cost_add(table_at(lines, &at), table_value(self, row), p->event_count);
        }
    }
}

static void put_functions(struct writer *w)
{
    uint32_t *order = rows_in_order(w->p, &w->lines);
    for (uint32_t i = 0; i < w->lines.count; i++) {
        struct portion line = { order[i], table_value(&w->lines, order[i]) };
        uint32_t function = position_of(w, &line).function;
        vector_push(&w->by_line, line);
        if (i + 1 < w->lines.count &&
            position_of(w, &(struct portion){ .number = order[i + 1] }).function == function)
            continue;
        put_function(w, function);
        w->by_line.count = 0;
    }
    free(order);
}

static void write_profile(const struct profile *p, bool keep_lines, struct buffer *out)
{
    struct writer w = { .p = p, .stacks = stacks_new(p), .keep_lines = keep_lines };
    bool with_weights = pprof_wants_weights(p);
    pprof_pack_begin(&w.pack, p, with_weights);
    if (w.stacks.estimated)
        pprof_pack_comment(&w.pack, "The stacks are estimated from the costs of calls.");
    sum_lines(p, &w.lines);
    locate_calls(&w);
    put_functions(&w);
    if (with_weights)
        pprof_pack_weights(&w.pack);
    pprof_pack_end(&w.pack, out);

    vector_free(&w.by_stack);
    vector_free(&w.by_line);
    free(w.call_sites);
    table_free(&w.lines);
    stacks_free(&w.stacks);
}

void export_pprof(const struct profile *p, struct buffer *out)
{
    write_profile(p, false, out);
}

void export_pprof_lines(const struct profile *p, struct buffer *out)
{
    write_profile(p, true, out);
}
