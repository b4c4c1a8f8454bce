/* exec.c - following a thread into a new program. A thread of the agent's traces it from just
 * before the exec until the new program is in place, and sends it into a new runtime before its
 * first instruction. If the agent dies meanwhile, the program simply runs natively. */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/tracer/client.h"
#include "agent/tracer/pinning.h"
#include "agent/tracer/translate/examine.h"
#include "agent/tracer/translate/translator.h"
#include "common/linux/privilege.h"
#include "common/linux/proc.h"

enum { SYSCALL_STOP = SIGTRAP | 0x80, MAX_ARGUMENTS_MATCHED = 256 };

struct follower {
    struct translator *translator;
    pid_t tid;
    struct stay *from; /* NULL for a launch */
    bool extras_denied;
    enum arena_mode mode;
    /* Where the one who started it waits: until the seize, or for a launch until the end. */
    struct outcome {
        bool known;
        int result;
        struct error error;
    } * outcome;
    int go_fd;
};

static void tell(struct follower *f, int result, const struct error *error)
{
    struct translator *tr = f->translator;
    if (!f->outcome)
        return;
    pthread_mutex_lock(&tr->lock);
    *f->outcome = (struct outcome){ true, result, *error };
    pthread_cond_broadcast(&tr->progress);
    pthread_mutex_unlock(&tr->lock);
    f->outcome = NULL;
}

/* Returns the status of the next stop, or -1. This thread traces nothing else and has no children;
 * the id changes if a thread other than the leader execs. */
static int next_stop(pid_t *tid)
{
    int status;
    *tid = TEMP_FAILURE_RETRY(waitpid(-1, &status, __WALL | __WNOTHREAD));
    return *tid > 0 && WIFSTOPPED(status) ? status >> 8 : -1;
}

/* A thread that is leaving does not wait to be traced, and natively would never say that its exec
 * has failed. It may be anywhere by now, so a wait that the stop cut short is put right. */
static void give_up(struct follower *f, bool interrupted)
{
    struct tracee thread;
    f->from->exec_unseen = true;
    if (interrupted) {
        tracee_take(&thread, f->tid);
        tracee_release(&thread);
    } else {
        ptrace(PTRACE_DETACH, f->tid, NULL, NULL);
    }
}

/* Runs the thread until its exec has returned in the new program. False if there will be none. */
static bool run_to_new_program(struct follower *f)
{
    bool replaced = false;
    for (int stop; (stop = next_stop(&f->tid)) >= 0;) {
        int event = stop >> 8, signal = stop & 0xff;
        struct user_regs_struct regs;
        if (stop == SYSCALL_STOP && replaced)
            return true;
        if (stop == SYSCALL_STOP && f->from && ptrace(PTRACE_GETREGS, f->tid, NULL, &regs) == 0 &&
            regs.orig_rax == SYS_gettid) {
            ptrace(PTRACE_DETACH, f->tid, NULL, NULL);
            return false;
        }
        replaced |= event == PTRACE_EVENT_EXEC;
        if (f->from && !replaced && f->from->header->mode == MODE_LEAVE &&
            (stop == SYSCALL_STOP || event == PTRACE_EVENT_STOP)) {
            give_up(f, event == PTRACE_EVENT_STOP);
            return false;
        }
        if (event == PTRACE_EVENT_STOP && signal != SIGTRAP)
            ptrace(PTRACE_LISTEN, f->tid, NULL, NULL);
        else
            ptrace(f->from || replaced ? PTRACE_SYSCALL : PTRACE_CONT, f->tid, NULL,
                   (long)(event || stop == SYSCALL_STOP ? 0 : signal));
    }
    return false;
}

/* A program that lies among the shared libraries gets no code beside it, which would move them. */
static void pin_program(struct follower *f, struct stay *stay, struct tracee *thread)
{
    enum { TERABYTE_SHIFT = 40 };
    struct translator *tr = f->translator;
    struct pins *pins = &stay->config.pins;
    pthread_mutex_lock(&tr->lock);
    *pins = f->from ? pins_inherit(&f->from->config.pins, ++f->from->offspring)
                    : pins_first(options_cpu(&tr->options));
    pthread_mutex_unlock(&tr->lock);
    if (!pins->level)
        return;
    pinning_begin_program(&(struct remote){ f->tid, stay->host.memory_fd }, pins, &thread->regs);
    if (stay->config.home_hint.code >> TERABYTE_SHIFT == pins->floor >> TERABYTE_SHIFT)
        stay->config.home_hint.code = 0;
}

static int enter_program(struct follower *f, struct error *err)
{
    struct translator *tr = f->translator;
    struct tracee thread;
    struct stay *stay = NULL;
    tracee_take(&thread, f->tid);
    thread.regs.orig_rax = -1;
    translator_add_member(tr, f->tid);
    if (f->from && f->from->host.pid == f->tid)
        stay_note_death(f->from);

    pthread_mutex_lock(&tr->lock);
    bool wanted = tr->mode != MODE_LEAVE;
    pthread_mutex_unlock(&tr->lock);
    int rc = 0;
    if (wanted && thread.regs.cs != 0x33)
        rc =
            error_set(err, ENOEXEC,
                      "process %d is a 32-bit program, and livegrind profiles only x86-64", f->tid);
    if (wanted && rc == 0 && (rc = stay_prepare(tr, f->tid, &stay, err)) == 0) {
        stay->host.extras_denied = f->extras_denied;
        stay->first_mode = f->mode;
        pin_program(f, stay, &thread);
        if (f->from && stay->config.drop_in)
            translator_ask(tr, REQUEST_EXEC, f->tid, f->tid, NULL);
        rc = inject_stopped(&stay->host, &thread, err);
    }
    tracee_release(&thread);
    if (wanted && rc == 0) {
        stay_start(stay);
        rc = stay_await_start(stay, err);
        if (f->from && stay->first_mode == MODE_LEAVE)
            rc = 0; /* it was switched off as it came in */
    }
    stay_release(stay);
    return rc;
}

