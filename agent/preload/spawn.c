#include "agent/preload/spawn.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "schema/protocol/agent.h"

pid_t spawn_fork(void)
{
    return (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);
}

int spawn_reap(pid_t child)
{
    int status = -1;
    if (child > 0)
        TEMP_FAILURE_RETRY(waitpid(child, &status, __WCLONE));
    return status;
}

bool spawn_orphan(void)
{
    pid_t go_between = spawn_fork();
    if (go_between == 0 && spawn_fork() != 0)
        _exit(0);
    spawn_reap(go_between);
    return go_between == 0;
}

bool spawn_find(const char *name, char path[PATH_MAX])
{
    Dl_info self;
    char library[PATH_MAX];
    return dladdr((void *)spawn_find, &self) && realpath(self.dli_fname, library) &&
           snprintf(path, PATH_MAX, "%s/../bin/%s", dirname(library), name) < PATH_MAX &&
           access(path, X_OK) == 0;
}

void spawn_become(const char *path, char *const argv[], int first, int second)
{
    first = fcntl(first, F_DUPFD, AGENT_FD_LIMIT);
    second = fcntl(second, F_DUPFD, AGENT_FD_LIMIT);
    int null = open("/dev/null", O_RDWR);
    for (int fd = 0; fd < AGENT_FD_LIMIT; fd++)
        dup2(null, fd);
    dup2(first, STDERR_FILENO + 1);
    dup2(second, STDERR_FILENO + 2);
    closefrom(AGENT_FD_LIMIT);

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGCHLD, SIG_DFL);
    setsid();
    unsetenv("LD_PRELOAD");
    execv(path, argv);
    _exit(EXIT_FAILURE);
}
