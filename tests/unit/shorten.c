/* Tests of ctl/view/shorten.h. */
#include "ctl/view/shorten.h"
#include "common/buffer.h"
#include "common/memory.h"
#include "ctl/terminal.h"
#include "tests/lib/unit.h"

#include <string.h>

static void append_any(struct buffer *text, uint64_t *seed, const char *const *pieces, size_t count)
{
    for (size_t i = random_below(seed, 12); i--;)
        buffer_printf(text, "%s", pieces[random_below(seed, count)]);
}

static void any_text_fits(void **state UNUSED)
{
    static const char *const pieces[] = { "::", "<", ">",    "(",    ")",       " ",        ".",
                                          "/",  "{", "name", "\033", "\xff",    "operator", "->",
                                          "* ", "}", "é",    "'2",   ".isra.0", ":" };
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        struct buffer name = { 0 };
        buffer_printf(&name, "%s", round % 2 ? "f" : "  > ");
        append_any(&name, &seed, pieces, COUNT_OF(pieces));
        int columns = 3 + (int)random_below(&seed, 30);
        char *fitted = shorten_name(name.data, columns);
        if (terminal_columns(fitted) > columns || strchr(fitted, '\033'))
            fail_msg("'%s' in %d columns is '%s'", name.data, columns, fitted);
        assert_true(shorten_least_columns(name.data) >= 0);
        free(fitted);
        buffer_free(&name);
    }
}

static void the_own_name_stays(void **state UNUSED)
{
    static const char *const scopes[] = { "space::", "Table<int, a::b<char> >::",
                                          "(anonymous namespace)::" };
    static const char *const ends[] = { "", "()", "(int const&, a::b<long>) const",
                                        "(long, long) [clone .cold]" };
    uint64_t seed = 2;
    for (int round = 0; round < 5000; round++) {
        struct buffer name = { 0 };
        append_any(&name, &seed, scopes, COUNT_OF(scopes));
        buffer_printf(&name, "its_very_own_name%s", ends[random_below(&seed, COUNT_OF(ends))]);
        int columns = shorten_least_columns(name.data) + (int)random_below(&seed, 20);
        char *fitted = shorten_name(name.data, columns);
        if (columns > 42 || !strstr(fitted, "its_very_own_name"))
            fail_msg("'%s' in %d columns is '%s'", name.data, columns, fitted);
        free(fitted);
        buffer_free(&name);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_text_fits),
        cmocka_unit_test(the_own_name_stays),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
