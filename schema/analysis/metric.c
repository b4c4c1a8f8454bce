/* metric.c - the derived events, and ranking by any event. */
#include "schema/analysis/metric.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "common/buffer.h"

#define EVENT_NAME(id, name, help) (name),
static const char *const event_names[EVENT_COUNT] = { EVENTS(EVENT_NAME) };

#define L1_MISSES(w) [EVENT_I1MR] = (w), [EVENT_D1MR] = (w), [EVENT_D1MW] = (w)
#define LL_MISSES(w) [EVENT_ILMR] = (w), [EVENT_DLMR] = (w), [EVENT_DLMW] = (w)
#define MISPREDICTIONS(w) [EVENT_BCM] = (w), [EVENT_BIM] = (w)

static const struct formula {
    const char *name, *description;
    uint8_t sum[EVENT_COUNT], divisor[EVENT_COUNT]; /* weights */
    bool partial;                                   /* any two of its events will do */
} formulas[] = {
    { "L1m", "first-level cache misses", .sum = { L1_MISSES(1) } },
    { "LLm", "last-level cache misses", .sum = { LL_MISSES(1) } },
    { "Bm", "mispredicted branches", .sum = { MISPREDICTIONS(1) } },
    { "CEst", "cycles, estimated as Ir + 10 L1m + 100 LLm + 10 Bm + 20 Ge",
      .sum = { [EVENT_IR] = 1, L1_MISSES(10), LL_MISSES(100), MISPREDICTIONS(10), [EVENT_GE] = 20 },
      .partial = true },
    { "I1rate", "share of instruction fetches that missed the first level",
      .sum = { [EVENT_I1MR] = 1 }, .divisor = { [EVENT_IR] = 1 } },
    { "D1rate", "share of data accesses that missed the first level",
      .sum = { [EVENT_D1MR] = 1, [EVENT_D1MW] = 1 },
      .divisor = { [EVENT_DR] = 1, [EVENT_DW] = 1 } },
    { "LLrate", "share of all accesses that missed the last level", .sum = { LL_MISSES(1) },
      .divisor = { [EVENT_IR] = 1, [EVENT_DR] = 1, [EVENT_DW] = 1 } },
    { "Brate", "share of branches that were mispredicted", .sum = { MISPREDICTIONS(1) },
      .divisor = { [EVENT_BC] = 1, [EVENT_BI] = 1 } },
};
_Static_assert(PROFILE_MAX_EVENTS + COUNT_OF(formulas) <= METRICS_MAX, "room for every formula");

/* Returns whether the profile has every event that the weights need. */
static bool bind_sum(struct metric_sum *sum, const uint8_t *weights, const struct profile *p,
                     bool divisor)
{
    bool complete = true;
    for (int event = 0; event < EVENT_COUNT; event++) {
        int column = weights[event] ? profile_find_event(p, event_names[event]) : -1;
        if (column < 0 && weights[event] && divisor && event == EVENT_IR)
            column = profile_find_event(p, EVENT_NAME_STEPS);
        if (column >= 0)
            sum->terms[sum->count++] = (struct metric_term){ column, weights[event] };
        complete &= column >= 0 || !weights[event];
    }
    return complete;
}

void metrics_init(struct metrics *metrics, const struct profile *p)
{
    metrics->count = 0;
    for (uint32_t i = 0; i < p->event_count; i++)
        metrics->items[metrics->count++] =
            (struct metric){ p->events[i].name, p->events[i].description,
                             .sum = { 1, { { i, 1 } } } };
    for (const struct formula *f = formulas; f < formulas + COUNT_OF(formulas); f++) {
        struct metric m = { .name = f->name, .description = f->description };
        bool complete =
            bind_sum(&m.sum, f->sum, p, false) && bind_sum(&m.divisor, f->divisor, p, true);
        if ((complete || (f->partial && m.sum.count > 1)) && profile_find_event(p, f->name) < 0)
            metrics->items[metrics->count++] = m;
    }
}

