/* tasks.c - the processes and threads that the step engine knows, and taking hold of them. */
#include "agent/tracer/step/stepper.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include "agent/tracer/seize.h"
#include "common/clock.h"
#include "common/linux/proc.h"

#define TRACE_OPTIONS                                                                         \
    (PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | \
     PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT)

void stepper_refresh_process(struct stepped_process *process)
{
    if (process->memory_fd >= 0)
        close(process->memory_fd);
    process->memory_fd = instruction_open_memory(proc_live_thread(process->pid));
    free(process->command);
    process->command = proc_command(process->pid);
    space_clear(&process->space);
    stack_pool_clear(&process->pool);
}

bool stepper_process_has_ended(const struct stepped_process *process)
{
    struct pollfd ended = { .fd = process->pidfd, .events = POLLIN };
    return !process->thread_count &&
           (process->exiting || process->pidfd < 0 || poll(&ended, 1, 0) > 0);
}

struct stepped_process *stepper_add_process(struct stepper *s, pid_t pid)
{
    for (size_t i = 0; i < s->processes.count; i++)
        if (s->processes.items[i]->pid == pid && !stepper_process_has_ended(s->processes.items[i]))
            return s->processes.items[i];
    struct stepped_process *process = xcalloc(1, sizeof(*process));
    *process = (struct stepped_process){
        .pid = pid,
        .pidfd = pidfd_open(pid, 0),
        .memory_fd = -1,
    };
    space_init(&process->space, s->symbols, &s->options);
    vector_push(&s->processes, process);
    return process;
}

static void free_process(struct stepped_process *process)
{
    if (process->pidfd >= 0)
        close(process->pidfd);
    if (process->memory_fd >= 0)
        close(process->memory_fd);
    space_clear(&process->space);
    stack_pool_clear(&process->pool);
    free(process->command);
    free(process->gap);
    free(process);
}

void stepper_prune_processes(struct stepper *s, bool all)
{
    size_t kept = 0;
    for (size_t i = 0; i < s->processes.count; i++) {
        struct stepped_process *process = s->processes.items[i];
        if (all || stepper_process_has_ended(process))
            free_process(process);
        else
            s->processes.items[kept++] = process;
    }
    s->processes.count = kept;
}

static void close_books(struct stepped_thread *t)
{
    if (t->simulator)
        simulator_flush(t->simulator, &t->graph);
    graph_free(&t->graph);
    simulator_free(t->simulator);
}

void stepper_reset_thread(struct stepper *s, struct stepped_thread *t)
{
    struct stepped_process *process = t->process;
    close_books(t);
    graph_init(&t->graph, (struct graph_home){ &s->options, &s->tally, process->pid,
                                               s->options.separate_threads ? t->tid : 0,
                                               &process->command, &process->pool });
    t->simulator = simulator_new(&s->options);
}

void stepper_reset_threads(struct stepper *s)
{
    for (size_t i = 0; i < s->processes.count; i++)
        stack_pool_clear(&s->processes.items[i]->pool);
    for (size_t i = 0; i < s->threads.count; i++)
        stepper_reset_thread(s, s->threads.items[i]);
}

struct stepped_thread *stepper_add_thread(struct stepper *s, struct stepped_process *p, pid_t tid)
{
    if (p->thread_count++ == 0)
        stepper_refresh_process(p);
    struct stepped_thread *t = xcalloc(1, sizeof(*t));
    t->tid = t->trap.tid = tid;
    t->process = p;
    t->system_call = -1;
    stepper_reset_thread(s, t);
    vector_push(&s->threads, t);
    s->changed = true;
    return t;
}

struct stepped_thread *stepper_find_thread(const struct stepper *s, pid_t tid)
{
    for (size_t i = 0; i < s->threads.count; i++)
        if (s->threads.items[i]->tid == tid)
            return s->threads.items[i];
    return NULL;
}

void stepper_remove_thread(struct stepper *s, struct stepped_thread *t)
{
    for (size_t i = 0; i < s->threads.count; i++)
        if (s->threads.items[i] == t)
            s->threads.items[i] = s->threads.items[--s->threads.count];
    t->process->thread_count--;
    close_books(t);
    transfer_free(t->transfer);
    free(t);
    s->changed = true;
}

bool stepper_only_lingers(const struct stepper *s)
{
    for (size_t i = 0; i < s->threads.count; i++)
        if (!s->threads.items[i]->transfer)
            return false;
    return s->threads.count > 0;
}

void stepper_leave(struct stepper *s, struct stepped_process *process, const char *reason)
{
    for (size_t i = 0; i < s->processes.count; i++) {
        struct stepped_process *each = s->processes.items[i];
        if (process && each != process)
            continue;
        each->leaving = true;
        free(each->gap);
        each->gap = NULL;
    }
    s->must_leave = true;
    if (!process || !reason)
        return;
    snprintf(s->reason, sizeof(s->reason), "process %d went native: %s", process->pid, reason);
    tally_gap(&s->tally, "%s", s->reason);
    process->gap = xstrdup(s->reason);
}

