/* stepper.c - the step engine as its session sees it: starting and ending the tracer thread. */
#include "agent/tracer/step/stepper.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"

/* Gets the tracer out of waitpid(). It may come just before the call, so it is sent repeatedly. */
#define NUDGE_SIGNAL SIGURG
#define NUDGE_PERIOD_NS 1000000
/* How long the engine's end waits for a transfer that it has cut short. */
#define LINGER_LIMIT_NS (2 * NS_PER_SECOND)

static struct stepper *locked(struct engine *e)
{
    struct stepper *s = (struct stepper *)e;
    pthread_mutex_lock(&s->lock);
    return s;
}

static void on_nudge(int signal)
{
    (void)signal;
}

/* Handlers of the session's other signals are kept off this thread. */
static void accept_only_nudges(void)
{
    sigset_t others;
    sigfillset(&others);
    sigdelset(&others, NUDGE_SIGNAL);
    sigaction(NUDGE_SIGNAL, &(struct sigaction){ .sa_handler = on_nudge }, NULL);
    pthread_sigmask(SIG_SETMASK, &others, NULL);
}

static void *trace(void *engine)
{
    accept_only_nudges();
    struct stepper *s = locked(engine);
    stepper_follow(s);
    s->tracing = false;
    pthread_cond_broadcast(&s->progress);
    pthread_mutex_unlock(&s->lock);
    s->listener.changed(s->listener.context);
    return NULL;
}

static void nudge(struct stepper *s)
{
    int64_t until_ns = clock_ns(CLOCK_REALTIME) + NUDGE_PERIOD_NS;
    struct timespec until = { until_ns / NS_PER_SECOND, until_ns % NS_PER_SECOND };
    pthread_kill(s->tracer, NUDGE_SIGNAL);
    pthread_cond_timedwait(&s->progress, &s->lock, &until);
}

/* A tracer that is waiting for the session's answer cannot be waited for. It counts nothing more,
 * and lets go as soon as it has that answer. */
static void stop_tracer(struct stepper *s)
{
    s->must_seize = false;
    stepper_leave(s, NULL, NULL);
    while (s->tracing && !s->asking && s->must_leave)
        nudge(s);
    while (s->tracing && !s->asking && !stepper_only_lingers(s))
        pthread_cond_wait(&s->progress, &s->lock);
}

static void join_tracer(struct stepper *s)
{
    while (s->tracing)
        pthread_cond_wait(&s->progress, &s->lock);
    if (s->joinable)
        pthread_join(s->tracer, NULL);
    s->joinable = false;
}

static int create_tracer(struct stepper *s, struct error *err)
{
    join_tracer(s);
    int rc = pthread_create(&s->tracer, NULL, trace, s);
    if (rc)
        return error_set(err, rc, "cannot start a thread: %s", strerror(rc));
    s->joinable = s->tracing = true;
    return 0;
}

/* The last tracer may still be there, for a thread that lingers or for an answer. */
static int start_tracer(struct stepper *s, struct error *err)
{
    s->must_seize = true;
    s->seize_failure.code = 0;
    for (size_t i = 0; i < s->processes.count; i++)
        s->processes.items[i]->leaving = false;
    while (s->must_seize && !s->asking) {
        int rc = s->tracing ? 0 : create_tracer(s, err);
        if (rc < 0)
            return rc;
        nudge(s);
    }
    if (!s->seize_failure.code)
        return 0;
    stop_tracer(s);
    return error_set(err, s->seize_failure.code, "%s", s->seize_failure.message);
}

static bool is_on(const struct stepper *s)
{
    for (size_t i = 0; i < s->processes.count; i++)
        if (s->processes.items[i]->thread_count && !s->processes.items[i]->leaving)
            return true;
    return false;
}

/* The session switches off before it changes what is counted, so threads that are on can keep
 * their frames and simulators unless there are rules to apply anew. */
static void apply_options(struct stepper *s, const struct options *options)
{
    bool keep = is_on(s) && s->counting && !s->options.rules.count && !options->rules.count;
    if (!keep)
        stepper_reset_threads(s); /* into the tally, while that has its old columns */
    s->options = *options;
    if (keep)
        return;
    s->counting = options->instr_atstart;
    s->reason[0] = '\0';
    if (s->tally.events != options_events(options))
        tally_free(&s->tally);
    tally_set_columns(&s->tally, NULL, 0, options_events(options));
    for (size_t i = 0; i < s->processes.count; i++)
        space_clear(&s->processes.items[i]->space);
    stepper_reset_threads(s);
}