static const char *remedy_for(const char *name)
{
    if (strcasestr("|Dr|Dw|I1mr|D1mr|D1mw|ILmr|DLmr|DLmw|L1m|LLm|CEst|I1rate|D1rate|LLrate|", name))
        return "; record it with --cache-sim=yes";
    if (strcasestr("|LiveBytes|PeakBytes|AllocBytes|Allocs|TempAllocs|", name))
        return "; record it with --heap";
    if (strcasestr("|LockWait|LockBlame|", name))
        return "; record it with --locks";
    if (strcasestr("|FalseShare|TrueShare|", name))
        return "; record it with --sharing";
    if (strcasestr("|ILdmr|DLdmr|DLdmw|", name))
        return "; record it with --simulate-wb=yes";
    if (strcasestr("|AcCost1|SpLoss1|AcCost2|SpLoss2|", name))
        return "; record it with --cacheuse=yes";
    return strcasestr("|Bc|Bcm|Bi|Bim|Bm|Brate|", name) ? "; record it with --branch-sim=yes" : "";
}

int metrics_find(const struct metrics *metrics, const char *name, const struct metric **out,
                 struct error *err)
{
    const struct metric *found = NULL, *end = metrics->items + metrics->count;
    for (const struct metric *m = metrics->items; m < end; m++)
        if (strcmp(m->name, name) == 0 || (!found && strcasecmp(m->name, name) == 0))
            found = m;
    if (found) {
        *out = found;
        return 0;
    }
    struct buffer known = { 0 };
    for (const struct metric *m = metrics->items; m < end; m++)
        buffer_printf(&known, " %s", m->name);
    char *barred = xasprintf("|%s|", name);
    int rc = error_set(err, ENOENT, "the profile has no event '%s', only%s%s", name,
                       known.data ? known.data : " none", remedy_for(barred));
    free(barred);
    buffer_free(&known);
    return rc;
}

bool metric_is_time(const struct metric *m)
{
    return strncasecmp(m->description, METRIC_TIME_UNIT, strlen(METRIC_TIME_UNIT)) == 0;
}

static int64_t evaluate(const struct metric_sum *sum, const int64_t *cost)
{
    uint64_t value = 0;
    for (const struct metric_term *t = sum->terms; t < sum->terms + sum->count; t++)
        value += (uint64_t)cost[t->column] * t->weight;
    return (int64_t)value;
}

int64_t metric_count(const struct metric *m, const int64_t *cost)
{
    return evaluate(&m->sum, cost);
}

double metric_value(const struct metric *m, const int64_t *cost)
{
    double count = (double)evaluate(&m->sum, cost);
    if (!metric_is_rate(m))
        return count;
    int64_t divisor = evaluate(&m->divisor, cost);
    return divisor ? count / (double)divisor : 0;
}

double metric_share(const struct metric *m, const struct analysis *a, const int64_t *cost)
{
    int64_t total = metric_count(m, a->magnitudes);
    return total ? (double)metric_count(m, cost) / (double)total : 0;
}

struct ranking {
    const struct profile *profile;
    double *values;
};

static int compare_ranks(const void *left, const void *right, void *context)
{
    const struct ranking *r = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    if (r->values[a] != r->values[b])
        return r->values[a] < r->values[b] ? 1 : -1;
    int order = strcmp(r->profile->functions.items[a].name, r->profile->functions.items[b].name);
    return order ? order : (a > b) - (a < b);
}

uint32_t *metric_rank_functions(const struct metric *m, const struct analysis *a,
                                enum function_order order, size_t *count)
{
    uint32_t *ranked = xcalloc(a->function_count, sizeof *ranked);
    struct ranking r = { a->profile, xcalloc(a->function_count, sizeof *r.values) };
    *count = 0;
    for (uint32_t f = 0; f < a->function_count; f++) {
        const struct function_cost *cost = &a->functions[f];
        r.values[f] = metric_value(m, order == ORDER_SELF ? cost->self : cost->inclusive);
        if (cost->present)
            ranked[(*count)++] = f;
    }
    qsort_r(ranked, *count, sizeof *ranked, compare_ranks, &r);
    free(r.values);
    return ranked;
}
