/* sampler.c - the sampling engine as the session sees it. */
#include "agent/tracer/sample/sampler.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/linux/proc.h"
#include "common/numbers.h"

#define RELEASE_PATIENCE_NS (100 * NS_PER_MS)

/* Opening a process's memory takes the same permission as tracing it, and disturbs nothing. */
static int check_may_trace(pid_t pid, struct error *err)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/mem", proc_live_thread(pid));
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return proc_explain_refusal(pid, errno == ENOENT ? ESRCH : EPERM, err);
    close(fd);
    return 0;
}

static int start_worker(struct sampler *s, struct error *err)
{
    if (s->has_worker)
        return 0;
    struct epoll_event wake = { EPOLLIN, { .u32 = WAKE_EVENT } };
    int failure = epoll_ctl(s->epoll_fd, EPOLL_CTL_ADD, s->wake_fd, &wake) < 0
                      ? EMFILE
                      : pthread_create(&s->worker, NULL, worker_run, s);
    if (failure)
        return error_set(err, failure, "cannot start sampling: %s", strerror(failure));
    s->has_worker = true;
    return 0;
}

static void adopt_options(struct sampler *s, const struct options *options)
{
    if (!s->samples || options->wall != s->options.wall ||
        estimate_events(options) != estimate_events(&s->options)) {
        samples_free(s->samples);
        s->samples = samples_new(options->wall, estimate_events(options));
    }
    s->options = *options;
}

static int start(struct sampler *s, const struct options *options, struct error *err)
{
    int rc = s->has_worker ? 0 : proc_check_target(s->pid, err);
    if (rc < 0)
        return rc;
    if (!s->has_worker)
        family_process(&s->family, s->pid);
    worker_stop_sampling(s);
    worker_scan(s);
    if (!s->family.threads.count)
        return error_set(err, ESRCH, "process %d has ended", s->pid);
    if ((rc = start_worker(s, err)) < 0)
        return rc;
    adopt_options(s, options);
    worker_start_sampling(s);
    struct sampled_process *first = family_thread_at(&s->family, 0)->process;
    if ((!s->perf || options->wall) && (rc = check_may_trace(first->pid, err)) < 0)
        worker_stop_sampling(s);
    return rc;
}

static int sampler_on(struct engine *e, const struct options *options, struct error *err)
{
    struct sampler *s = (struct sampler *)e;
    pthread_mutex_lock(&s->lock);
    bool was_on = s->on;
    struct options before = s->options;
    int rc = start(s, options, err);
    if (rc < 0 && was_on)
        start(s, &before, NULL);
    if (rc == 0) /* while it certainly lives */
        family_unwinder(&s->family, family_thread_at(&s->family, 0)->process);
    pthread_mutex_unlock(&s->lock);
    eventfd_write(s->wake_fd, 1);
    return rc;
}

static int sampler_launch(struct engine *e, const struct options *options, int go_fd,
                          struct error *err)
{
    struct sampler *s = (struct sampler *)e;
    pthread_mutex_lock(&s->lock);
    int rc = start(s, options, err);
    if (rc == 0 && write(go_fd, "", 1) != 1)
        rc = error_set(err, errno, "cannot start the program: %s", strerror(errno));
    /* A stop during the exec would cost a setuid program its privileges. */
    s->ticks.next_ns += 5 * NS_PER_MS;
    pthread_mutex_unlock(&s->lock);
    eventfd_write(s->wake_fd, 1);
    return rc;
}

/* A thread whose transfer is being finished is released later, without holding this up. */
static int sampler_off(struct engine *e, struct error *err)
{
    (void)err;
    struct sampler *s = (struct sampler *)e;
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + RELEASE_PATIENCE_NS;
    struct timespec deadline = { deadline_ns / NS_PER_SECOND, deadline_ns % NS_PER_SECOND };
    pthread_mutex_lock(&s->lock);
    worker_stop_sampling(s);
    while (s->halts.pending.count &&
           pthread_cond_clockwait(&s->all_released, &s->lock, CLOCK_MONOTONIC, &deadline) == 0)
        continue;
    pthread_mutex_unlock(&s->lock);
    return 0;
}