/* When another thread execs, it takes over the leader's id, and an attempt that began on the old
 * leader is refused. */
static int seize(pid_t tid)
{
    enum { TRIES = 3 };
    int rc = -EPERM;
    for (int try = 0; try < TRIES && rc == -EPERM; try++)
        rc = seize_thread(tid, TRACE_OPTIONS);
    return rc;
}

/* One that finished an exec as it was seized is all that is left of its process, and reports no
 * event for that. */
static void add_survivor(struct stepper *s, struct stepped_process *process)
{
    for (size_t i = s->threads.count; i-- > 0;)
        if (s->threads.items[i]->process == process)
            stepper_remove_thread(s, s->threads.items[i]);
    ptrace(PTRACE_INTERRUPT, process->pid, NULL, NULL);
    stepper_add_thread(s, process, process->pid)->interrupted = true;
}

static bool is_traced(pid_t tid)
{
    return proc_status_number(tid, "TracerPid", 10, 0) == gettid();
}

/* The exec of a thread that was not yet seized takes the leader's id, and nothing reports that. */
static bool is_held(struct stepper *s, pid_t tid)
{
    struct stepped_thread *t = stepper_find_thread(s, tid);
    if (!t || tid != t->process->pid || is_traced(tid))
        return t != NULL;
    stepper_remove_thread(s, t);
    return false;
}

/* Returns how many threads it has seized or just missed. One that a seized thread has just created
 * is traced already, and is added when that is reported. */
static int seize_threads(struct stepper *s, struct stepped_process *process, struct error *err)
{
    struct pid_list threads = { 0 };
    int seized = 0;
    proc_threads(process->pid, &threads);
    for (size_t i = 0; i < threads.pids.count && seized >= 0; i++) {
        pid_t tid = threads.pids.items[i];
        if (is_held(s, tid))
            continue;
        int rc = seize(tid);
        if (rc == 0) {
            stepper_add_thread(s, process, tid)->interrupted = true;
            seized++;
        } else if (rc == -ESTALE) {
            add_survivor(s, process);
            seized++;
        } else if (rc == -EAGAIN) {
            seized = rc;
        } else if (rc == -ESRCH || (tid == process->pid && proc_live_thread(tid) != tid)) {
            seized++;
        } else if (proc_live_thread(tid) == tid && !is_traced(tid)) {
            seized = proc_explain_refusal(process->pid, -rc, err);
        }
    }
    vector_free(&threads.pids);
    return seized;
}

static int seize_process(struct stepper *s, struct stepped_process *process, struct error *err)
{
    int rc = proc_check_target(process->pid, err);
    if (rc < 0)
        return rc;
    if (trap_signal_is(process->pid, "SigIgn", SIGTRAP))
        return error_set(err, EPERM,
                         "process %d ignores SIGTRAP, which single-stepping would undo; use "
                         "--engine=translate",
                         process->pid);
    free(process->gap);
    process->gap = NULL;
    while ((rc = seize_threads(s, process, err)) > 0)
        ;
    if (rc < 0 && rc != -EAGAIN)
        stepper_leave(s, process, NULL);
    return rc;
}

static void add_descendants(struct stepper *s, pid_t pid)
{
    struct pid_list family = { 0 };
    proc_descendants(pid, &family);
    for (size_t i = 1; i < family.pids.count; i++)
        stepper_add_process(s, family.pids.items[i]);
    vector_free(&family.pids);
}

/* The first process decides the outcome. Any other that cannot be had is a gap in the profile. */
static int seize_all(struct stepper *s, struct error *err)
{
    stepper_prune_processes(s, false);
    if (!s->processes.count)
        return error_set(err, ESRCH, "process %d has ended; 'ps -e' lists those that are running",
                         s->pid);
    for (size_t i = 0; i < s->processes.count; i++) {
        struct stepped_process *process = s->processes.items[i];
        struct error gap;
        int rc = seize_process(s, process, i == 0 ? err : &gap);
        if (rc == -EAGAIN || (rc < 0 && i == 0))
            return rc;
        if (rc < 0 && rc != -ESRCH)
            tally_gap(&s->tally, "process %d was not counted: %s", process->pid, gap.message);
        add_descendants(s, process->pid);
    }
    return 0;
}

void stepper_seize(struct stepper *s)
{
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    s->must_seize = seize_all(s, &s->seize_failure) == -EAGAIN;
    int64_t pause_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;
    if (pause_ns > s->longest_pause_ns)
        s->longest_pause_ns = pause_ns;
    pthread_cond_broadcast(&s->progress);
}
