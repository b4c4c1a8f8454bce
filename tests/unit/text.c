/* Names, numbers, options and terminal text. */
#include "tests/lib/unit.h"

#include "common/flags.h"
#include "ctl/terminal.h"
#include "schema/analysis/names.h"

static void assert_text(char *actual, const char *expected)
{
    assert_string_equal(actual, expected);
    free(actual);
}

static void stable_names_lose_what_a_rebuild_changes(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "f.isra.0", "f" },
        { "f.part.0.constprop.12.cold", "f" },
        { "f.llvm.1234567", "f" },
        { "ns::f(int) [clone .isra.0] [clone .cold]", "ns::f(int)" },
        { "core::fmt::write::h0123456789abcdef", "core::fmt::write" },
        { "core[9a1b2c3d4e5f6071]::fmt::write", "core::fmt::write" },
        { "memcpy@@GLIBC_2.14", "memcpy" },
        { "fib'2", "fib" },
        { "main.partition", "main.partition" },
        { "main.part", "main.part" },
        { "maps.clone", "maps.clone" },
        { "f(int (&) [10000000])", "f(int (&) [10000000])" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_text(name_stable(cases[i][0]), cases[i][1]);
    assert_text(name_stable_object("/lib/libssl.so.3"), "libssl");
    assert_text(name_stable_object("/deps/bench-3fa9c2d41e0b7a55"), "bench");
    assert_text(name_stable_object("/usr/bin/redis-server"), "redis-server");
}

static void classes_are_found_through_templates_and_operators(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "main", "" },
        { "f(std::string)", "" },
        { "a::B::c(d::E) const", "a::B" },
        { "void std::sort<a::B>(a::B, a::B)", "std" },
        { "std::vector<int, std::allocator<int> >::operator[](unsigned long)",
          "std::vector<int, std::allocator<int> >" },
        { "a::B::operator<(a::B const&)", "a::B" },
        { "a::B::operator->()", "a::B" },
        { "operator new(unsigned long)", "" },
        { "(anonymous namespace)::f()", "(anonymous namespace)" },
        { "main::{lambda(int)#1}::operator()(int) const", "main::{lambda(int)#1}" },
        { "<a::B as c::D>::next", "<a::B as c::D>" },
        { "Loader->load", "Loader" },
        { "fmt.(*pp).doPrintf", "fmt.(*pp)" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_text(name_class(cases[i][0]), cases[i][1]);
}

static void any_name_can_be_taken_apart_and_fitted(UNUSED void **state)
{
    static const char *const pieces[] = {
        "(",    ")",  "<",        ">", "::", "->", " ",    "operator", ".isra",
        ".0",   "'",  "@",        "[", "]",  "a",  "\033", "\xc2\x9b", "\xe6\x97\xa5",
        "\xff", "\n", " [clone ."
    };
    for (uint64_t round = 0, seed = 1; round < 20000; round++) {
        char name[256] = "", *end = name;
        for (uint64_t count = random_below(&seed, 16); count--;)
            end = stpcpy(end, pieces[random_below(&seed, COUNT_OF(pieces))]);
        struct name_parts parts = name_split(name);
        assert_true(name <= parts.scope && parts.scope <= parts.own && parts.own <= parts.end &&
                    parts.end <= end);
        free(name_class(name));
        free(name_stable(name));
        free(name_brief(name, 0));
        int columns = 3 + (int)random_below(&seed, 40);
        char *fitted = terminal_fit(name, columns);
        assert_in_range(terminal_columns(fitted), 0, columns);
        assert_null(strpbrk(fitted, "\033\n\x9b\xff"));
        free(fitted);
    }
}

