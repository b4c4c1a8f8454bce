/* What becomes of a program's ending and of a profile's gaps, in files and in sums. */
#include <signal.h>
#include <sys/wait.h>

#include "schema/formats/formats.h"
#include "tests/lib/random_profile.h"

static struct profile *ended(int wait_status)
{
    struct profile *p = random_run(1).p;
    profile_set_ending(p, ending_of_status(wait_status));
    return p;
}

static void only_a_crash_makes_a_profile_incomplete(void **state UNUSED)
{
    static const struct {
        int status;
        bool crash;
        const char *words;
    } cases[] = {
        { W_EXITCODE(0, 0), false, "exited with status 0" },
        { W_EXITCODE(139, 0), false, "exited with status 139" },
        { SIGTERM, false, "died of SIGTERM" },
        { 40, false, "died of signal 40" },
        { SIGSEGV | WCOREFLAG, true, "died of SIGSEGV" },
        { SIGKILL, true, "died of SIGKILL" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct profile *p = ended(cases[i].status);
        assert_string_equal(ending_words(p->meta.ending).text, cases[i].words);
        assert_int_equal((p->meta.flags & PROFILE_INCOMPLETE) != 0, cases[i].crash);
        profile_free(p);
    }
}

static void a_sum_is_as_doubtful_as_its_worst_part(void **state UNUSED)
{
    struct profile *sum = profile_new(), *running = random_run(1).p;
    struct profile *good = ended(0), *crashed = ended(SIGABRT);
    running->meta.flags = good->meta.flags = PROFILE_REPEATABLE;
    profile_add(sum, running, NULL);
    profile_add(sum, good, NULL);
    profile_add(sum, running, NULL);
    assert_int_equal(sum->meta.flags, PROFILE_REPEATABLE);
    assert_int_equal(sum->meta.ending.kind, ENDING_EXIT);
    profile_add(sum, crashed, NULL);
    profile_add(sum, good, NULL);
    assert_int_equal(sum->meta.flags, PROFILE_INCOMPLETE);
    assert_int_equal(sum->meta.ending.kind, ENDING_VARIOUS);
    assert_string_equal(sum->meta.gaps.items[0], "the program died of SIGABRT");
    struct profile *all[] = { sum, running, good, crashed };
    for (size_t i = 0; i < COUNT_OF(all); i++)
        profile_free(all[i]);
}

/* The release that wrote version 1 made this file of a program that calls mlockall(). */
static void a_stored_profile_that_went_native_is_incomplete(void **state UNUSED)
{
    struct profile *p;
    assert_int_equal(profile_load("tests/fixtures/v1-went-native.livegrind", &p, NULL), 0);
    assert_true(p->meta.flags & PROFILE_INCOMPLETE);
    assert_non_null(strstr(p->meta.gaps.items[0], "went native"));
    assert_int_equal(p->meta.remarks.count, 0);
    profile_free(p);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_crash_makes_a_profile_incomplete),
        cmocka_unit_test(a_sum_is_as_doubtful_as_its_worst_part),
        cmocka_unit_test(a_stored_profile_that_went_native_is_incomplete),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
