/* stopwatch.c - the time that a target takes. The family's total includes the children that its
 * members have reaped, so a process that is born and dies between two surveys is still counted. */
#include "agent/tracer/session/stopwatch.h"

#include <sys/param.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/linux/process.h"

int64_t stopwatch_now(void)
{
    return clock_ns(CLOCK_BOOTTIME);
}

static int64_t ticks_to_ns(uint64_t ticks)
{
    return (int64_t)ticks * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
}

/* Adds the time of a process, unless it was born after born_by_ns. */
static void add_process(struct processor_time *sum, pid_t pid, int64_t born_by_ns)
{
    struct process_stat p;
    clockid_t clock;
    if (!process_stat(pid, &p) || ticks_to_ns(p.start_ticks + 1) > born_by_ns ||
        clock_getcpuclockid(pid, &clock) != 0)
        return;
    sum->total_ns += clock_ns(clock) + ticks_to_ns(p.reaped_user_ticks + p.reaped_system_ticks);
    sum->user_ticks += (int64_t)(p.user_ticks + p.reaped_user_ticks);
    sum->system_ticks += (int64_t)(p.system_ticks + p.reaped_system_ticks);
}

static void advance(struct stopwatch *w)
{
    struct processor_time now = { 0 };
    for (size_t i = 0; i < w->family.pids.count; i++)
        add_process(&now, w->family.pids.items[i], INT64_MAX);
    int64_t now_ns = stopwatch_now();

    if (w->running) {
        /* The total falls when a member is reaped by a stranger. */
        w->used.total_ns += MAX(now.total_ns - w->last.total_ns, 0);
        w->used.user_ticks += MAX(now.user_ticks - w->last.user_ticks, 0);
        w->used.system_ticks += MAX(now.system_ticks - w->last.system_ticks, 0);
        w->wall_ns += now_ns - w->read_ns;
        w->latest_ns = clock_ns(CLOCK_REALTIME);
    }
    w->last = now;
    w->read_ns = now_ns;
}

void stopwatch_init(struct stopwatch *w, pid_t root)
{
    *w = (struct stopwatch){ .root = root };
    vector_push(&w->family.pids, root);
}

void stopwatch_run(struct stopwatch *w, bool running)
{
    if (running == w->running)
        return;
    advance(w);
    w->running = running;
    if (running) {
        w->started_ns = w->read_ns;
        w->first_ns = w->first_ns ?: clock_ns(CLOCK_REALTIME);
    }
}

static bool is_member(const struct pid_list *list, pid_t pid)
{
    for (size_t i = 0; i < list->pids.count; i++)
        if (list->pids.items[i] == pid)
            return true;
    return false;
}

void stopwatch_enrol(struct stopwatch *w, pid_t pid)
{
    struct process_stat p;
    if (is_member(&w->family, pid) || !process_stat(pid, &p))
        return;
    add_process(&w->last, pid, w->started_ns);
    vector_push(&w->family.pids, pid);
    w->surveyed_ns = stopwatch_now();
}

void stopwatch_survey(struct stopwatch *w)
{
    struct pid_list found = { 0 };
    proc_descendants(w->root, &found);
    /* A member stays one when it is orphaned, as a daemon is. */
    for (size_t i = 1; i < w->family.pids.count; i++) {
        pid_t pid = w->family.pids.items[i];
        struct process_stat p;
        if (!is_member(&found, pid) && process_stat(pid, &p) &&
            ticks_to_ns(p.start_ticks) <= w->surveyed_ns)
            vector_push(&found.pids, pid);
    }
    /* What a newcomer used before the stopwatch was started does not count. */
    for (size_t i = 0; i < found.pids.count; i++)
        if (!is_member(&w->family, found.pids.items[i]))
            add_process(&w->last, found.pids.items[i], w->started_ns);
    vector_free(&w->family.pids);
    w->family = found;
    w->surveyed_ns = stopwatch_now();
    if (w->running)
        advance(w);
}

struct stopwatch_reading stopwatch_read(struct stopwatch *w)
{
    if (w->running)
        advance(w);
    const struct processor_time *used = &w->used;
    double ticks = (double)(used->user_ticks + used->system_ticks);
    int64_t system_ns =
        ticks ? (int64_t)((double)used->total_ns * (double)used->system_ticks / ticks) : 0;
    int64_t start_ns = w->first_ns ?: clock_ns(CLOCK_REALTIME);
    return (struct stopwatch_reading){
        .start_ns = start_ns,
        .end_ns = MAX(start_ns, w->latest_ns),
        .wall_ns = w->wall_ns,
        .user_ns = used->total_ns - system_ns,
        .system_ns = system_ns,
    };
}

void stopwatch_settle(struct stopwatch *w, int64_t user_ns, int64_t system_ns)
{
    if (w->interrupted)
        return;
    w->used = (struct processor_time){
        .total_ns = MAX(user_ns + system_ns - w->counted_ns, w->used.total_ns),
        .user_ticks = user_ns,
        .system_ticks = system_ns,
    };
}

void stopwatch_reset(struct stopwatch *w)
{
    w->counted_ns += w->used.total_ns;
    w->first_ns = w->running ? w->latest_ns : 0;
    w->wall_ns = 0;
    w->used = (struct processor_time){ 0 };
}
