/* The kernel knows how long a thread has run, but asking takes most of a microsecond. So it is
 * asked only when the last answer is old. What is missing from the time between two answers was
 * spent off the processor: asleep if the kernel counted a voluntary switch, and else runnable. An
 * interval may begin a little before a call does, and that much is in doubt. */
#include "agent/runtime/watch/call_clock.h"

#include <sys/resource.h>
#include <time.h>

#include "agent/runtime/sys/kernel.h"

enum {
    FRESH_NS = 100000,
    NOISE_NS = 5000,
};

/* What happened between two answers. */
struct absence {
    uint64_t since, ticks;
    int64_t faults;
    bool slept, preempted;
};

static uint64_t less(uint64_t value, uint64_t part)
{
    return value > part ? value - part : 0;
}

static bool is_due(const struct measure_state *state, uint64_t now)
{
    return now - state->usage.at > ticks_of_ns(FRESH_NS);
}

/* The question may itself end the thread's time slice, so `now` is from before it. */
static struct absence ask_kernel(struct measure_state *state, uint64_t now)
{
    struct usage old = state->usage;
    struct rusage counts = { 0 };
    bool counted = !control.extras_denied && kernel(getrusage, RUSAGE_THREAD, &counts) == 0;
    state->usage =
        (struct usage){ now, ticks_of_ns(clock_ns(CLOCK_THREAD_CPUTIME_ID)), counts.ru_nvcsw,
                        counts.ru_nivcsw, counts.ru_minflt + counts.ru_majflt };
    struct absence away = { old.at, less(less(now, old.at), state->usage.busy - old.busy),
                            state->usage.faults - old.faults,
                            !counted || counts.ru_nvcsw != old.sleeps,
                            !counted || counts.ru_nivcsw != old.preemptions };
    away.ticks = less(away.ticks, state->left_out + (away.slept ? state->brief_waits : 0));
    state->brief_waits = state->left_out = 0;
    return away;
}

/* A call gets only what cannot have been before it. That may be long, if the last question cost the
 * thread its processor. */
static void charge(struct thread_area *area, struct absence away)
{
    for (struct call_record *call = area->measure.running; call; call = call->next) {
        uint64_t before = less(call->resumed, away.since), ticks = less(away.ticks, before);
        if (!call->start)
            continue;
        if (before <= 2 * ticks_of_ns(FRESH_NS) && away.faults > 0)
            call->faults += away.faults;
        if (ticks < ticks_of_ns(NOISE_NS))
            continue;
        if (away.slept && !away.preempted)
            call_add_wait(area, call,
                          (struct wait_row){ .kind = WAIT_STALLED,
                                             .syscall = SYSCALL_UNKNOWN,
                                             .start = away.since,
                                             .ticks = ticks });
        else
            call->runnable += ticks;
    }
}

static void start_new_calls(struct measure_state *state, uint64_t now)
{
    for (struct call_record *call = state->running; call && !call->start; call = call->next)
        call->began = call->start = call->resumed = now;
}

uint64_t call_clock_left(struct thread_area *area)
{
    struct measure_state *state = &area->measure;
    state->left = state->left ?: clock_ticks();
    start_new_calls(state, state->left);
    return state->left;
}

void call_clock_check(struct thread_area *area)
{
    struct measure_state *state = &area->measure;
    if (!is_due(state, state->left))
        return;
    uint64_t now = clock_ticks();
    struct absence away = ask_kernel(state, now);
    away.ticks = less(away.ticks, now - state->left);
    charge(area, away);
}

void call_fold_all(struct thread_area *area)
{
    for (struct call_record *call = area->measure.running; call; call = call->next) {
        call_fold_log(area, call);
        call->log_start = 0;
    }
    area->measure.log_end = area->measure.log;
}

/* Whatever began before now began that much later. The log must be empty if it has times. */
static void leave_out(struct thread_area *area, uint64_t ticks)
{
    const struct call_stack *stack = stack_running(area);
    uint32_t outermost = stack->top;
    for (struct call_record *call = area->measure.running; call; call = call->next) {
        call->start += call->start ? ticks : 0;
        outermost = stack->bottom + call->frame;
    }
    for (uint32_t at = stack->top; process.config.measure.timeline && at > outermost;
         at -= process.layout.frame_size)
        *frame_opened(area, at) += ticks;
}

/* With a timeline, a short visit to the runtime is not worth folding the log for. */
void call_clock_go_on(struct thread_area *area)
{
    struct measure_state *state = &area->measure;
    if (state->log_end >= state->log_full)
        call_fold_all(area);
    uint64_t now = clock_ticks(), own = state->left ? less(now, state->left) : 0;
    if (process.config.measure.timeline && own < ticks_of_ns(NOISE_NS)) {
        own = 0;
    } else if (process.config.measure.timeline && state->log_end > state->log) {
        call_fold_all(area);
        own = (now = clock_ticks()) - state->left;
    }
    if (is_due(state, now)) {
        struct absence away = ask_kernel(state, now);
        if (away.slept)
            away.ticks = less(away.ticks, own);
        else
            own = less(own, away.ticks);
        away.faults = own > ticks_of_ns(NOISE_NS) ? 0 : away.faults;
        charge(area, away);
        now = clock_ticks();
    } else {
        state->left_out += own;
    }
    if (own)
        leave_out(area, own);
    start_new_calls(state, state->left = now);
}

void call_clock_waited(struct thread_area *area, long number)
{
    struct measure_state *state = &area->measure;
    uint64_t now = clock_ticks();
    struct wait_row wait = { .kind = WAIT_SYSCALL,
                             .syscall =
                                 (unsigned long)number < SYSCALL_UNKNOWN ? number : SYSCALL_UNKNOWN,
                             .start = state->left,
                             .ticks = less(now, state->left) };
    if (wait.ticks < ticks_of_ns(BRIEF_WAIT_NS)) {
        state->brief_waits += wait.ticks;
    } else {
        struct absence away = ask_kernel(state, now);
        if (away.slept && away.ticks >= ticks_of_ns(NOISE_NS)) {
            wait.kind = WAIT_SLEEP;
            away.ticks = 0;
        }
        wait.ticks = less(wait.ticks, away.ticks);
        charge(area, away);
        now = clock_ticks();
    }
    for (struct call_record *call = state->running; call; call = call->next) {
        wait.path = call_top_path(area, call);
        call_add_wait(area, call, wait);
    }
    state->left = now;
}
