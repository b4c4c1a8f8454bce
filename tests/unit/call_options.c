/* The options that go with --each-call. */
#include "schema/options/options.h"
#include "tests/lib/unit.h"

static void keys_are_read_from_their_ends(UNUSED void **state)
{
    static const struct {
        const char *text;
        struct key_option key;
    } cases[] = {
        { "f:1", { NULL, "f", 1, false } },
        { "db::run(char const*, int):2:STR", { NULL, "db::run(char const*, int)", 2, true } },
        { "usdt::f:12", { NULL, "usdt::f", 12, false } },
        { "usdt:postgresql:query__start:1:str", { "postgresql", "query__start", 1, true } },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct call_options o = { 0 }, expected = { .keys = { cases[i].key }, .key_count = 1 };
        assert_int_equal(call_options_add_key(&o, cases[i].text, NULL), 0);
        assert_true(call_options_equal(&o, &expected));
        call_options_free(&o);
    }
}

static void mistakes_are_named(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "--each-call f --key f", "expected FUNCTION:N" },
        { "--each-call f --key f:0", "from 1 to 12" },
        { "--each-call f --key f:str", "expected FUNCTION:N" },
        { "--each-call f --key :1", "expected FUNCTION:N" },
        { "--each-call f --key usdt:probe:1", "usdt:PROVIDER:NAME:N" },
        { "--each-call f --fold-keys", "needs --key" },
        { "--key f:1", "need --each-call" },
        { "--timeline", "need --each-call" },
        { "--slower-than 500us", "need --each-call" },
        { "--each-call f --sample", "translating engine" },
        { "--each-call f --engine=step", "translating engine" },
        { "--each-call f --call-paths=no", "needs call paths" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct options o;
        struct error err;
        options_init(&o);
        assert_int_equal(options_parse_text(&o, cases[i][0], &err), -ERROR_USAGE);
        assert_non_null(strstr(err.message, cases[i][1]));
        options_free(&o);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_are_read_from_their_ends),
        cmocka_unit_test(mistakes_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
