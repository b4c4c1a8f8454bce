/* The analysis against an oracle that runs random programs and looks at the stack at every step. */
#include "tests/lib/unit.h"

#include <stdio.h>

#include "schema/analysis/diff.h"
#include "schema/analysis/group.h"
#include "schema/analysis/listing.h"
#include "schema/analysis/reshape.h"
#include "schema/analysis/tree.h"

enum { FUNCTIONS = 9, OBJECTS = 3, DEPTH = 12, STEPS = 300, SEEDS = 150, FOCUS = 3, IGNORE = 5 };
enum record { RECORD_CALLS = 1, RECORD_PATHS = 2, RECORD_INCLUSIVE = 4, RECORD_ALL = 7 };

struct oracle {
    int64_t total, kept; /* kept: with FOCUS on the stack, and IGNORE not */
    int64_t self[FUNCTIONS], inclusive[FUNCTIONS], calls[FUNCTIONS], by_object[OBJECTS + 1];
    int64_t under[FUNCTIONS][FUNCTIONS]; /* with the first somewhere above the second */
};

struct run {
    struct oracle oracle;
    struct profile *profile;
    struct profile_part *part;
    unsigned record;
    uint32_t stack[DEPTH], paths[DEPTH], depth;
};

static uint32_t object_of(uint32_t function)
{
    return 1 + function % OBJECTS;
}

static struct profile_inclusive *arc_into(struct run *r, uint32_t level)
{
    struct profile_call call = { .site = { .function = r->stack[level - 1], .line = 1 },
                                 .callee = r->stack[level] };
    return table_at(&r->part->calls, &call);
}

static void enter(struct run *r, uint32_t function)
{
    uint32_t level = r->depth++;
    r->stack[level] = function;
    r->oracle.calls[function] += level > 0;
    if (level && r->record & RECORD_CALLS)
        arc_into(r, level)->calls++;
    if (!(r->record & RECORD_PATHS))
        return;
    struct profile_path path = { level ? r->paths[level - 1] : PROFILE_NO_PARENT, function };
    r->paths[level] = table_intern(&r->part->paths, &path);
    ((struct profile_inclusive *)table_value(&r->part->paths, r->paths[level]))->calls += level > 0;
}

static void tell_oracle(struct run *r, int64_t cost)
{
    struct oracle *o = &r->oracle;
    bool seen[FUNCTIONS] = { 0 }, pairs[FUNCTIONS][FUNCTIONS] = { 0 }, objects[OBJECTS + 1] = { 0 };
    for (uint32_t level = 0; level < r->depth; level++) {
        for (int above = 0; above < FUNCTIONS; above++)
            pairs[above][r->stack[level]] |= seen[above];
        seen[r->stack[level]] = objects[object_of(r->stack[level])] = true;
    }
    for (int f = 0; f < FUNCTIONS; f++) {
        o->inclusive[f] += seen[f] * cost;
        for (int g = 0; g < FUNCTIONS; g++)
            o->under[f][g] += pairs[f][g] * cost;
    }
    for (int object = 1; object <= OBJECTS; object++)
        o->by_object[object] += objects[object] * cost;
    o->kept += (seen[FOCUS] && !seen[IGNORE]) * cost;
    o->self[r->stack[r->depth - 1]] += cost;
    o->total += cost;
}

static void spend(struct run *r, int64_t cost)
{
    struct profile_position at = { .function = r->stack[r->depth - 1], .line = 1 + cost % 4 };
    *(int64_t *)table_at(&r->part->self, &at) += cost;
    tell_oracle(r, cost);
    for (uint32_t level = 0; level < r->depth; level++) {
        if (level && r->record & RECORD_CALLS)
            arc_into(r, level)->cost[0] += cost;
        if (r->record & RECORD_PATHS)
            ((struct profile_inclusive *)table_value(&r->part->paths, r->paths[level]))->cost[0] +=
                cost;
    }
}

static struct profile *new_profile(void)
{
    struct profile *p = profile_new();
    profile_add_event(p, "Ir", "");
    for (int object = 1; object <= OBJECTS; object++)
        profile_object(p, (char[]){ (char)('0' + object), 0 }, "");
    for (uint32_t f = 1; f < FUNCTIONS; f++)
        profile_function(p, (char[]){ (char)('a' + f), 0 }, object_of(f), 0);
    return p;
}

