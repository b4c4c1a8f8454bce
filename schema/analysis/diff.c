/* diff.c - pairs the functions of two profiles. On each side a function and its clones form a
 * family. Families of one name are paired in rounds, each of which asks less of their places. */
#include "schema/analysis/diff.h"

#include <string.h>

#include "schema/analysis/cost.h"
#include "schema/analysis/diff_settings.h"
#include "schema/analysis/names.h"

enum likeness { SAME_PATH, SAME_FILE_NAME, SAME_OBJECT, SAME_NAME, LIKENESSES };

struct member {
    char *name, *object; /* both stable */
    const char *file;
    uint32_t function, side;
    int64_t weight;
};

/* members[0..count) of one side. */
struct family {
    struct member *members;
    size_t count;
    bool paired;
};

typedef VECTOR(struct member) member_list;
typedef VECTOR(struct family) family_list;

static int compare_places(const struct member *a, const struct member *b, enum likeness likeness)
{
    int order = strcmp(a->name, b->name);
    if (!order && likeness <= SAME_OBJECT)
        order = strcmp(a->object, b->object);
    if (!order && likeness <= SAME_FILE_NAME)
        order = strcmp(name_base(a->file), name_base(b->file));
    if (!order && likeness == SAME_PATH)
        order = strcmp(a->file, b->file);
    return order;
}

static int compare_ties(const struct member *a, const struct member *b)
{
    if (a->side != b->side)
        return a->side < b->side ? -1 : 1;
    if (a->weight != b->weight)
        return a->weight > b->weight ? -1 : 1;
    return (a->function > b->function) - (a->function < b->function);
}

static int compare_members(const void *left, const void *right)
{
    int order = compare_places(left, right, SAME_PATH);
    return order ? order : compare_ties(left, right);
}

static int compare_families(const void *left, const void *right, void *likeness)
{
    const struct family *a = left, *b = right;
    int order = compare_places(a->members, b->members, *(enum likeness *)likeness);
    return order ? order : compare_ties(a->members, b->members);
}

static bool is_fragment(const char *name)
{
    return strstr(name, ".cold") || strstr(name, ".part.");
}

/* A piece split off a function may begin in an inlined header, so it takes its caller's file. */
static uint32_t home_file(const struct analysis *a, uint32_t function, const char *stable)
{
    const struct profile_function *functions = a->profile->functions.items;
    struct arc_list callers = analysis_callers(a, function);
    for (size_t i = 0; is_fragment(functions[function].name) && i < callers.count; i++) {
        const struct profile_function *caller = &functions[callers.items[i]->caller];
        char *name = name_stable(caller->name);
        bool related = !strcmp(name, stable) && !is_fragment(caller->name);
        free(name);
        if (related)
            return caller->file;
    }
    return functions[function].file;
}

static void add_members(member_list *members, const struct analysis *a, uint32_t side)
{
    const struct profile *p = a->profile;
    for (uint32_t i = 0; i < a->function_count; i++) {
        if (!a->functions[i].present)
            continue;
        const struct profile_function *f = &p->functions.items[i];
        char *name = name_stable(f->name);
        vector_push(members,
                    (struct member){ name, name_stable_object(p->objects.items[f->object].path),
                                     p->files.items[home_file(a, i, name)].path, i, side,
                                     a->functions[i].inclusive[0] });
    }
}

static family_list form_families(member_list *members)
{
    family_list families = { 0 };
    if (members->count)
        qsort(members->items, members->count, sizeof *members->items, compare_members);
    for (size_t i = 0; i < members->count; i++) {
        struct member *m = &members->items[i];
        if (!i || m->side != m[-1].side || compare_places(m, m - 1, SAME_PATH) != 0)
            vector_push(&families, (struct family){ .members = m });
        families.items[families.count - 1].count++;
    }
    return families;
}