static void *follower_main(void *argument)
{
    struct follower *f = argument;
    struct translator *tr = f->translator;
    struct error err = { 0 };
    int rc = 0;
    if (ptrace(PTRACE_SEIZE, f->tid, NULL, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC) < 0)
        rc = proc_explain_refusal(f->tid, errno, &err);
    else if (f->from)
        ptrace(PTRACE_INTERRUPT, f->tid, NULL, NULL);
    else if (write(f->go_fd, "", 1) != 1)
        rc = error_set(&err, EPIPE, "process %d ended before it could be started", f->tid);
    if (f->from)
        tell(f, rc, &err);

    if (rc == 0 && run_to_new_program(f) && (rc = enter_program(f, &err)) < 0 && f->from &&
        rc != -ESRCH)
        translator_gap(tr, f->tid, "%s; it was not counted", err.message);
    pthread_mutex_lock(&tr->lock);
    tr->execs_followed--;
    tr->execs_ended++;
    pthread_mutex_unlock(&tr->lock);
    tell(f, rc, &err);
    stay_release(f->from);
    free(f);
    translator_worker_ends(tr);
    return NULL;
}

static int follow(struct follower wanted, struct error *err)
{
    struct translator *tr = wanted.translator;
    struct outcome outcome = { 0 };
    struct follower *f = memcpy(xcalloc(1, sizeof *f), &wanted, sizeof wanted);
    f->outcome = &outcome;
    if (wanted.from)
        wanted.from->references++;
    pthread_mutex_lock(&tr->lock);
    tr->execs_followed++;
    pthread_mutex_unlock(&tr->lock);
    bool spawned = translator_spawn(tr, follower_main, f);

    pthread_mutex_lock(&tr->lock);
    tr->execs_followed -= !spawned;
    while (spawned && !outcome.known)
        pthread_cond_wait(&tr->progress, &tr->lock);
    pthread_mutex_unlock(&tr->lock);
    if (spawned) {
        *err = outcome.error;
        return outcome.result; // NOLINT(clang-analyzer-core.StackAddressEscape): tell() forgets it
    }
    stay_release(wanted.from);
    free(f);
    return error_set(err, EAGAIN,
                     "livegrind's agent cannot start another thread; raise its limits");
}

int exec_launch(struct translator *tr, int go_fd, struct error *err)
{
    /* A filter that cannot be read is the one that this agent runs under too. */
    struct host host = { .pid = tr->root };
    int rc = examine_protections(&host, true, err);
    return rc < 0 ? rc
                  : follow((struct follower){ .translator = tr,
                                              .tid = tr->root,
                                              .go_fd = go_fd,
                                              .mode = tr->mode,
                                              .extras_denied = host.extras_denied },
                           err);
}

static bool matches_any(const char *patterns, const char *text)
{
    char *copy = xstrdup(patterns ?: ""), *rest = copy;
    bool matched = false;
    for (const char *pattern; !matched && (pattern = strsep(&rest, ","));)
        matched = *pattern && fnmatch(pattern, text, 0) == 0;
    free(copy);
    return matched;
}

static bool is_wanted(struct stay *stay, const char *path, uint64_t arguments)
{
    struct translator *tr = stay->translator;
    pthread_mutex_lock(&tr->lock);
    const struct options *o = &tr->options;
    bool wanted = o->follow_exec && !matches_any(o->exec_skip, path);
    for (uint64_t i = 1, address; wanted && o->exec_skip_by_argument && i < MAX_ARGUMENTS_MATCHED &&
                                  memory_read(stay->host.memory_fd, arguments + i * sizeof address,
                                              &address, sizeof address) &&
                                  address;
         i++) {
        char argument[PATH_MAX];
        client_read_text(stay->host.memory_fd, address, argument, sizeof argument);
        wanted = !matches_any(o->exec_skip_by_argument, argument);
    }
    pthread_mutex_unlock(&tr->lock);
    return wanted;
}

bool exec_follow(struct stay *stay, const struct thread_area *area)
{
    struct translator *tr = stay->translator;
    const struct host *host = &stay->host;
    pid_t tid = arena_host_id(stay, area->tid);
    char path[PATH_MAX];
    struct error err;
    client_read_text(stay->host.memory_fd, area->arguments[1], path, sizeof path);

    bool followed = false;
    if (tid && stay->header->mode != MODE_LEAVE && is_wanted(stay, path, area->arguments[2])) {
        const char *privilege =
            privilege_preview_exec(tid, (int)area->arguments[0], path, (int)area->arguments[3])
                .privilege;
        if (privilege)
            error_format(&err, EPERM, "it %s, and would lose its privileges", privilege);
        else if (tr->without_ptrace)
            error_format(&err, EPERM, "ptrace is not allowed");
        else
            followed = follow((struct follower){ .translator = tr,
                                                 .tid = tid,
                                                 .from = stay,
                                                 .mode = stay->config.drop_in ? tr->first_mode
                                                                              : stay->header->mode,
                                                 .extras_denied = host_read_word(
                                                     host, HOST_CONTROL(host, extras_denied)) },
                              &err) == 0;
        if (!followed)
            translator_gap(tr, 0, "%s ran natively in process %d, and was not counted: %s", path,
                           tid, err.message);
    }
    if (!followed && host->memory_fd >= 0)
        stay->exec_unseen = true;
    return followed;
}