/* Two threads. Without `cycles` a function calls only itself and later ones. */
static void execute(struct run *r, uint64_t seed, unsigned record, bool cycles)
{
    *r = (struct run){ .profile = new_profile(), .record = record };
    for (int step = 0; step < STEPS; step++) {
        if (step % (STEPS / 2) == 0) {
            r->part = profile_part(r->profile, 1, step + 1);
            r->depth = 0;
            enter(r, 1);
        }
        uint32_t least = cycles ? 1 : r->stack[r->depth - 1];
        if (r->depth < DEPTH && random_below(&seed, 2))
            enter(r, least + random_below(&seed, FUNCTIONS - least));
        else if (r->depth > 1)
            r->depth--;
        struct oracle before = r->oracle;
        spend(r, 1000 + (int64_t)random_below(&seed, 9000));
        for (uint64_t f = 1; f < FUNCTIONS && record & RECORD_INCLUSIVE; f++)
            ((struct profile_inclusive *)table_at(&r->part->inclusive, &f))->cost[0] +=
                r->oracle.inclusive[f] - before.inclusive[f];
    }
}

static void check_functions(unsigned record, bool cycles, bool exact)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct run r;
        execute(&r, seed, record, cycles);
        struct analysis *a = analysis_new(r.profile, 0, 0);
        assert_int_equal(a->totals[0], r.oracle.total);
        assert_true(cycles || a->cycle_count == 0);
        for (int f = 1; f < FUNCTIONS; f++) {
            assert_int_equal(a->functions[f].self[0], r.oracle.self[f]);
            assert_int_equal(a->functions[f].calls, r.oracle.calls[f]);
            assert_in_range(a->functions[f].inclusive[0], r.oracle.inclusive[f],
                            exact ? r.oracle.inclusive[f] : r.oracle.total);
        }
        for (size_t i = 0; i < a->arc_count; i++)
            assert_in_range(a->arcs[i].cost[0], 0, a->functions[a->arcs[i].callee].inclusive[0]);
        analysis_free(a);
        profile_free(r.profile);
    }
}

static void inclusive_costs_are_exact_wherever_they_can_be(UNUSED void **state)
{
    check_functions(RECORD_ALL, true, true);
    check_functions(RECORD_PATHS, true, true);
    check_functions(RECORD_CALLS, false, true);
}

static void cycles_in_bare_arcs_stay_within_the_total(UNUSED void **state)
{
    check_functions(RECORD_CALLS, true, false);
}

static void check_relatives(const struct run *r, struct relatives found, int function, bool up)
{
    int64_t costs[FUNCTIONS] = { 0 };
    for (size_t i = 0; i < found.list.count; i++)
        costs[found.list.items[i].function] = found.list.items[i].cost[0];
    for (int f = 1; f < FUNCTIONS; f++)
        if (f != function)
            assert_int_equal(costs[f],
                             up ? r->oracle.under[f][function] : r->oracle.under[function][f]);
    relatives_free(&found);
}

static void paths_give_exact_relatives_groups_and_focus(UNUSED void **state)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct run r;
        execute(&r, seed, RECORD_ALL, true);
        struct analysis *a = analysis_new(r.profile, 0, 0);
        struct tree *t = tree_new(a);
        assert_false(t->estimated);
        for (int f = 1; f < FUNCTIONS; f++) {
            check_relatives(&r, tree_all_callers(t, a, f), f, true);
            check_relatives(&r, tree_all_callees(t, a, f), f, false);
        }
        struct grouping *g = grouping_new(a, GROUP_OBJECT);
        for (size_t i = 0; i < g->groups.count; i++)
            assert_int_equal(g->groups.items[i].inclusive[0],
                             r.oracle.by_object[g->groups.items[i].name[0] - '0']);
        grouping_free(g);
        tree_free(t);
        analysis_free(a);

        assert_false(reshape_filter_stacks(r.profile, (bool[FUNCTIONS]){ [FOCUS] = true },
                                           (bool[FUNCTIONS]){ [IGNORE] = true }));
        a = analysis_new(r.profile, 0, 0);
        assert_int_equal(a->totals[0], r.oracle.kept);
        assert_int_equal(a->functions[FOCUS].inclusive[0], r.oracle.kept);
        assert_false(a->functions[IGNORE].present);
        analysis_free(a);
        profile_free(r.profile);
    }
}

static void an_estimated_tree_shares_out_the_total(UNUSED void **state)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct run r;
        bool cycles = seed % 2;
        execute(&r, seed, RECORD_CALLS, cycles);
        struct analysis *a = analysis_new(r.profile, 0, 0);
        struct tree *t = tree_new(a);
        int64_t selves[FUNCTIONS] = { 0 }, self;
        assert_true(t->estimated);
        for (uint32_t node = 0; node < t->nodes.count; node++) {
            tree_self(t, node, &self);
            assert_in_range(self, 0, node ? r.oracle.total : 0);
            selves[t->nodes.items[node].function] += self;
        }
        for (int f = 1; f < FUNCTIONS && !cycles; f++)
            assert_true(llabs(selves[f] - r.oracle.self[f]) <= r.oracle.total / 1000);
        tree_free(t);
        analysis_free(a);
        profile_free(r.profile);
    }
}

