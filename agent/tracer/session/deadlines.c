/* deadlines.c - what a session does when nobody asks. The agent keeps these clocks itself, so that
 * a lost terminal or daemon cannot leave a target slow. */
#include <sys/param.h>

#include "agent/tracer/session/session.h"
#include "common/clock.h"

#define ORPHAN_LIMIT_NS (60 * NS_PER_SECOND)
#define DESCENDANTS_GRACE_NS NS_PER_SECOND
#define JITTER 0.1 /* of the pause between two windows, either way */
#define SURVEY_SOON_MS 50
#define SURVEY_MS 1000
#define SURVEY_REST_FACTOR 2000 /* surveys take at most one part in so many of the time */
#define SURVEY_HURRIED_FACTOR 50
#define SURVEY_MAX_MS 10000

static void arm(uv_timer_t *timer, uv_timer_cb callback, int64_t after_ns, bool repeat)
{
    uint64_t ms = (after_ns + NS_PER_MS - 1) / NS_PER_MS;
    uv_update_time(timer->loop); /* an engine may have kept the loop waiting */
    if (after_ns > 0)
        uv_timer_start(timer, callback, ms, repeat ? ms : 0);
    else
        uv_timer_stop(timer);
}

static bool is_orphaned(const struct session *s)
{
    return s->origin != ORIGIN_LAUNCH && (!s->link.connection || s->link.greeting) &&
           !s->options->output && stopwatch_now() - s->link.lost_ns >= ORPHAN_LIMIT_NS;
}

static void switch_off(struct session *s, const char *why)
{
    struct error err;
    if (session_off(s, why, &err) < 0)
        session_finish(s, "failure to switch off");
}

static void on_window_opens(uv_timer_t *timer);

/* The jitter keeps the hosts of a fleet from all slowing down together. */
static void rest(struct session *s)
{
    double pause_ns = (double)(s->options->every_ns - s->options->for_ns);
    double chance = arc4random() / (double)UINT32_MAX;
    arm(&s->window_timer, on_window_opens,
        1 + (int64_t)(pause_ns * (1 + JITTER * (2 * chance - 1))), false);
}

static void on_window_closes(uv_timer_t *timer)
{
    struct session *s = timer->data;
    if (!s->options->every_ns) {
        session_close_window(s);
        return;
    }
    switch_off(s, NULL);
    if (s->phase != SESSION_SERVING)
        return;
    session_dump_unattended(s, &(struct dump_order){ .trigger = "--every" });
    rest(s);
}

static void on_window_opens(uv_timer_t *timer)
{
    struct session *s = timer->data;
    struct error err;
    if (is_orphaned(s)) {
        rest(s);
    } else if (session_resume(s, &err) < 0) {
        session_set_notice(s, err.message);
        rest(s);
    } else {
        arm(timer, on_window_closes, s->options->for_ns, false);
    }
}

static void on_dump_due(uv_timer_t *timer)
{
    struct session *s = timer->data;
    struct dump_order order = { .trigger = "--dump-every", .unless_empty = !session_counting(s) };
    session_dump_unattended(s, &order);
}

static void on_cap_reached(uv_timer_t *timer)
{
    struct session *s = timer->data;
    char why[80];
    snprintf(why, sizeof why, "switched off at the limit of --max-on=%gs",
             (double)s->options->max_on_ns / 1e9);
    tally_remark(&s->tally, "Counting was %s.", why);
    switch_off(s, why);
}

/* A survey may read all of /proc, so the pause after it grows with what it cost. Sampling has a
 * budget to keep, and hurries for nothing. */
static uint64_t survey_pause_ms(const struct session *s, bool hurry)
{
    hurry &= s->status.state != ENGINE_SAMPLING || !s->survey_cost_ns;
    int64_t ms =
        s->survey_cost_ns * (hurry ? SURVEY_HURRIED_FACTOR : SURVEY_REST_FACTOR) / NS_PER_MS;
    return MIN(MAX(ms, hurry ? SURVEY_SOON_MS : SURVEY_MS), SURVEY_MAX_MS);
}

static void on_survey_due(uv_timer_t *timer)
{
    struct session *s = timer->data;
    int64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    stopwatch_survey(&s->stopwatch);
    root_follow_exec(s);
    session_refresh(s);
    root_find_heir(s);
    uplink_update(&s->link);
    s->survey_cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
    if (session_counting(s) && is_orphaned(s)) {
        outcome_note_lapse(s, "counting was switched off after a minute without a daemon");
        switch_off(s, "switched off after a minute without a daemon");
    }
    if (session_counting(s))
        uv_timer_start(timer, on_survey_due, survey_pause_ms(s, false), 0);
}

void deadlines_survey_soon(struct session *s)
{
    uv_timer_t *timer = &s->survey_timer;
    uint64_t ms = survey_pause_ms(s, true);
    if (s->phase <= SESSION_SERVING &&
        (!uv_is_active((uv_handle_t *)timer) || uv_timer_get_due_in(timer) > ms))
        uv_timer_start(timer, on_survey_due, ms, 0);
}

void deadlines_follow_state(struct session *s)
{
    int64_t left_ns = 0;
    if (s->stopwatch.running && s->options->max_on_ns)
        left_ns = MAX(s->stopwatch.started_ns + s->options->max_on_ns - stopwatch_now(), 1);
    arm(&s->cap_timer, on_cap_reached, left_ns, false);
    if (s->stopwatch.running)
        deadlines_survey_soon(s);
}

void deadlines_start(struct session *s)
{
    int64_t period_ns = s->options->dump_every_ns;
    arm(&s->window_timer, on_window_closes, s->options->for_ns, false);
    if (uv_timer_get_repeat(&s->dump_timer) != (uint64_t)(period_ns / NS_PER_MS) ||
        !uv_is_active((uv_handle_t *)&s->dump_timer))
        arm(&s->dump_timer, on_dump_due, period_ns, true);
    deadlines_follow_state(s);
}

void deadlines_cut_window_short(struct session *s)
{
    if (s->origin == ORIGIN_LAUNCH || s->options->every_ns || s->status.state != ENGINE_OFF ||
        !uv_is_active((uv_handle_t *)&s->window_timer))
        return;
    session_harvest(s, 0);
    if (*s->lapse || s->tally.gaps.count)
        arm(&s->window_timer, on_window_closes, 1, false);
}

void deadlines_end_schedule(struct session *s)
{
    if (s->options->every_ns)
        uv_timer_stop(&s->window_timer);
}

static void on_descendants_overdue(uv_timer_t *timer)
{
    struct session *s = timer->data;
    tally_gap(&s->tally, "some descendants outlived the program, and ran on uncounted");
    session_finish(s, "Program termination");
}

void deadlines_await_descendants(struct session *s)
{
    arm(&s->window_timer, on_descendants_overdue, DESCENDANTS_GRACE_NS, false);
}

void deadlines_stop(struct session *s)
{
    uv_timer_stop(&s->window_timer);
    uv_timer_stop(&s->dump_timer);
    uv_timer_stop(&s->cap_timer);
    uv_timer_stop(&s->survey_timer);
}

void deadlines_init(struct session *s)
{
    uv_timer_t *timers[] = { &s->window_timer, &s->dump_timer, &s->cap_timer, &s->survey_timer };
    for (size_t i = 0; i < COUNT_OF(timers); i++) {
        uv_timer_init(s->loop, timers[i]);
        timers[i]->data = s;
    }
}
