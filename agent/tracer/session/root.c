/* root.c - the target's first process: who it is, the claim on it, and who follows it if it ends
 * before its descendants, as a program does that becomes a daemon. */
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/tracer/session/session.h"
#include "common/linux/process.h"
#include "schema/options/environment.h"
#include "schema/protocol/claim.h"

static void on_root_ended(uv_poll_t *watch, int status, int events)
{
    struct session *s = watch->data;
    (void)status, (void)events;
    uv_poll_stop(watch);
    s->root_ended = true;
    session_notice_change(s);
}

static void on_claim_touched(uv_poll_t *watch, int status, int events)
{
    struct session *s = watch->data;
    (void)status, (void)events;
    for (int fd; (fd = accept4(s->claim_fd, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
        close(fd);
    uplink_connect(&s->link, LAUNCH_NEVER);
}

static uv_poll_t *watch(struct session *s, int fd, uv_poll_cb callback)
{
    if (fd < 0)
        return NULL;
    uv_poll_t *poll = xcalloc(1, sizeof *poll);
    uv_poll_init(s->loop, poll, fd);
    poll->data = s;
    uv_poll_start(poll, UV_READABLE, callback);
    return poll;
}

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

static void unwatch(uv_poll_t **poll, int *fd)
{
    if (*poll)
        uv_close((uv_handle_t *)*poll, free_handle);
    if (*fd >= 0)
        close(*fd);
    *poll = NULL;
    *fd = -1;
}

void root_release(struct session *s)
{
    unwatch(&s->root_watch, &s->pidfd);
    unwatch(&s->claim_watch, &s->claim_fd);
}

int root_claim(struct session *s, struct error *err)
{
    s->pidfd = pidfd_open(s->pid, 0);
    if (s->pidfd < 0) {
        int cause = errno, rc = proc_check_target(s->pid, err);
        return rc < 0 ? rc
                      : error_set(err, cause,
                                  "cannot watch process %d: %s; livegrind needs Linux 5.3 or later",
                                  s->pid, strerror(cause));
    }
    s->root_watch = watch(s, s->pidfd, on_root_ended);
    s->root_ended = false;

    if (s->claim_fd < 0)
        s->claim_fd = claim_take(s->pid);
    s->claim_watch = watch(s, s->claim_fd, on_claim_touched);
    pid_t rival = s->claim_fd < 0 ? claim_holder(s->pid) : 0;
    if (rival)
        return error_set(err, EALREADY,
                         "process %d is already served by livegrind-agent %d, of another user or "
                         "LIVEGRIND_HOME; detach it there first",
                         s->pid, rival);
    return 0;
}

static pid_t eldest_survivor(const struct pid_list *family)
{
    pid_t eldest = 0;
    uint64_t earliest = UINT64_MAX;
    for (size_t i = 1; i < family->pids.count; i++) {
        struct process_stat p;
        if (process_stat(family->pids.items[i], &p) && p.start_ticks < earliest &&
            proc_live_thread(family->pids.items[i])) {
            eldest = family->pids.items[i];
            earliest = p.start_ticks;
        }
    }
    return eldest;
}

void root_find_heir(struct session *s)
{
    struct error ignored;
    if (!s->root_ended || s->origin != ORIGIN_ATTACH || !session_counting(s) ||
        !s->status.processes)
        return;
    session_harvest(s, 0); /* an orphan is known only by its counts */
    pid_t heir = eldest_survivor(&s->stopwatch.family);
    if (!heir)
        return;
    outcome_pass_to_heir(s);
    root_release(s);
    s->former_pid = s->former_pid ?: s->pid;
    s->pid = s->stopwatch.root = heir;
    s->root_ended = true;
    root_claim(s, &ignored);
    stopwatch_survey(&s->stopwatch);
    uplink_update(&s->link);
}

static char *locale_of(pid_t pid)
{
    struct buffer environment = { 0 };
    word_list entries = { 0 };
    proc_read(pid, "environ", &environment);
    for (size_t at = 0; at < environment.size; at += strlen(environment.data + at) + 1)
        vector_push(&entries, environment.data + at);
    vector_push(&entries, NULL);
    char *locale = environment_locale(entries.items);
    vector_free(&entries);
    buffer_free(&environment);
    return locale;
}

void root_identify(struct session *s)
{
    struct process_stat process = { 0 };
    process_stat(s->pid, &process);
    s->name = s->name ?: xstrdup(process.name);
    s->command = s->command ?: proc_command(s->pid);
    s->locale = s->locale ?: locale_of(s->pid);
    s->foreign = process_owner(s->pid) != getuid();
    root_follow_exec(s);
}

void root_follow_exec(struct session *s)
{
    char path[32];
    struct stat program;
    snprintf(path, sizeof path, "/proc/%d/exe", s->pid);
    if (s->origin == ORIGIN_LAUNCH || s->root_ended || stat(path, &program) < 0 ||
        program.st_ino == s->program_inode)
        return;
    struct process_stat process = { 0 };
    process_stat(s->pid, &process);
    free(s->name);
    free(s->command);
    s->name = xstrdup(process.name);
    s->command = proc_command(s->pid);
    s->program_inode = program.st_ino;
}
