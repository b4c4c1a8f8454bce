/* measure FILE COMMAND... runs COMMAND and writes to FILE: CPU seconds, wall seconds, and the
 * peak resident kilobytes of the largest process. The CPU time is that of every descendant, so it
 * waits for those that detach themselves too. The wall time ends when COMMAND does.
 * Fails if COMMAND does, or if a signal killed one of the detached processes. */
#include "tests/targets/check.h"

#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

static double seconds(struct timeval t)
{
    return (double)t.tv_sec + (double)t.tv_usec * 1e-6;
}

int main(int argc, char **argv)
{
    CHECK(argc > 2 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    pid_t command;
    int status = 1;
    double start = now();
    CHECK_EQ(posix_spawnp(&command, argv[2], NULL, NULL, argv + 2, environ), 0);
    CHECK_EQ(waitpid(command, &status, 0), command);
    double wall = now() - start;
    for (int orphan; wait(&orphan) > 0;) {
        if (WIFSIGNALED(orphan)) {
            fprintf(stderr, "a detached process died: %s\n", strsignal(WTERMSIG(orphan)));
            status = 1;
        }
    }

    struct rusage usage;
    FILE *out = fopen(argv[1], "w");
    CHECK(out && getrusage(RUSAGE_CHILDREN, &usage) == 0);
    fprintf(out, "%.6f %.6f %ld\n", seconds(usage.ru_utime) + seconds(usage.ru_stime), wall,
            usage.ru_maxrss);
    CHECK(fclose(out) == 0);
    return status != 0;
}