static int stepper_on(struct engine *e, const struct options *options, struct error *err)
{
    struct stepper *s = locked(e);
    bool was_on = is_on(s);
    apply_options(s, options);
    int rc = was_on ? 0 : start_tracer(s, err);
    pthread_mutex_unlock(&s->lock);
    return rc;
}

static int stepper_launch(struct engine *e, const struct options *options, int go_fd,
                          struct error *err)
{
    ((struct stepper *)e)->processes.items[0]->before_exec = true;
    int rc = stepper_on(e, options, err);
    if (rc == 0 && write(go_fd, "", 1) != 1)
        rc = error_set(err, errno, "cannot start the program: %s", strerror(errno));
    return rc;
}

static int stepper_off(struct engine *e, struct error *err)
{
    (void)err;
    struct stepper *s = locked(e);
    stop_tracer(s);
    pthread_mutex_unlock(&s->lock);
    return 0;
}

static void harvest(struct engine *e, pid_t only, struct tally *tally)
{
    struct stepper *s = locked(e);
    stepper_harvest(s, only, tally);
    pthread_mutex_unlock(&s->lock);
}

static void stepper_status(struct engine *e, struct engine_status *status)
{
    struct stepper *s = locked(e);
    *status = (struct engine_status){
        .state = !is_on(s)     ? ENGINE_OFF
                 : s->counting ? ENGINE_ON
                               : ENGINE_STANDBY,
        .threads = (unsigned)s->threads.count,
        .longest_pause_ns = s->longest_pause_ns,
    };
    snprintf(status->reason, sizeof(status->reason), "%s",
             status->state == ENGINE_STANDBY ? "the program may ask for counting" : s->reason);
    for (size_t i = 0; i < s->processes.count; i++)
        status->processes += !stepper_process_has_ended(s->processes.items[i]);
    pthread_mutex_unlock(&s->lock);
}

static int stepper_stacks(struct engine *e,
                          void (*visit)(void *context, const struct engine_stack *stack),
                          void *context, struct error *err)
{
    struct stepper *s = locked(e);
    int rc = is_on(s) && s->counting
                 ? 0
                 : error_set(err, EINVAL,
                             "the step engine knows stacks only while it counts; switch it on");
    for (size_t i = 0; i < s->threads.count && rc == 0; i++) {
        struct stepped_thread *t = s->threads.items[i];
        struct engine_stack stack = { .pid = t->process->pid, .tid = t->tid };
        graph_describe(&t->graph, t->at.place, &stack);
        visit(context, &stack);
        free(stack.frames);
    }
    pthread_mutex_unlock(&s->lock);
    return rc;
}

static void stepper_destroy(struct engine *e)
{
    struct stepper *s = locked(e);
    stop_tracer(s);
    int64_t until_ns = clock_ns(CLOCK_MONOTONIC) + LINGER_LIMIT_NS;
    while (s->tracing) {
        if (!s->hurried && clock_ns(CLOCK_MONOTONIC) > until_ns)
            s->hurried = s->must_leave = true;
        nudge(s);
    }
    join_tracer(s);
    pthread_mutex_unlock(&s->lock);
    stepper_prune_processes(s, true);
    tally_free(&s->tally);
    vector_free(&s->processes);
    vector_free(&s->threads);
    vector_free(&s->stops);
    free(s);
}

struct engine *stepper_new(pid_t pid, struct symbols *symbols, const struct engine_listener *l)
{
    static const struct engine_ops ops = {
        .on = stepper_on,
        .launch = stepper_launch,
        .off = stepper_off,
        .harvest = harvest,
        .status = stepper_status,
        .stacks = stepper_stacks,
        .destroy = stepper_destroy,
    };
    struct stepper *s = xcalloc(1, sizeof(*s));
    *s = (struct stepper){
        .engine = { &ops },
        .pid = pid,
        .symbols = symbols,
        .listener = *l,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .progress = PTHREAD_COND_INITIALIZER,
    };
    stepper_add_process(s, pid);
    return &s->engine;
}
