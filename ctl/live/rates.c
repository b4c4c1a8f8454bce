/* rates.c - subtracts one reading from the next, function by function. */
#include "ctl/live/rates.h"

#include <math.h>
#include <string.h>

#include "common/units.h"
#include "schema/analysis/cost.h"

static bool same_events(const struct profile *a, const struct profile *b)
{
    bool same = a->event_count == b->event_count;
    for (uint32_t i = 0; same && i < a->event_count; i++)
        same = strcmp(a->events[i].name, b->events[i].name) == 0;
    return same;
}

void rates_add_reading(struct rates *r, struct profile *reading)
{
    profile_free(r->earlier);
    *r = (struct rates){ r->profile, r->latest, reading };
    if (r->profile && same_events(r->profile, reading))
        return;
    profile_free(r->profile);
    profile_free(r->earlier);
    r->earlier = NULL;
    r->profile = profile_new();
    for (uint32_t i = 0; i < reading->event_count; i++)
        profile_add_event(r->profile, reading->events[i].name, reading->events[i].description);
}

static uint32_t number_in(struct profile *p, const struct profile *from, uint32_t function)
{
    const struct profile_function *f = &from->functions.items[function];
    const struct profile_object *object = &from->objects.items[f->object];
    return profile_function(p, f->name, profile_object(p, object->path, object->build_id),
                            profile_file(p, from->files.items[f->file].path));
}

typedef void combiner(int64_t *result, const int64_t *cost, uint32_t count);

static void combine(struct profile *p, const struct profile *reading, combiner *apply)
{
    struct profile_part *part = profile_part(p, 0, 0);
    struct analysis *a = analysis_new(reading, 0, 0);
    uint64_t *numbers = xcalloc(a->function_count, sizeof *numbers);
    for (uint32_t f = 0; f < a->function_count; f++) {
        numbers[f] = number_in(p, reading, f);
        struct profile_inclusive *sum = table_at(&part->inclusive, &numbers[f]);
        apply(&sum->calls, &a->functions[f].calls, 1);
        apply(sum->cost, a->functions[f].inclusive, a->event_count);
        apply(table_at(&part->self, &(struct profile_position){ .function = numbers[f] }),
              a->functions[f].self, a->event_count);
    }
    for (const struct arc *arc = a->arcs; arc < a->arcs + a->arc_count; arc++) {
        struct profile_call key = { .site.function = numbers[arc->caller],
                                    .callee = numbers[arc->callee] };
        struct profile_inclusive *sum = table_at(&part->calls, &key);
        apply(&sum->calls, &arc->calls, 1);
        apply(sum->cost, arc->cost, a->event_count);
    }
    free(numbers);
    analysis_free(a);
}

static void scale(struct table *t, double factor)
{
    for (uint32_t row = 0; row < t->count; row++) {
        int64_t *counts = table_value(t, row);
        for (size_t i = 0; i < (t->row_size - t->key_size) / sizeof *counts; i++)
            counts[i] = llround(fmin(fmax((double)counts[i] * factor, 0), 0x1p62));
    }
}

/* Whether the counts have gone on from the earlier reading, with no zero or dump between. */
static bool continues(const struct rates *r)
{
    return r->earlier && r->earlier->meta.start_ns == r->latest->meta.start_ns &&
           r->earlier->meta.wall_ns <= r->latest->meta.wall_ns;
}

void rates_compute(struct rates *r, bool per_second)
{
    struct profile *p = r->profile;
    struct profile_part *part = profile_part(p, 0, 0);
    struct table *tables[] = { &part->self, &part->calls, &part->inclusive };
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        table_free(tables[i]);
    combine(p, r->latest, cost_add);
    p->meta.flags = r->latest->meta.flags;
    p->meta.samples = r->latest->meta.samples;
    p->meta.gaps.count = 0;
    for (size_t i = 0; i < r->latest->meta.gaps.count; i++)
        profile_gap(p, r->latest->meta.gaps.items[i]);
    if (!per_second)
        return;
    /* By the agent's clock: a request may wait for any time before the counts are read. */
    int64_t elapsed_ns = r->latest->meta.wall_ns;
    if (continues(r)) {
        combine(p, r->earlier, cost_subtract);
        p->meta.samples -= r->earlier->meta.samples;
        elapsed_ns -= r->earlier->meta.wall_ns;
    }
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        scale(tables[i], elapsed_ns > 0 ? (double)NS_PER_SECOND / (double)elapsed_ns : 0);
}

void rates_release(struct rates *r)
{
    profile_free(r->profile);
    profile_free(r->earlier);
    profile_free(r->latest);
}
