/* The text of keys: numbers, the limit on length, and folding. */
#include "agent/model/keys.h"

#include "common/memory.h"
#include "tests/lib/unit.h"

static void assert_key(const struct key_text *key, const char *expected)
{
    char *text = xasprintf("%.*s", (int)key->length, key->bytes);
    assert_string_equal(text, expected);
    free(text);
}

static void like_queries_fold_alike(UNUSED void **state)
{
    static const char *const cases[][2] = {
        { "SELECT a1 FROM t_2 WHERE id = 17;", "SELECT a1 FROM t_2 WHERE id = ?;" },
        { "\n update t\r\n\tset b = b + -4921, c=c-1 ", "update t set b = b + ?, c=c-?" },
        { "insert into t values (1.5e-3, 0x1F,'it''s', $1)", "insert into t values (?, ?,?, $1)" },
        { "select 'C:\\', E'a\\'b', 2", "select ?, ?, ?" },
        { "SELECT \"a 1\" FROM \"t\" WHERE x = \"u\".\"y\" OR x = \"bob\"",
          "SELECT \"a 1\" FROM \"t\" WHERE x = \"u\".\"y\" OR x = ?" },
        { "SET user:1234 \"a\\\"b\"", "SET user:? ?" },
        { "/v2/users/42/photos/7.jpg", "/v2/users/?/photos/?.jpg" },
        { "say 'never closed", "say ?" },
        { " ", "" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct key_text key = { 0 };
        key_add_folded(&key, cases[i][0], strlen(cases[i][0]));
        assert_key(&key, cases[i][1]);
    }
}

static void numbers_are_decimal(UNUSED void **state)
{
    struct key_text key = { 0 };
    key_add_number(&key, 0, true);
    key_add_number(&key, UINT64_C(1) << 63, true);
    key_add_text(&key, "\0", 1);
    key_add_number(&key, UINT64_MAX, false);
    assert_key(&key, "0-9223372036854775808 18446744073709551615");
}

static void only_a_longer_key_is_cut(UNUSED void **state)
{
    char text[KEY_MAX_BYTES + 1];
    memset(text, 'x', sizeof text);
    for (size_t extra = 0; extra < 2; extra++) {
        struct key_text key = { 0 };
        key_add_text(&key, text, KEY_MAX_BYTES + extra);
        assert_int_equal(key.length, KEY_MAX_BYTES);
        assert_memory_equal(key.bytes + KEY_MAX_BYTES - 4, extra ? "x..." : "xxxx", 4);
    }
}

/* The sanitizer watches the end of the text. */
static void any_text_folds_within_its_bounds(UNUSED void **state)
{
    static const char alphabet[] = "'\"\\ eE-+.=09a$\n\xff";
    for (uint64_t round = 0, seed = 1; round < 20000; round++) {
        size_t length = 1 + random_below(&seed, 24);
        char *text = xcalloc(length, 1);
        for (size_t i = 0; i < length; i++)
            text[i] = alphabet[random_below(&seed, sizeof alphabet)];
        if (round % 2 && length > 5)
            memcpy(text, (char[]){ 'w', 'i', 't', 'h', ' ' }, 5);
        struct key_text key = { 0 };
        key_add_folded(&key, text, length);
        assert_true(key.length <= length);
        assert_null(memchr(key.bytes, 0, key.length));
        free(text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(like_queries_fold_alike),
        cmocka_unit_test(numbers_are_decimal),
        cmocka_unit_test(only_a_longer_key_is_cut),
        cmocka_unit_test(any_text_folds_within_its_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
