/* The folder of results that can be computed again. */
#include "tests/lib/unit.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/cache.h"
#include "common/file.h"
#include "common/memory.h"

enum { LIMIT_BYTES = 1 << 20 };

static char folder[64];
static struct cache *cache;
static glob_t files;

/* Lists the folder in `files`, and returns their total size. */
static size_t list_files(void)
{
    char *pattern = xasprintf("%s/*", folder);
    globfree(&files);
    glob(pattern, 0, NULL, &files);
    free(pattern);
    size_t total = 0;
    struct stat status;
    for (size_t i = 0; i < files.gl_pathc; i++)
        total += stat(files.gl_pathv[i], &status) == 0 ? status.st_size : 0;
    return total;
}

static int set_up(UNUSED void **state)
{
    snprintf(folder, sizeof folder, "/tmp/livegrind-cache.XXXXXX");
    cache = cache_open(mkdtemp(folder), LIMIT_BYTES);
    return !cache;
}

static int tear_down(UNUSED void **state)
{
    list_files();
    for (size_t i = 0; i < files.gl_pathc; i++)
        unlink(files.gl_pathv[i]);
    cache_close(cache);
    return rmdir(folder);
}

/* The value of a number is that many bytes, which follow from it. */
static struct buffer value_of(uint64_t number)
{
    struct buffer value = { 0 };
    buffer_reserve(&value, number);
    for (uint64_t seed = number; value.size < number;)
        buffer_append(&value, &(char){ (char)random_next(&seed) }, 1);
    return value;
}

static void put(uint64_t number)
{
    struct buffer key = { (char *)&number, sizeof number, 0 }, value = value_of(number);
    size_t half = number / 16 * 8;
    struct buffer pieces[] = { { value.data, half, 0 }, { value.data + half, number - half, 0 } };
    cache_put(cache, &key, pieces, COUNT_OF(pieces));
    buffer_free(&value);
}

enum finding { MISSING, RIGHT, WRONG };

static enum finding get(uint64_t number)
{
    struct buffer key = { (char *)&number, sizeof number, 0 }, found = { 0 };
    if (!cache_get(cache, &key, &found))
        return MISSING;
    struct buffer value = value_of(number);
    bool right = found.size == number && memcmp(found.data, value.data, number) == 0;
    buffer_free(&found);
    buffer_free(&value);
    return right ? RIGHT : WRONG;
}

static void a_damaged_entry_is_missing_until_it_is_put_again(UNUSED void **state)
{
    for (uint64_t round = 0, seed = 1; round < 300; round++) {
        put(101);
        assert_int_equal(get(101), RIGHT);
        size_t size = list_files();
        struct buffer bytes = { 0 };
        assert_int_equal(file_read(files.gl_pathv[0], size, &bytes, NULL), 0);
        if (round % 3 == 0)
            bytes.size = random_below(&seed, size);
        else if (round == 1)
            buffer_append(&bytes, "", 1);
        else
            bytes.data[random_below(&seed, size)] ^= (char)(1 + random_below(&seed, 255));
        assert_int_equal(file_write(files.gl_pathv[0], O_TRUNC, 0, &bytes, NULL), 0);
        assert_int_equal(get(101), MISSING);
        assert_int_equal(access(files.gl_pathv[0], F_OK), -1);
        buffer_free(&bytes);
    }
}

static void an_entry_answers_only_for_its_own_key(UNUSED void **state)
{
    put(100);
    put(101);
    list_files();
    assert_int_equal(rename(files.gl_pathv[0], files.gl_pathv[1]), 0);
    assert_int_equal(get(100), MISSING);
    assert_int_equal(get(101), MISSING);
}

static void the_entries_used_longest_ago_make_room(UNUSED void **state)
{
    char *other = xasprintf("%s/notes.txt", folder);
    assert_int_equal(file_write(other, O_TRUNC, 0600, &(struct buffer){ 0 }, NULL), 0);
    for (uint64_t number = 50000; number < 50060; number++) {
        put(number);
        assert_in_range(list_files(), number, LIMIT_BYTES);
        struct stat status;
        for (size_t i = 0; i < files.gl_pathc && stat(files.gl_pathv[i], &status) == 0; i++) {
            status.st_mtim.tv_sec -= 86400; /* a day passes */
            utimensat(AT_FDCWD, files.gl_pathv[i],
                      (struct timespec[]){ status.st_mtim, status.st_mtim }, 0);
        }
        assert_int_equal(get(50000), RIGHT);
    }
    assert_int_equal(get(50001), MISSING);
    assert_int_equal(get(50050), RIGHT);
    assert_int_equal(access(other, F_OK), 0);
    put(LIMIT_BYTES / 2);
    assert_int_equal(get(LIMIT_BYTES / 2), MISSING);
    free(other);
}

static void processes_that_share_it_see_whole_entries(UNUSED void **state)
{
    enum { PROCESSES = 4 };
    for (uint64_t seed = 0; seed < PROCESSES; seed++) {
        if (fork())
            continue;
        int findings[3] = { 0 };
        for (int round = 0; round < 100; round++) {
            put(30000 + random_below(&seed, 40));
            findings[get(30000 + random_below(&seed, 40))]++;
        }
        _exit(findings[WRONG] || !findings[RIGHT]);
    }
    for (int i = 0, status; i < PROCESSES; i++) {
        wait(&status);
        assert_int_equal(status, 0);
    }
}

static void a_write_that_fails_leaves_nothing(UNUSED void **state)
{
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 1000, before.rlim_max });
    put(5000);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_int_equal(list_files(), 0);
    assert_int_equal(get(5000), MISSING);
}

static void what_another_user_could_write_is_not_used(UNUSED void **state)
{
    put(100);
    list_files();
    chmod(files.gl_pathv[0], 0622);
    assert_int_equal(get(100), MISSING);
    chmod(folder, 0770);
    assert_null(cache_open(folder, LIMIT_BYTES));
    chmod(folder, 0700);
    put(100);
    if (chown(files.gl_pathv[0], geteuid() + 1, -1) == 0)
        assert_int_equal(get(100), MISSING);
    if (chown(folder, geteuid() + 1, -1) == 0)
        assert_null(cache_open(folder, LIMIT_BYTES));
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(a_damaged_entry_is_missing_until_it_is_put_again),
        TEST(an_entry_answers_only_for_its_own_key),
        TEST(the_entries_used_longest_ago_make_room),
        TEST(processes_that_share_it_see_whole_entries),
        TEST(a_write_that_fails_leaves_nothing),
        TEST(what_another_user_could_write_is_not_used),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