static void lines_add_up_and_nothing_differs_from_itself(UNUSED void **state)
{
    struct run r;
    execute(&r, 1, RECORD_ALL, true);
    struct analysis *a = analysis_new(r.profile, 0, 0);
    struct diff *d = diff_new(a, a);
    assert_int_equal(d->functions.count, FUNCTIONS - 1);
    for (uint32_t f = 1; f < FUNCTIONS; f++) {
        struct listing *l = listing_new(a, f, ANALYSIS_ANY, LISTING_LINES);
        struct diff_lines lines = diff_lines_new(d, d->row_of[DIFF_OLD][f]);
        int64_t listed = 0, paired = 0;
        for (uint32_t row = 0; row < l->self.count; row++)
            listed += *(int64_t *)table_value(&l->self, row);
        for (size_t i = 0; i < lines.lines.count; i++) {
            assert_int_equal(lines.lines.items[i].sides[DIFF_OLD].self[0],
                             lines.lines.items[i].sides[DIFF_NEW].self[0]);
            paired += lines.lines.items[i].sides[DIFF_NEW].self[0];
        }
        assert_int_equal(listed, r.oracle.self[f]);
        assert_int_equal(paired, r.oracle.self[f]);
        diff_lines_free(&lines);
        listing_free(l);
    }
    diff_free(d);
    analysis_free(a);
    profile_free(r.profile);
}

static void a_ring_of_many_functions_needs_no_deep_stack(UNUSED void **state)
{
    enum { RING = 100000 };
    struct profile *p = new_profile();
    struct profile_part *part = profile_part(p, 0, 0);
    uint32_t first = p->functions.count;
    for (uint32_t i = 0; i < RING; i++) {
        char name[16];
        snprintf(name, sizeof name, "f%u", i);
        struct profile_call call = { .site.function = profile_function(p, name, 0, 0),
                                     .callee = first + (i + 1) % RING };
        *(int64_t *)table_at(&part->self, &call.site) = 1;
        ((struct profile_inclusive *)table_at(&part->calls, &call))->cost[0] = RING - i - 1;
    }
    struct analysis *a = analysis_new(p, 0, 0);
    struct tree *t = tree_new(a);
    assert_int_equal(a->cycle_count, 1);
    assert_int_equal(t->nodes.count, RING + 1);
    tree_free(t);
    analysis_free(a);
    profile_free(p);
}

/* b (10) has c (20) inlined, which has d (40) inlined, which calls e (80). */
static void inlined_calls_become_frames(UNUSED void **state)
{
    struct profile *p = new_profile();
    struct profile_part *part = profile_part(p, 0, 0);
    uint32_t outer = table_intern(&p->inlines, &(struct profile_inline){ 0, 2, 0, 7 });
    uint32_t inner = table_intern(&p->inlines, &(struct profile_inline){ outer, 3, 0, 8 });
    struct profile_position positions[] = { { .function = 1 },
                                            { .function = 1, .inlined = outer },
                                            { .function = 1, .inlined = inner },
                                            { .function = 4 } };
    for (size_t i = 0; i < COUNT_OF(positions); i++)
        *(int64_t *)table_at(&part->self, &positions[i]) = 10 << i;
    ((struct profile_inclusive *)table_at(&part->calls, &(struct profile_call){ positions[2], 4 }))
        ->cost[0] = 80;
    reshape_expand_inlines(p);
    struct analysis *a = analysis_new(p, 0, 0);
    uint32_t c = profile_function(p, "c (inlined)", object_of(2), 0),
             d = profile_function(p, "d (inlined)", object_of(3), 0);
    assert_int_equal(a->functions[1].self[0], 10);
    assert_int_equal(a->functions[1].inclusive[0], 150);
    assert_int_equal(a->functions[c].self[0], 20);
    assert_int_equal(a->functions[c].inclusive[0], 140);
    assert_int_equal(a->functions[d].inclusive[0], 120);
    assert_int_equal(analysis_callers(a, 4).items[0]->caller, d);
    analysis_free(a);
    profile_free(p);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(inclusive_costs_are_exact_wherever_they_can_be),
        cmocka_unit_test(cycles_in_bare_arcs_stay_within_the_total),
        cmocka_unit_test(paths_give_exact_relatives_groups_and_focus),
        cmocka_unit_test(an_estimated_tree_shares_out_the_total),
        cmocka_unit_test(lines_add_up_and_nothing_differs_from_itself),
        cmocka_unit_test(a_ring_of_many_functions_needs_no_deep_stack),
        cmocka_unit_test(inlined_calls_become_frames),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
