/* group.c - sums functions, or parts, into groups. */
#include "schema/analysis/group.h"

#include <string.h>
#include <strings.h>

#include "common/flags.h"
#include "schema/analysis/cost.h"
#include "schema/analysis/fold.h"
#include "schema/analysis/names.h"
#include "schema/analysis/tree.h"

int group_kind_parse(const char *name, enum group_kind *out, struct error *err)
{
    static const char *const names[] = { "object", "file", "class", "cycle", "thread", "process" };
    for (size_t kind = 0; kind < COUNT_OF(names); kind++)
        if (strcasecmp(name, names[kind]) == 0) {
            *out = (enum group_kind)kind;
            return 0;
        }
    return error_set(err, ERROR_USAGE,
                     "expected object, file, class, cycle, thread or process, not '%s'", name);
}

static struct group *add_group(struct grouping *g, const struct analysis *a, char *name)
{
    int64_t *costs = xcalloc(2 * (size_t)a->event_count, sizeof *costs);
    vector_push(&g->groups,
                (struct group){ .name = name, .self = costs, .inclusive = costs + a->event_count });
    return &g->groups.items[g->groups.count - 1];
}

static char *name_group(const struct analysis *a, uint32_t function, enum group_kind kind)
{
    const struct profile *p = a->profile;
    const struct profile_function *f = &p->functions.items[function];
    uint32_t cycle = a->functions[function].cycle;
    if (kind == GROUP_OBJECT)
        return xstrdup(p->objects.items[f->object].path);
    if (kind == GROUP_FILE)
        return xstrdup(p->files.items[f->file].path);
    if (kind == GROUP_CYCLE)
        return cycle ? xasprintf("<cycle %u>", cycle) : xstrdup("(no cycle)");
    char *class = fold_keeps(p, function) ? name_dotted_class(f->name) : name_class(f->name);
    if (*class)
        return class;
    free(class);
    return xstrdup("(no class)");
}

static int compare_names(const void *left, const void *right, void *names)
{
    return strcmp(((char **)names)[*(const uint32_t *)left],
                  ((char **)names)[*(const uint32_t *)right]);
}

static void assign_functions(struct grouping *g, const struct analysis *a, enum group_kind kind)
{
    char **names = xcalloc(a->function_count, sizeof *names);
    uint32_t *order = xcalloc(a->function_count, sizeof *order), count = 0;
    for (uint32_t f = 0; f < a->function_count; f++)
        if (a->functions[f].present)
            names[order[count++] = f] = name_group(a, f, kind);
    qsort_r(order, count, sizeof *order, compare_names, names);
    struct group *group = NULL;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t f = order[i];
        if (group && strcmp(group->name, names[f]) == 0)
            free(names[f]);
        else
            group = add_group(g, a, names[f]);
        g->of_function[f] = g->groups.count - 1;
        group->members++;
        cost_add(group->self, a->functions[f].self, a->event_count);
    }
    free(order);
    free(names);
}

bool grouping_is_bound(const struct analysis *a)
{
    return a->arc_count && (!a->has_paths || a->profile->meta.flags & PROFILE_PATHS_CUT);
}

/* Without paths, both what enters a group and what leaves it count nested activations twice. */
static void sum_inclusive(struct grouping *g, const struct analysis *a)
{
    size_t n = a->event_count;
    bool exact = a->has_paths && !grouping_is_bound(a);
    int64_t *costs = xcalloc(g->groups.count * n, sizeof *costs);
    if (exact) {
        struct tree *t = tree_new(a);
        tree_sum_outermost(t, g->of_function, g->groups.count, costs);
        tree_free(t);
    }
    for (const struct arc *arc = a->arcs; arc < a->arcs + a->arc_count; arc++) {
        uint32_t from = g->of_function[arc->caller], to = g->of_function[arc->callee];
        if (from != to)
            cost_add(&g->groups.items[to].calls, &arc->calls, 1);
        if (from != to && !exact)
            cost_add(costs + from * n, arc->cost, n);
    }
    for (size_t i = 0; i < g->groups.count; i++) {
        struct group *group = &g->groups.items[i];
        cost_add(group->inclusive, costs + i * n, n);
        if (!exact)
            cost_add(group->inclusive, group->self, n);
        cost_at_least(group->inclusive, group->self, n, a->signed_columns);
        cost_at_most(group->inclusive, a->totals, n, a->signed_columns);
    }
    free(costs);
}

static char *name_part(const struct profile *p, const struct profile_part *part, int32_t tid)
{
    const char *command = *part->command ? part->command : p->meta.command;
    const char *gap = *command ? ": " : "";
    if (tid)
        return xasprintf("thread %d of process %d%s%s", tid, part->pid, gap, command);
    return part->pid ? xasprintf("process %d%s%s", part->pid, gap, command)
                     : xasprintf("all processes%s%s", gap, command);
}

static void group_parts(struct grouping *g, const struct analysis *a, bool by_thread)
{
    struct table known, members;
    table_init(&known, 2 * sizeof(int32_t), 0);
    table_init(&members, 2 * sizeof(uint32_t), 0);
    for (size_t i = 0; i < a->parts.count; i++) {
        const struct profile_part *part = a->parts.items[i];
        int32_t key[2] = { part->pid, by_thread ? part->tid : 0 };
        uint32_t number = table_intern(&known, key), before = members.count;
        struct group *group = number < g->groups.count
                                  ? &g->groups.items[number]
                                  : add_group(g, a, name_part(a->profile, part, key[1]));
        group->pid = key[0];
        group->tid = key[1];
        for (uint32_t row = 0; row < part->self.count; row++) {
            const struct profile_position *at = table_key(&part->self, row);
            table_intern(&members, (uint32_t[]){ number, at->function });
            cost_add(group->self, table_value(&part->self, row), a->event_count);
        }
        group->members += members.count - before;
        memcpy(group->inclusive, group->self, a->event_count * sizeof *group->self);
    }
    table_free(&known);
    table_free(&members);
}

struct grouping *grouping_new(const struct analysis *a, enum group_kind kind)
{
    struct grouping *g = xcalloc(1, sizeof *g);
    g->kind = kind;
    if (kind == GROUP_THREAD || kind == GROUP_PROCESS) {
        group_parts(g, a, kind == GROUP_THREAD);
        return g;
    }
    g->of_function = xcalloc(a->function_count, sizeof *g->of_function);
    assign_functions(g, a, kind);
    if (g->groups.count)
        sum_inclusive(g, a);
    return g;
}

void grouping_free(struct grouping *g)
{
    if (!g)
        return;
    for (size_t i = 0; i < g->groups.count; i++) {
        free(g->groups.items[i].name);
        free(g->groups.items[i].self);
    }
    vector_free(&g->groups);
    free(g->of_function);
    free(g);
}
