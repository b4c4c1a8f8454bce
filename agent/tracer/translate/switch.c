/* switch.c - switching all the processes of a target on, and off. */
#include <errno.h>
#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/tracer/translate/examine.h"
#include "agent/tracer/translate/guard.h"
#include "agent/tracer/translate/translator.h"
#include "common/clock.h"
#include "common/fault.h"
#include "common/linux/proc.h"
#include "common/linux/process.h"

#define EVICTION_PATIENCE_NS NS_PER_SECOND
enum { ROOT_TRIES = 8, RETRY_PAUSE_US = 2000 };

/* A child between vfork and exec has its parent's memory, and with it any runtime. */
static bool is_ready(pid_t pid)
{
    struct process_stat process, parent;
    if (!process_stat(proc_live_thread(pid), &process) || process.state == 'T')
        return false;
    long order = syscall(SYS_kcmp, pid, process.parent, KCMP_VM, 0, 0);
    return order > 0 ||
           (order < 0 && !(process_stat(process.parent, &parent) && parent.state == 'D'));
}

/* Threads that were blocked when an earlier agent died are still in its stay. One that has been
 * copied by fork counts threads that are not there, and is simply passed over. */
static void evict(const struct host *host)
{
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + EVICTION_PATIENCE_NS;
    while (host_read_word(host, HOST_CONTROL(host, translated)) &&
           host_read_word(host, HOST_CONTROL(host, pid)) == (uint32_t)host->pid &&
           clock_ns(CLOCK_MONOTONIC) < deadline_ns && inject_kick(host) == 0)
        usleep(200);
}

static int check_host(struct host *host, bool trust_filters, struct error *err)
{
    pid_t rival = host_rival(host);
    if (rival)
        return error_set(err, EBUSY,
                         "process %d is already held by livegrind-agent %d; detach that first",
                         host->pid, rival);
    return examine_protections(host, trust_filters, err);
}

/* The follower of an exec may seize its thread after that has left, until it finds that out. */
static bool followed_since(struct translator *tr, unsigned execs_ended)
{
    pthread_mutex_lock(&tr->lock);
    bool followed = tr->execs_followed || tr->execs_ended != execs_ended;
    pthread_mutex_unlock(&tr->lock);
    return followed;
}

static int bring_in(struct translator *tr, pid_t pid, struct error *err)
{
    struct stay *stay = NULL;
    pthread_mutex_lock(&tr->lock);
    bool trust_filters = tr->options.allow_seccomp || tr->started_here;
    enum arena_mode mode = tr->mode;
    unsigned execs_ended = tr->execs_ended;
    pthread_mutex_unlock(&tr->lock);

    int rc = proc_check_target(pid, err);
    if (rc == 0)
        rc = stay_prepare(tr, pid, &stay, err);
    if (rc == 0)
        rc = check_host(&stay->host, trust_filters, err);
    if (rc == 0 && host_read_word(&stay->host, HOST_CONTROL(&stay->host, arena_fd)))
        rc = error_set(err, EAGAIN, "process %d still waits for another agent; try again", pid);
    if (rc == 0) {
        evict(&stay->host);
        fault_point("attach-prepared");
        stay->first_mode = mode;
        stay->stopped_ns = clock_ns(CLOCK_MONOTONIC);
        rc = inject(&stay->host, err);
    }
    if (rc == 0) {
        stay_start(stay);
        rc = stay_await_start(stay, err);
    }
    if ((rc < 0 && stay && host_has_changed(&stay->host)) ||
        (rc == -EBUSY && followed_since(tr, execs_ended)))
        rc = -EAGAIN;
    stay_release(stay);
    return rc;
}

enum presence { ABSENT, PRESENT, IN_TRANSIT };

/* A child of a process in the code cache comes by itself, as does a new program. */
static enum presence presence_of(struct translator *tr, pid_t pid)
{
    enum presence presence = ABSENT;
    struct process_stat process = { 0 };
    process_stat(pid, &process);
    pthread_mutex_lock(&tr->lock);
    for (size_t i = 0; i < tr->stays.count && presence != PRESENT; i++) {
        const struct stay *stay = tr->stays.items[i];
        bool open = stay->phase == STAY_OPEN;
        if (open && stay->host.pid == process.parent && stay->header->forking)
            presence = IN_TRANSIT;
        if (stay->host.pid != pid || stay->dead || (open && stay->header->closed))
            continue;
        presence =
            (open ? stay->header->mode : stay->first_mode) == MODE_LEAVE ? IN_TRANSIT : PRESENT;
    }
    if (presence == ABSENT && tr->execs_followed && proc_status_number(pid, "TracerPid", 10, 0))
        presence = IN_TRANSIT;
    pthread_mutex_unlock(&tr->lock);
    return presence;
}

static void set_pending(struct translator *tr, pid_t pid, bool pending)
{
    pthread_mutex_lock(&tr->lock);
    for (size_t i = 0; i < tr->members.count; i++)
        if (!pid || tr->members.items[i].pid == pid)
            tr->members.items[i].pending = pending;
    pthread_mutex_unlock(&tr->lock);
}

/* Returns 0 also if it is left pending. */
static int switch_member(struct translator *tr, pid_t pid, int tries, struct error *err)
{
    int rc = -EAGAIN;
    for (int try = 0; try < tries && rc == -EAGAIN; try++) {
        if (try > 0)
            usleep(RETRY_PAUSE_US);
        enum presence presence = presence_of(tr, pid);
        if (presence == PRESENT)
            rc = 0;
        else if (!proc_live_thread(pid))
            rc = error_set(err, ESRCH, "process %d has ended", pid);
        else if (presence == ABSENT && is_ready(pid))
            rc = bring_in(tr, pid, err);
    }
    set_pending(tr, pid, rc == -EAGAIN);
    return rc == -EAGAIN ? 0 : rc;
}

