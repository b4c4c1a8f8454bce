/* Tests of common/error.h. */
#include "common/error.h"
#include "tests/lib/unit.h"

#include <errno.h>

static void prefix_keeps_cause_and_code(void **state UNUSED)
{
    struct error err;
    assert_int_equal(error_set(&err, ENOENT, "no process %d", 7), -ENOENT);
    assert_int_equal(error_prefix(&err, "cannot attach"), -ENOENT);
    assert_string_equal(err.message, "cannot attach: no process 7");
}

static void long_message_is_cut(void **state UNUSED)
{
    struct error err;
    error_format(&err, EINVAL, "%5000s", "");
    error_prefix(&err, "context");
    assert_int_equal(strlen(err.message), sizeof err.message - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(prefix_keeps_cause_and_code),
        cmocka_unit_test(long_message_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
