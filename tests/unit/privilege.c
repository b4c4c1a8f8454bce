/* Paths and execs as another process sees them. For paths, the oracle is the kernel. */
#include "common/linux/privilege.h"

#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/buffer.h"
#include "common/linux/path.h"
#include "common/memory.h"
#include "tests/lib/unit.h"

static char folder[] = "/tmp/livegrind-test.XXXXXX";

static int make_folder(void **state UNUSED)
{
    return !mkdtemp(folder) || chdir(folder) || mkdir("a", 0700) || mkdir("a/b", 0700) ||
           symlink("a/b", "down") || symlink("../..", "a/b/up") || symlink(folder, "a/top") ||
           symlink("loop", "loop") || symlink("nothing", "broken") || symlink("/dev/fd", "a/fds");
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int kind UNUSED,
                        struct FTW *place UNUSED)
{
    return remove(path);
}

static int remove_folder(void **state UNUSED)
{
    return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void a_path_leads_where_the_kernel_takes_it(void **state UNUSED)
{
    static const char *const names[] = { "a",  "b", "down", "up",   "top",
                                         "..", ".", "",     "loop", "broken" };
    int root = open("/", O_PATH), found = 0;
    char own[PATH_MAX];
    for (uint64_t seed = 1, round = 0; round < 3000; round++) {
        struct buffer path = { 0 };
        buffer_printf(&path, "%s", round % 2 ? folder : ".");
        for (uint64_t n = random_below(&seed, 6); n > 0; n--)
            buffer_printf(&path, "/%s", names[random_below(&seed, COUNT_OF(names))]);
        struct stat expected, got;
        int fd = path_follow(root, AT_FDCWD, path.data, own);
        if (stat(path.data, &expected) < 0) {
            assert_int_equal(fd, -errno);
        } else {
            assert_int_equal(fstat(fd, &got), 0);
            assert_true(got.st_ino == expected.st_ino && got.st_dev == expected.st_dev);
            found += close(fd) == 0;
        }
        buffer_free(&path);
    }
    assert_in_range(found, 500, 2500);
    assert_int_equal(path_follow(root, AT_FDCWD, "down/../fds//63/x", own), PATH_IS_OWN);
    assert_string_equal(own, "fd/63/x");
    close(root);
}

static void an_exec_is_seen_through_the_descriptors_of_its_own_process(void **state UNUSED)
{
    struct statvfs mount;
    int file = open("a/b/program", O_CREAT | O_WRONLY, 0700), directory = open("a", O_PATH);
    if (fchown(file, getuid() + 1, -1) < 0 || fchmod(file, 04755) < 0 ||
        fstatvfs(file, &mount) < 0 || mount.f_flag & ST_NOSUID)
        skip();
    pid_t child = fork();
    if (child == 0)
        _exit(pause());
    close(file);
    close(directory);
    char *by_number = xasprintf("/dev/fd/%d", file);
    const struct exec_preview gaining[] = {
        privilege_preview_exec(child, AT_FDCWD, "down/program", 0),
        privilege_preview_exec(child, directory, "b/program", 0),
        privilege_preview_exec(child, file, "", AT_EMPTY_PATH),
        privilege_preview_exec(child, AT_FDCWD, by_number, 0),
    };
    struct exec_preview missing = privilege_preview_exec(child, AT_FDCWD, "b/program", 0);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    free(by_number);
    for (size_t i = 0; i < COUNT_OF(gaining); i++)
        assert_string_equal(gaining[i].privilege ?: "nothing", "is setuid");
    assert_null(missing.privilege);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_path_leads_where_the_kernel_takes_it),
        cmocka_unit_test(an_exec_is_seen_through_the_descriptors_of_its_own_process),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
