/* Taking costs out of random profiles. The oracles are arithmetic, and the filter of stacks. */
#include "schema/analysis/subtract.h"

#include "schema/analysis/analysis.h"
#include "schema/analysis/reshape.h"
#include "schema/formats/formats.h"
#include "tests/lib/random_profile.h"

enum { SEEDS = 40 };

static bool *random_marks(struct run *run)
{
    bool *marks = xcalloc(run->p->functions.count, sizeof *marks);
    for (size_t f = 0; f < run->p->functions.count; f++)
        marks[f] = random_below(&run->seed, 5) == 0;
    return marks;
}

static void a_whole_function_goes_as_its_stacks_would(void **state UNUSED)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct run run = random_run(seed), twin = random_run(seed);
        bool *marks = random_marks(&run);
        assert_false(subtract_functions(run.p, NULL, marks));
        reshape_filter_stacks(twin.p, NULL, marks);
        struct analysis *a = analysis_new(run.p, 0, 0), *expected = analysis_new(twin.p, 0, 0);
        size_t size = a->event_count * sizeof(int64_t);
        for (uint32_t f = 0; f < a->function_count; f++) {
            assert_memory_equal(a->functions[f].self, expected->functions[f].self, size);
            assert_memory_equal(a->functions[f].inclusive, expected->functions[f].inclusive, size);
        }
        analysis_free(a);
        analysis_free(expected);
        free(marks);
        profile_free(run.p);
        profile_free(twin.p);
    }
}

static void own_costs_go_exactly_even_without_paths(void **state UNUSED)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct run run = random_run(seed), twin = random_run(seed);
        bool *marks = random_marks(&run);
        for (size_t i = 0; seed % 2 && i < run.p->parts.count; i++)
            table_free(&run.p->parts.items[i]->paths);
        subtract_functions(run.p, marks, NULL);
        struct analysis *a = analysis_new(run.p, 0, 0), *before = analysis_new(twin.p, 0, 0);
        for (uint32_t f = 0; f < a->function_count; f++)
            for (uint32_t e = 0; e < a->event_count; e++)
                assert_int_equal(a->functions[f].self[e],
                                 marks[f] ? 0 : before->functions[f].self[e]);
        analysis_free(a);
        analysis_free(before);
        free(marks);
        profile_free(run.p);
        profile_free(twin.p);
    }
}

static void the_margin_of_error_goes_by_the_samples_that_remain(void **state UNUSED)
{
    static const char folded[] = "main;hot 996\nmain;rare 4\n";
    for (int way = 0; way < 2; way++) {
        struct profile *p;
        assert_int_equal(profile_parse(folded, strlen(folded), &p, NULL), 0);
        bool *marks = xcalloc(p->functions.count, sizeof *marks);
        marks[profile_function(p, way ? "hot" : "rare", 0, 0)] = true;
        if (way)
            subtract_functions(p, NULL, marks);
        else
            reshape_filter_stacks(p, marks, NULL);
        assert_int_equal(p->meta.samples, 4);
        assert_true(analysis_margin(p, 1) > 0.25);
        free(marks);
        profile_free(p);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_whole_function_goes_as_its_stacks_would),
        cmocka_unit_test(own_costs_go_exactly_even_without_paths),
        cmocka_unit_test(the_margin_of_error_goes_by_the_samples_that_remain),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
