/* Folding, against the same done to each stack of a random profile by itself. */
#include "tests/lib/unit.h"

#include "schema/analysis/analysis.h"
#include "schema/analysis/fold.h"
#include "schema/profile/languages.h"

enum { FUNCTIONS = 8, STACKS = 30, MAX_DEPTH = 6 };

struct expected {
    int64_t self, inclusive, calls;
};

static bool is_kept(uint32_t function)
{
    return function % 2;
}

static void add_stack(struct profile_part *part, uint64_t *seed, struct expected *expected)
{
    int64_t cost = 1 + (int64_t)random_below(seed, 100);
    uint32_t row = PROFILE_NO_PARENT, function = 0, nearest = 0, on_stack = 0;
    for (uint64_t depth = 1 + random_below(seed, MAX_DEPTH); depth--;) {
        function = 1 + random_below(seed, FUNCTIONS);
        row = table_intern(&part->paths, &(struct profile_path){ row, function });
        struct profile_inclusive *value = table_value(&part->paths, row);
        value->calls++;
        value->cost[0] += cost;
        expected[function].calls++;
        nearest = is_kept(function) ? function : nearest;
        on_stack |= 1u << function;
    }
    *(int64_t *)table_at(&part->self, &(struct profile_position){ .function = function }) += cost;
    expected[nearest ?: function].self += cost;
    for (uint32_t f = 1; f <= FUNCTIONS; f++)
        expected[f].inclusive += on_stack >> f & 1 && (is_kept(f) || !nearest) ? cost : 0;
}

static void native_cost_goes_to_the_nearest_caller_in_the_language(UNUSED void **state)
{
    for (uint64_t round = 0; round < 200; round++) {
        uint64_t seed = round;
        struct expected expected[FUNCTIONS + 1] = { 0 };
        struct profile *p = profile_new();
        profile_add_event(p, "Ir", "");
        for (uint32_t f = 1; f <= FUNCTIONS; f++) {
            const char *object = is_kept(f) ? language_object(LANGUAGE_PYTHON) : "python";
            profile_function(p, (char[]){ (char)('a' + f), 0 }, profile_object(p, object, ""), 0);
        }
        for (int i = 0; i < STACKS; i++)
            add_stack(profile_part(p, 1 + i % 3, 0), &seed, expected);
        bool estimated = false;
        struct profile *folded = fold_native(p, &estimated);
        struct analysis *a = analysis_new(folded, 0, 0);
        assert_false(estimated);
        for (uint32_t f = 1; f <= FUNCTIONS; f++) {
            assert_int_equal(a->functions[f].self[0], expected[f].self);
            assert_int_equal(a->functions[f].inclusive[0], expected[f].inclusive);
            if (is_kept(f))
                assert_int_equal(a->functions[f].calls, expected[f].calls);
        }
        analysis_free(a);
        fold_free(folded);
        profile_free(p);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(native_cost_goes_to_the_nearest_caller_in_the_language),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
