/* debug_files.c - the work is done by `livegrind-symbols add`, between two files in memory. */
#include "ctl/view/debug_files.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/file.h"
#include "schema/formats/formats.h"
#include "schema/protocol/paths.h"

static int check_folders(const word_list *folders, struct error *err)
{
    for (size_t i = 0; i < folders->count; i++) {
        int fd = open(folders->items[i], O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0)
            return error_set(err, errno, "--debug-dir %s: %m; name the folder of the debug files",
                             folders->items[i]);
        close(fd);
    }
    return 0;
}

static int run_filter(const word_list *folders, int input, int output, struct error *err)
{
    char program[PATH_MAX];
    int rc = paths_sibling("livegrind-symbols", program, err);
    if (rc < 0)
        return rc;
    char **argv = xcalloc(folders->count + 3, sizeof *argv);
    argv[0] = program;
    argv[1] = "add";
    memcpy(argv + 2, folders->items, folders->count * sizeof *argv);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    pid_t pid;
    int failure = posix_spawn(&pid, program, &files, NULL, argv, environ), status = 0;
    posix_spawn_file_actions_destroy(&files);
    free(argv);
    if (failure)
        return error_set(err, failure, "cannot start %s: %s", program, strerror(failure));
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return status ? error_set(err, EIO, "%s failed; try without --debug-dir", program) : 0;
}

int debug_files_apply(struct profile **p, const word_list *folders, struct error *err)
{
    int rc = check_folders(folders, err);
    if (rc < 0 || !folders->count)
        return rc;
    int input = memfd_create("profile", MFD_CLOEXEC), output = memfd_create("named", MFD_CLOEXEC);
    struct buffer bytes = { 0 };
    struct profile *named = NULL;
    profile_encode(*p, &bytes);
    if (output < 0 || pwrite(input, bytes.data, bytes.size, 0) != (ssize_t)bytes.size)
        rc = error_set(err, ENOMEM, "cannot hand the profile to livegrind-symbols: %m");
    if (rc == 0)
        rc = run_filter(folders, input, output, err);
    bytes.size = 0;
    lseek(output, 0, SEEK_SET);
    if (rc == 0)
        rc = file_read_fd(output, "the named profile", PROFILE_MAX_BYTES, &bytes, err);
    if (rc == 0)
        rc = profile_decode(bytes.data, bytes.size, &named, err);
    if (rc == 0) {
        profile_free(*p);
        *p = named;
    }
    buffer_free(&bytes);
    close(input);
    close(output);
    return rc;
}
