#include "common/filter.h"

#include <errno.h>
#include <spawn.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/file.h"

static int run_between(char *const argv[], int in, int out, struct error *err)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, in, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
    pid_t pid;
    int code = posix_spawnp(&pid, argv[0], &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (code)
        return error_set(err, code, "cannot run %s: %s", argv[0], strerror(code));

    int status;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0 || status != 0)
        return error_set(err, EIO, "%s failed", argv[0]);
    return 0;
}

/* Files in memory, unlike pipes, never fill up, so neither side waits for the other. */
int filter_run(char *const argv[], const struct buffer *input, struct buffer *output,
               struct error *err)
{
    int in = memfd_create("input", MFD_CLOEXEC);
    int out = memfd_create("output", MFD_CLOEXEC);
    int rc;
    if (in < 0 || out < 0 || pwrite(in, input->data, input->size, 0) != (ssize_t)input->size)
        rc = error_set(err, errno, "cannot prepare the input of %s: %m", argv[0]);
    else
        rc = run_between(argv, in, out, err);
    if (rc == 0) {
        lseek(out, 0, SEEK_SET);
        rc = file_read_fd(out, argv[0], SIZE_MAX / 2, output, err);
    }
    if (in >= 0)
        close(in);
    if (out >= 0)
        close(out);
    return rc;
}