static void add_family(struct diff *d, struct diff_function *row, struct family *family)
{
    uint32_t side = family->members->side;
    const struct analysis *a = d->sides[side];
    struct diff_side *sum = &row->sides[side];
    sum->function = family->members->function;
    family->paired = true;
    for (const struct member *m = family->members; m < family->members + family->count; m++) {
        d->row_of[side][m->function] = row - d->functions.items;
        cost_add(sum->self, a->functions[m->function].self, a->event_count);
    }
    for (const struct member *m = family->members; m < family->members + family->count; m++) {
        /* Callgrind's f'2 runs inside f, whose inclusive cost has it already. */
        bool nested =
            family->count > 1 && name_is_nested(a->profile->functions.items[m->function].name);
        cost_add(&sum->calls, &a->functions[m->function].calls, 1);
        if (nested)
            continue;
        cost_add(sum->inclusive, a->functions[m->function].inclusive, a->event_count);
        struct arc_list callers = analysis_callers(a, m->function);
        for (size_t i = 0; i < callers.count; i++) {
            const struct arc *arc = callers.items[i];
            if (arc->caller == arc->callee ||
                d->row_of[side][arc->caller] != d->row_of[side][arc->callee])
                continue;
            cost_subtract(&sum->calls, &arc->calls, 1);
            cost_subtract(sum->inclusive, arc->cost, a->event_count);
        }
    }
    cost_at_least(sum->inclusive, a->functions[sum->function].inclusive, a->event_count,
                  a->signed_columns);
    cost_at_least(sum->inclusive, sum->self, a->event_count, a->signed_columns);
    cost_at_most(sum->inclusive, a->totals, a->event_count, a->signed_columns);
}

/* `other` may be NULL. */
static void add_row(struct diff *d, struct family *one, struct family *other)
{
    struct diff_function row = { .name = xstrdup(one->members->name) };
    for (int side = 0; side < DIFF_SIDES; side++) {
        size_t n = d->sides[side]->event_count;
        int64_t *costs = xcalloc(2 * n, sizeof *costs);
        row.sides[side] = (struct diff_side){ ANALYSIS_ANY, 0, costs, costs + n };
    }
    vector_push(&d->functions, row);
    add_family(d, &d->functions.items[d->functions.count - 1], one);
    if (other)
        add_family(d, &d->functions.items[d->functions.count - 1], other);
}

/* Pairs the families that are this alike, the costliest with the costliest, and removes them. */
static void pair_families(struct diff *d, family_list *families, enum likeness likeness)
{
    struct family *all = families->items;
    size_t count = families->count, left = 0;
    if (count)
        qsort_r(all, count, sizeof *all, compare_families, &likeness);
    for (size_t first = 0, end = 0; first < count; first = end) {
        size_t first_new = first;
        for (; end < count && !compare_places(all[first].members, all[end].members, likeness);
             end++)
            first_new += all[end].members->side == DIFF_OLD;
        for (size_t i = 0; first + i < first_new && first_new + i < end; i++)
            add_row(d, &all[first + i], &all[first_new + i]);
    }
    for (size_t i = 0; i < count; i++)
        if (!all[i].paired)
            all[left++] = all[i];
    families->count = left;
}

struct diff *diff_new(const struct analysis *older, const struct analysis *newer)
{
    struct diff *d = xcalloc(1, sizeof *d);
    member_list members = { 0 };
    d->sides[DIFF_OLD] = older;
    d->sides[DIFF_NEW] = newer;
    for (uint32_t side = 0; side < DIFF_SIDES; side++) {
        d->row_of[side] = xcalloc(d->sides[side]->function_count, sizeof(uint32_t));
        memset(d->row_of[side], 0xff, d->sides[side]->function_count * sizeof(uint32_t));
        add_members(&members, d->sides[side], side);
    }
    family_list families = form_families(&members);
    for (enum likeness likeness = 0; likeness < LIKENESSES; likeness++)
        pair_families(d, &families, likeness);
    for (size_t i = 0; i < families.count; i++)
        add_row(d, &families.items[i], NULL);
    vector_free(&families);
    for (size_t i = 0; i < members.count; i++) {
        free(members.items[i].name);
        free(members.items[i].object);
    }
    vector_free(&members);
    diff_compare_settings(d);
    return d;
}

void diff_free(struct diff *d)
{
    if (!d)
        return;
    for (size_t i = 0; i < d->functions.count; i++) {
        free(d->functions.items[i].name);
        free(d->functions.items[i].sides[DIFF_OLD].self);
        free(d->functions.items[i].sides[DIFF_NEW].self);
    }
    for (size_t i = 0; i < d->warnings.count; i++)
        free(d->warnings.items[i]);
    vector_free(&d->functions);
    vector_free(&d->warnings);
    free(d->row_of[DIFF_OLD]);
    free(d->row_of[DIFF_NEW]);
    free(d);
}
