/* Tests of the sampling budget that options_finish() chooses. */
#include "schema/options/options.h"
#include "tests/lib/unit.h"

static int percent_of(const char *text)
{
    struct options o;
    options_init(&o);
    assert_int_equal(options_parse_text(&o, text, NULL), 0);
    int percent = (int)(100 * o.sample_budget + 0.5);
    options_free(&o);
    return percent;
}

static void a_short_look_spends_what_two_minutes_would(void **state UNUSED)
{
    assert_int_equal(percent_of("--sample"), 1);
    assert_int_equal(percent_of("--sample --for 1h"), 1);
    assert_int_equal(percent_of("--for 5s --sample"), 24);
    assert_int_equal(percent_of("--sample --for 100ms"), 50);
    assert_int_equal(percent_of("--for 5s"), 0);
}

static void a_given_budget_holds_and_so_does_the_average(void **state UNUSED)
{
    assert_int_equal(percent_of("--sample=1% --for 5s"), 1);
    assert_int_equal(percent_of("--sample --for 5s --every 20s"), 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_short_look_spends_what_two_minutes_would),
        cmocka_unit_test(a_given_budget_holds_and_so_does_the_average),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