static void add_remarks(const struct sampler *s, struct tally *tally)
{
    if (s->missed_kernel)
        tally_remark(tally, "time in the kernel is left out: sampling it needs root, CAP_PERFMON "
                            "or kernel.perf_event_paranoid=1");
    else if (s->unsampled_ns > 50 * NS_PER_MS && s->unsampled_ns > s->sampled_ns / 10)
        tally_remark(
            tally, "%s of the processor time is in no sample; give --sample a larger budget",
            format_percent((double)s->unsampled_ns / (double)(s->unsampled_ns + s->sampled_ns))
                .text);
    if (s->missed_threads)
        tally_remark(tally, "some threads were not sampled, because a debugger held them");
    if (s->options.engine == ENGINE_STEP)
        tally_remark(
            tally,
            "Steps and the events beside it were counted in short windows of single steps: "
            "they give shares and ratios, and not the program's totals%s",
            s->options.cache_sim || s->options.branch_sim
                ? "; misses are upper bounds, since each window starts cold"
                : "");
}

static void sampler_harvest(struct engine *e, pid_t only, struct tally *tally)
{
    struct sampler *s = (struct sampler *)e;
    pthread_mutex_lock(&s->lock);
    worker_settle(s);
    if (s->samples)
        samples_harvest(s->samples, only, tally);
    if (s->samples && tally)
        add_remarks(s, tally);
    if (!only) {
        s->missed_kernel = s->missed_threads = false;
        s->sampled_ns = s->unsampled_ns = 0;
    }
    pthread_mutex_unlock(&s->lock);
}

static void sampler_status(struct engine *e, struct engine_status *status)
{
    struct sampler *s = (struct sampler *)e;
    pthread_mutex_lock(&s->lock);
    uint32_t processes = s->has_worker ? s->family.processes.count : 0;
    *status = (struct engine_status){ .state = s->on && processes ? ENGINE_SAMPLING : ENGINE_OFF,
                                      .processes = processes,
                                      .threads = s->family.threads.count,
                                      .longest_pause_ns = s->halts.longest_pause_ns };
    pthread_mutex_unlock(&s->lock);
}

/* A running thread is shown as at its latest sample. */
static struct engine_stack stack_of(struct sampler *s, struct sampled_thread *t)
{
    const struct stack *stack =
        thread_observe(&s->family, t, true) == THREAD_WAITING ? &t->asleep : &t->stack;
    struct engine_stack copy = { t->process->pid, t->tid, .depth = stack->frames.count };
    copy.frames = xcalloc(copy.depth, sizeof *copy.frames);
    for (size_t i = 0; i < copy.depth; i++)
        copy.frames[i].place = stack->frames.items[i].place;
    return copy;
}

static int sampler_stacks(struct engine *e,
                          void (*visit)(void *context, const struct engine_stack *stack),
                          void *context, struct error *err)
{
    (void)err;
    struct sampler *s = (struct sampler *)e;
    VECTOR(struct engine_stack) stacks = { 0 };
    pthread_mutex_lock(&s->lock);
    worker_scan(s);
    if (!s->on)
        family_forget_mappings(&s->family);
    for (uint32_t row = 0; row < s->family.threads.count; row++)
        vector_push(&stacks, stack_of(s, family_thread_at(&s->family, row)));
    pthread_mutex_unlock(&s->lock);
    eventfd_write(s->wake_fd, 1); /* the scan may have found the target gone */
    for (size_t i = 0; i < stacks.count; i++) {
        visit(context, &stacks.items[i]);
        free(stacks.items[i].frames);
    }
    vector_free(&stacks);
    return 0;
}

static void sampler_destroy(struct engine *e)
{
    struct sampler *s = (struct sampler *)e;
    pthread_mutex_lock(&s->lock);
    worker_stop_sampling(s);
    s->quit_ns = clock_ns(CLOCK_MONOTONIC);
    pthread_mutex_unlock(&s->lock);
    eventfd_write(s->wake_fd, 1);
    if (s->has_worker)
        pthread_join(s->worker, NULL);
    halts_free(&s->halts);
    family_free(&s->family);
    samples_free(s->samples);
    close(s->wake_fd);
    close(s->epoll_fd);
    free(s);
}

struct engine *sampler_new(pid_t pid, struct symbols *symbols, const struct engine_listener *l)
{
    static const struct engine_ops ops = { .on = sampler_on,
                                           .launch = sampler_launch,
                                           .off = sampler_off,
                                           .harvest = sampler_harvest,
                                           .status = sampler_status,
                                           .stacks = sampler_stacks,
                                           .destroy = sampler_destroy };
    struct sampler *s = xcalloc(1, sizeof *s);
    s->engine.ops = &ops;
    s->pid = pid;
    s->listener = *l;
    pthread_mutex_init(&s->lock, NULL);
    pthread_cond_init(&s->all_released, NULL);
    s->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    s->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    arc4random_buf(s->random, sizeof s->random);
    family_init(&s->family, symbols, s->epoll_fd);
    return &s->engine;
}