static void switch_other(struct translator *tr, pid_t pid)
{
    struct error err;
    if (switch_member(tr, pid, 1, &err) < 0 && proc_live_thread(pid))
        translator_gap(tr, pid, "%s; it was not counted", err.message);
}

static void list_members(struct translator *tr, bool only_pending, struct pid_list *list)
{
    list->pids.count = 0;
    pthread_mutex_lock(&tr->lock);
    for (size_t i = 0; i < tr->members.count; i++)
        if (!only_pending || tr->members.items[i].pending)
            vector_push(&list->pids, tr->members.items[i].pid);
    pthread_mutex_unlock(&tr->lock);
}

static bool has_pid(const struct pid_list *list, pid_t pid)
{
    for (size_t i = 0; i < list->pids.count; i++)
        if (list->pids.items[i] == pid)
            return true;
    return false;
}

/* A process forks natively until it is switched, so its children are looked for after that. */
static void switch_descendants(struct translator *tr, struct pid_list *tops)
{
    struct pid_list done = { 0 }, family = { 0 };
    for (size_t top = 0; top < tops->pids.count; top++) {
        if (has_pid(&done, tops->pids.items[top]))
            continue;
        for (int round = 0, found = 1; round < 3 && found; round++) {
            proc_descendants(tops->pids.items[top], &family);
            found = 0;
            for (size_t i = 0; i < family.pids.count; i++) {
                pid_t pid = family.pids.items[i];
                if (has_pid(&done, pid) || !translator_add_member(tr, pid))
                    continue;
                vector_push(&done.pids, pid);
                found += presence_of(tr, pid) == ABSENT;
                switch_other(tr, pid);
            }
        }
    }
    vector_free(&done.pids);
    vector_free(&family.pids);
}

static void set_mode(struct translator *tr, enum arena_mode mode, struct stay_list *list)
{
    pthread_mutex_lock(&tr->lock);
    tr->mode = mode;
    *tr->reason = '\0';
    for (size_t i = 0; i < tr->members.count; i++) {
        free(tr->members.items[i].gap);
        tr->members.items[i].gap = NULL;
    }
    pthread_mutex_unlock(&tr->lock);
    translator_list_stays(tr, 0, list);
    for (size_t i = 0; i < list->stays.count; i++)
        if (mode == MODE_LEAVE)
            stay_ask_to_leave(list->stays.items[i], LEAVE_NONE);
        else if (list->stays.items[i]->first_mode != MODE_LEAVE)
            stay_set_mode(list->stays.items[i], mode);
}

int translator_switch_on(struct translator *tr, enum arena_mode mode, struct error *err)
{
    struct stay_list list = { 0 };
    struct pid_list members = { 0 };
    pthread_mutex_lock(&tr->switch_lock);
    enum arena_mode before = tr->mode;
    set_mode(tr, mode, &list);
    list_members(tr, false, &members);

    int rc = 0;
    if (!members.pids.count)
        rc = error_set(err, ESRCH, "process %d has ended", tr->root);
    else if (!tr->without_ptrace && has_pid(&members, tr->root))
        rc = switch_member(tr, tr->root, ROOT_TRIES, err);
    else if (tr->without_ptrace && !list.stays.count)
        rc = error_set(err, EPERM,
                       "process %d has gone native, and cannot be switched on again without "
                       "ptrace; restart it",
                       tr->root);
    stay_list_free(&list);
    if (rc == 0 && !tr->without_ptrace)
        switch_descendants(tr, &members);
    guard_update(tr, true);
    if (rc < 0)
        set_mode(tr, before, &list);
    pthread_mutex_unlock(&tr->switch_lock);
    stay_list_free(&list);
    vector_free(&members.pids);
    return rc;
}

void translator_switch_off(struct translator *tr)
{
    struct stay_list list = { 0 };
    pthread_mutex_lock(&tr->switch_lock);
    set_pending(tr, 0, false);
    set_mode(tr, MODE_LEAVE, &list);
    fault_point("off-asked");
    for (size_t i = 0; i < list.stays.count; i++)
        stay_see_out(list.stays.items[i]);
    pthread_mutex_unlock(&tr->switch_lock);
    stay_list_free(&list);
}

static void *retry_main(void *translator)
{
    struct translator *tr = translator;
    struct pid_list pending = { 0 };
    pthread_mutex_lock(&tr->switch_lock);
    list_members(tr, true, &pending);
    switch_descendants(tr, &pending);
    pthread_mutex_unlock(&tr->switch_lock);
    vector_free(&pending.pids);
    tr->retrying = false;
    translator_worker_ends(tr);
    return NULL;
}

void translator_retry(struct translator *tr)
{
    if (!atomic_exchange(&tr->retrying, true) && !translator_spawn(tr, retry_main, tr))
        tr->retrying = false;
}

int translator_examine(pid_t pid, const struct options *options, uint64_t *memory_cap,
                       struct error *err)
{
    struct image image;
    struct host host = { .memory_fd = -1 };
    struct arena_config config = translator_config(options);
    int rc = image_build(&image, err);
    if (rc == 0)
        rc = host_open(&host, pid, &image, err);
    if (rc == 0)
        rc = examine_memory(pid, options->max_memory, &config, err);
    if (rc == 0)
        rc = examine_protections(&host, options->allow_seccomp, err);
    *memory_cap = config.memory_cap;
    host_close(&host);
    image_free(&image);
    return rc;
}
