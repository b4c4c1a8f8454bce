#include "daemon/store/costs.h"

#include <string.h>

#include "schema/analysis/names.h"
#include "schema/profile/levels.h"

static int compare_names(const void *left, const void *right, void *names)
{
    return strcmp(((char **)names)[*(uint32_t *)left], ((char **)names)[*(uint32_t *)right]);
}

static void add_function(struct store_cost *sum, const struct analysis *a, char *const *names,
                         uint32_t function, uint32_t event)
{
    const struct function_cost *own = &a->functions[function];
    int64_t calls = own->calls;
    uint64_t from_clones = 0;
    struct arc_list callers = analysis_callers(a, function);
    for (size_t i = 0; i < callers.count; i++) {
        const struct arc *arc = callers.items[i];
        if (arc->caller == function || !names[arc->caller] ||
            strcmp(names[arc->caller], names[function]) != 0)
            continue;
        calls = (int64_t)((uint64_t)calls - arc->calls);
        from_clones += arc->cost[event];
    }
    uint64_t inclusive = own->inclusive[event];
    int64_t from_outside = (int64_t)(from_clones < inclusive ? inclusive - from_clones : 0);
    cost_add(&sum->calls, &calls, 1);
    cost_add(&sum->self, &own->self[event], 1);
    cost_add(&sum->inclusive, &from_outside, 1);
}

/* Clones that call each other in a circle leave nothing from outside; their costliest stands in. */
static struct store_cost sum_clones(const struct analysis *a, char *const *names,
                                    const uint32_t *clones, size_t count, uint32_t event)
{
    struct store_cost sum = { .name = xstrdup(names[clones[0]]) };
    for (size_t i = 0; i < count; i++)
        add_function(&sum, a, names, clones[i], event);
    for (size_t i = 0; i < count; i++)
        if (sum.inclusive < a->functions[clones[i]].inclusive[event])
            sum.inclusive = a->functions[clones[i]].inclusive[event];
    if (sum.inclusive > a->totals[event])
        sum.inclusive = a->totals[event];
    if (event_is_level(a->profile->events[event].name))
        sum.calls = 1; /* so that what is shown for many profiles is their mean */
    return sum;
}

cost_list costs_by_name(const struct analysis *a, uint32_t event, const char *wanted)
{
    char **names = xcalloc(a->function_count, sizeof *names);
    uint32_t *order = xcalloc(a->function_count, sizeof *order);
    size_t count = 0;
    for (uint32_t f = 0; f < a->function_count; f++) {
        if (a->functions[f].present)
            names[f] = name_stable(a->profile->functions.items[f].name);
        if (names[f] && (!wanted || strcmp(names[f], wanted) == 0))
            order[count++] = f;
    }
    qsort_r(order, count, sizeof *order, compare_names, names);

    cost_list costs = { 0 };
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && compare_names(&order[first], &order[end], names) == 0)
            end++;
        vector_push(&costs, sum_clones(a, names, order + first, end - first, event));
    }
    for (uint32_t f = 0; f < a->function_count; f++)
        free(names[f]);
    free(names);
    free(order);
    return costs;
}

void costs_free(cost_list *costs)
{
    for (size_t i = 0; i < costs->count; i++)
        free(costs->items[i].name);
    vector_free(costs);
}
