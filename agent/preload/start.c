/* start.c - a preloaded process that starts its own agent.
 *
 * The agent is started through a child that has no exit signal and runs none of the program's fork
 * handlers, so the program can notice neither. */
#include "agent/preload/start.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/runtime/loader/selfstart.h"
#include "common/linux/process.h"
#include "schema/protocol/agent.h"
#include "schema/protocol/claim.h"

#define AGENT_PATIENCE_MS 2000

/* The number that follows `label` in a small file, or -1. */
static long read_number(const char *path, const char *label)
{
    char text[4096];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    ssize_t size = read(fd, text, sizeof text - 1);
    close(fd);
    text[size > 0 ? size : 0] = '\0';
    const char *found = strstr(text, label);
    return found ? strtol(found + strlen(label), NULL, 10) : -1;
}

long preload_seccomp_filters(void)
{
    return read_number("/proc/self/status", "\nSeccomp_filters:");
}

static bool has_agent_already(void)
{
    struct process_stat p;
    for (pid_t pid = getpid(); pid && process_stat(pid, &p); pid = p.parent)
        if (claim_holder(pid))
            return true;
    return false;
}

/* It lies at ../bin from this library, in a build tree and under any prefix. */
static bool find_agent(char path[PATH_MAX])
{
    Dl_info self;
    char library[PATH_MAX];
    return dladdr((void *)find_agent, &self) && realpath(self.dli_fname, library) &&
           snprintf(path, PATH_MAX, "%s/../bin/livegrind-agent", dirname(library)) < PATH_MAX &&
           access(path, X_OK) == 0;
}

static pid_t fork_unnoticed(void)
{
    return (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);
}

static int reap(pid_t child)
{
    int status = -1;
    if (child > 0)
        TEMP_FAILURE_RETRY(waitpid(child, &status, __WCLONE));
    return status;
}

struct handover {
    int claim, ready;
};

static void become_agent(const char *program, char *const argv[], struct handover fds)
{
    fds.claim = fcntl(fds.claim, F_DUPFD, AGENT_FD_LIMIT);
    fds.ready = fcntl(fds.ready, F_DUPFD, AGENT_FD_LIMIT);
    int null = open("/dev/null", O_RDWR);
    for (int fd = 0; fd < AGENT_FD_LIMIT; fd++)
        dup2(null, fd);
    dup2(fds.claim, AGENT_CLAIM_FD);
    dup2(fds.ready, AGENT_GO_FD);
    closefrom(AGENT_FD_LIMIT);

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGCHLD, SIG_DFL);
    setsid();
    unsetenv("LD_PRELOAD");
    execv(program, argv);
}

/* The claim is taken here and handed over, so that a child which the program starts at once finds
 * it. Returns a descriptor that the agent closes once it has taken hold, or -1. */
static int spawn_agent(const char *program, int arena_fd)
{
    char pid[16], arena[16];
    snprintf(pid, sizeof pid, "%d", getpid());
    snprintf(arena, sizeof arena, "%d", arena_fd);
    char *argv[] = { "livegrind-agent", "--preloaded", pid, arena_fd >= 0 ? arena : NULL, NULL };

    int ends[2] = { -1, -1 }, claim = claim_take(getpid());
    if (claim < 0)
        return -1;
    if (pipe2(ends, O_CLOEXEC) == 0) {
        pid_t go_between = fork_unnoticed();
        if (go_between == 0) {
            if (fork_unnoticed() == 0)
                become_agent(program, argv, (struct handover){ claim, ends[1] });
            _exit(0);
        }
        reap(go_between);
        close(ends[1]);
    }
    close(claim);
    return ends[0];
}

/* A filter may kill for the very call, so a child makes it. No thread has the id 0: the kernel
 * answers ESRCH unless a filter got to the call first. */
static bool filter_denies_ptrace(void)
{
    if (read_number("/proc/self/status", "\nSeccomp:") <= 0)
        return false;
    pid_t child = fork_unnoticed();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
        signal(SIGSYS, SIG_DFL);
        _exit(ptrace(PTRACE_SEIZE, 0, NULL, NULL) < 0 && errno == ESRCH ? 0 : 1);
    }
    return child > 0 && reap(child) != 0;
}

static bool is_ptrace_refused(void)
{
    long scope = read_number("/proc/sys/kernel/yama/ptrace_scope", "");
    return scope > 2 || (scope == 2 && geteuid() != 0) || filter_denies_ptrace();
}

/* Without ptrace an agent cannot follow an exec. One that served this process's previous program
 * has nothing left to do but dump, and make way. */
static bool dismiss_old_agent(void)
{
    pid_t agent = claim_holder(getpid());
    if (agent > 1 && agent != getpid())
        kill(agent, SIGTERM);
    for (int waited_ms = 0; waited_ms < AGENT_PATIENCE_MS; waited_ms++) {
        if (!claim_holder(getpid()))
            return true;
        poll(NULL, 0, 1);
    }
    return false;
}

struct starting {
    char program[PATH_MAX];
    int ready_fd; /* from spawn_agent() */
};

static void announce_arena(int arena_fd, void *context)
{
    struct starting *s = context;
    s->ready_fd = spawn_agent(s->program, arena_fd);
}

/* Returns 0, or what the agent said of its failure. */
static int await_agent(int ready_fd, int timeout_ms, struct error *err)
{
    char complaint[sizeof err->message];
    struct pollfd ready = { .fd = ready_fd, .events = POLLIN };
    if (ready_fd < 0)
        return 0;
    ssize_t size =
        poll(&ready, 1, timeout_ms) > 0 ? read(ready_fd, complaint, sizeof complaint) : 0;
    close(ready_fd);
    return size > 0 ? error_set(err, EIO, "%.*s", (int)size, complaint) : 0;
}

int preload_start(const struct options *o, struct error *err)
{
    struct starting s = { .ready_fd = -1 };
    bool translates = o->engine == ENGINE_TRANSLATE && !(o->sample_budget > 0);
    bool by_itself = translates && o->standby && is_ptrace_refused();
    if (!by_itself && (!options_start_at_once(o) || has_agent_already()))
        return 0;
    if (!find_agent(s.program))
        return error_set(err, ENOENT, "livegrind-agent is not in ../bin from liblivegrind.so");
    if (!by_itself)
        return await_agent(spawn_agent(s.program, -1), AGENT_PATIENCE_MS, err);

    int rc = dismiss_old_agent() ? runtime_selfstart(announce_arena, &s) : -EBUSY;
    if (rc < 0)
        error_format(err, -rc, "ptrace is refused, and the runtime did not start: %s",
                     strerror(-rc));
    return await_agent(s.ready_fd, rc < 0 ? 0 : AGENT_PATIENCE_MS, err) ?: rc;
}