static void long_names_lose_their_middles(UNUSED void **state)
{
    assert_text(terminal_fit("abcdefghij", 10), "abcdefghij");
    assert_text(terminal_fit("abcdefghijk", 9), "abc...ijk");
    assert_text(name_brief("std::map<int, std::less<int> >::find(char const*)", 40),
                "std::map<...>::find(char const*)");
    assert_text(name_brief("a::operator<(std::set<unsigned long>)", 9),
                "a::operator<(std::set<...>)");
    assert_text(name_brief("<Lexer as Iterator>::next(int, int)", 9),
                "<Lexer as Iterator>::next(...)");
    assert_text(terminal_clip("abcdefghijk", 9), "abcdef...");
    assert_text(terminal_fit("a\033[2Jb", 80), "a\\x1b[2Jb");
    assert_int_equal(terminal_columns("\xe6\x97\xa5\xc3\xa9"), 3);
}

static void numbers_are_spelled_for_people(UNUSED void **state)
{
    assert_string_equal(format_count(INT64_MIN).text, "-9,223,372,036,854,775,808");
    assert_string_equal(format_count(-999).text, "-999");
    assert_string_equal(format_words(999999999).text, "1.00 billion");
    assert_string_equal(format_amount(12.34).text, "12.3");
    assert_string_equal(format_percent(0.0012).text, "0.12%");
    assert_string_equal(format_duration(1240000000).text, "1.24 s");
    assert_string_equal(format_bytes(3 << 19).text, "1.50 MB");
}

struct settings {
    bool quiet, sim;
    const char *output;
    int64_t time;
};

static int parse(struct settings *s, char *const *words, bool stop, size_t operands,
                 struct error *err)
{
    static const struct flag flags[] = {
        FLAG("quiet", NULL, "", flag_bool, struct settings, quiet, .letter = 'q'),
        FLAG("sim", "yes|no", "", flag_bool, struct settings, sim, .implied = "yes"),
        FLAG("output", "FILE", "", flag_text, struct settings, output, .letter = 'o'),
        FLAG("for", "TIME", "", flag_duration, struct settings, time),
        { 0 },
    };
    word_list found = { 0 };
    *s = (struct settings){ 0 };
    int rc = flags_parse((struct flag_group[]){ { NULL, flags, 0 }, { 0 } }, s, words, stop, &found,
                         err);
    assert_int_equal(found.count, operands);
    vector_free(&found);
    return rc;
}

#define WORDS(...) ((char *const[]){ __VA_ARGS__, NULL })

static void options_take_their_values_either_way(UNUSED void **state)
{
    struct settings s;
    assert_int_equal(
        parse(&s, WORDS("a", "--for=1h30m", "-ox", "--sim", "b", "--", "-q"), false, 3, NULL), 0);
    assert_true(s.time == 5400000000000 && s.sim && !s.quiet);
    assert_string_equal(s.output, "x");
    assert_int_equal(parse(&s, WORDS("--sim", "No", "-q", "program", "--its-own"), true, 2, NULL),
                     0);
    assert_true(!s.sim && s.quiet);
}

static void mistakes_name_their_cause(UNUSED void **state)
{
    static char *const cases[][2] = {
        { "--ouput=x", "unknown option '--ouput'; did you mean --output?" },
        { "--output", "--output needs a value" },
        { "--for=-1s", "--for: expected a time" },
        { "--for=1e9", "--for: expected a time" },
        { "--for=", "--for: expected a time" },
        { "--quiet=maybe", "--quiet: expected yes or no" },
        { "-qq", "unknown option '-qq'" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct settings s;
        struct error err;
        assert_int_equal(parse(&s, WORDS(cases[i][0]), false, 0, &err), -ERROR_USAGE);
        assert_memory_equal(err.message, cases[i][1], strlen(cases[i][1]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stable_names_lose_what_a_rebuild_changes),
        cmocka_unit_test(classes_are_found_through_templates_and_operators),
        cmocka_unit_test(any_name_can_be_taken_apart_and_fitted),
        cmocka_unit_test(long_names_lose_their_middles),
        cmocka_unit_test(numbers_are_spelled_for_people),
        cmocka_unit_test(options_take_their_values_either_way),
        cmocka_unit_test(mistakes_name_their_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
