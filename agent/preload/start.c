#include "agent/preload/start.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <unistd.h>

#include "agent/loader/selfstart.h"
#include "agent/preload/spawn.h"
#include "agent/preload/yama.h"
#include "common/linux/process.h"
#include "common/linux/tracing.h"
#include "schema/protocol/claim.h"

#define AGENT_PATIENCE_MS 2000

long preload_seccomp_filters(void)
{
    return process_file_number("/proc/self/status", "\nSeccomp_filters:", 10, -1);
}

static bool has_agent_already(void)
{
    struct process_stat p;
    for (pid_t pid = getpid(); pid && process_stat(pid, &p); pid = p.parent)
        if (claim_holder(pid))
            return true;
    return false;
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
        if (arena_fd < 0 ? yama_spawn_tracer() : spawn_orphan())
            spawn_become(program, argv, claim, ends[1]);
        close(ends[1]);
    }
    close(claim);
    return ends[0];
}

/* A filter may kill for the very call, so a child makes it. No thread has the id 0: the kernel
 * answers ESRCH unless a filter got to the call first. */
static bool filter_denies_ptrace(void)
{
    if (!process_file_number("/proc/self/status", "\nSeccomp:", 10, 0))
        return false;
    pid_t child = spawn_fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
        signal(SIGSYS, SIG_DFL);
        _exit(ptrace(PTRACE_SEIZE, 0, NULL, NULL) < 0 && errno == ESRCH ? 0 : 1);
    }
    return child > 0 && spawn_reap(child) != 0;
}

static bool is_ptrace_refused(void)
{
    enum yama_scope scope = tracing_yama_scope();
    return scope >= YAMA_NONE || (scope == YAMA_PRIVILEGED && geteuid() != 0) ||
           filter_denies_ptrace();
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
    if (!by_itself && (!options_start_at_once(o) || has_agent_already())) {
        /* An usher's agents would inherit the filter. */
        if (tracing_yama_scope() == YAMA_ANCESTORS && !filter_denies_ptrace())
            yama_admit_agents();
        return 0;
    }
    if (!spawn_find("livegrind-agent", s.program))
        return error_set(err, ENOENT, "livegrind-agent is not in ../bin from liblivegrind.so");
    if (!by_itself)
        return await_agent(spawn_agent(s.program, -1), AGENT_PATIENCE_MS, err);

    int rc = dismiss_old_agent() ? runtime_selfstart(announce_arena, &s) : -EBUSY;
    if (rc < 0)
        error_format(err, -rc, "ptrace is refused, and the runtime did not start: %s",
                     strerror(-rc));
    return await_agent(s.ready_fd, rc < 0 ? 0 : AGENT_PATIENCE_MS, err) ?: rc;
}
