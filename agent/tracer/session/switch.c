/* switch.c - the session's side of an engine: choosing one, switching it, following its state. */
#include <string.h>
#include <unistd.h>

#include "agent/tracer/gdb/server.h"
#include "agent/tracer/pinning.h"
#include "agent/tracer/session/session.h"
#include "common/fault.h"
#include "schema/protocol/agent.h"

static const struct engine_maker {
    const char *name;
    struct engine *(*create)(pid_t pid, struct symbols *symbols, const struct engine_listener *l);
} engines[] = {
    { "translate", translator_new },
    { "step", stepper_new },
    { "sample", sampler_new },
    { 0 },
};

const char *session_engine_name(const struct options *options)
{
    if (options->sample_budget > 0)
        return "sample";
    return options->engine == ENGINE_STEP ? "step" : "translate";
}

static int create_engine(struct session *s, const struct options *options, struct error *err)
{
    const char *name = session_engine_name(options);
    for (const struct engine_maker *maker = engines; maker->name; maker++)
        if (strcmp(maker->name, name) == 0) {
            s->symbols = s->symbols ?: symbols_new();
            symbols_configure(s->symbols, options);
            asks_shut(&s->asks, false);
            s->engine_pid = s->pid;
            s->engine = maker->create(s->pid, s->symbols, &s->asks.listener);
            return 0;
        }
    return error_set(err, ENOSYS, "this livegrind was built without the %s engine", name);
}

bool session_counting(const struct session *s)
{
    return s->status.state == ENGINE_ON || s->status.state == ENGINE_SAMPLING;
}

void session_refresh(struct session *s)
{
    struct engine_status was = s->status;
    if (s->engine)
        s->engine->ops->status(s->engine, &s->status);
    else
        s->status = (struct engine_status){ .longest_pause_ns = was.longest_pause_ns };

    if (session_counting(s) != s->stopwatch.running) {
        if (s->stopwatch.running)
            s->on_ns += stopwatch_now() - s->stopwatch.started_ns;
        stopwatch_run(&s->stopwatch, session_counting(s));
        s->stopwatch.interrupted |= !session_counting(s) && s->status.processes > 0;
        deadlines_follow_state(s);
    }
    if (s->status.state == ENGINE_OFF && *s->status.reason)
        outcome_note_lapse(s, s->status.reason);
    if (s->status.processes != was.processes)
        deadlines_survey_soon(s);
    if (s->status.state != was.state)
        uplink_update(&s->link);
}

static int adopt(struct session *s, struct error *err)
{
    const struct engine_ops *ops = s->engine->ops;
    if (!ops->adopt)
        return error_set(err, EPERM, "this engine needs ptrace, which is refused here");
    s->options->instr_atstart &= options_start_at_once(s->options);
    int rc = ops->adopt(s->engine, s->options, s->arena_fd, err);
    return rc == 0 && s->options->instr_atstart ? ops->on(s->engine, s->options, err) : rc;
}

int session_take_hold(struct session *s, struct error *err)
{
    int rc = create_engine(s, s->options, err);
    if (rc < 0)
        return rc;
    const struct engine_ops *ops = s->engine->ops;
    if (s->origin == ORIGIN_ATTACH)
        return ops->on(s->engine, s->options, err);
    if (s->origin == ORIGIN_ADOPT)
        return adopt(s, err);

    if ((rc = pinning_check_host(options_cpu(s->options), err)) < 0)
        return rc;
    stopwatch_run(&s->stopwatch, true); /* the program may be over by the time launch() returns */
    rc = ops->launch(s->engine, s->options, AGENT_GO_FD, err);
    deadlines_follow_state(s);
    return rc;
}

void session_let_go(struct session *s)
{
    struct error failure;
    if (!s->engine)
        return;
    asks_shut(&s->asks, true);
    gdb_server_let_go(s->gdb);
    if (s->status.state != ENGINE_OFF)
        s->engine->ops->off(s->engine, &failure); /* destroy() leaves it native either way */
    session_harvest(s, 0);
    s->engine->ops->destroy(s->engine);
    s->engine = NULL;
    session_refresh(s);
}

int session_off(struct session *s, const char *why, struct error *err)
{
    if (!s->engine)
        return 0;
    fault_point("off-begin");
    int rc = s->engine->ops->off(s->engine, err);
    fault_point("off-done");
    if (rc == 0 && why)
        session_set_notice(s, why);
    session_refresh(s);
    return rc;
}

static int switch_on(struct session *s, const struct options *options, struct error *err)
{
    if (s->engine_pid != s->pid && s->status.state == ENGINE_OFF)
        session_let_go(s); /* it would look for the descendants of a process that has ended */
    int rc = s->engine ? 0 : create_engine(s, options, err);
    if (rc == 0) {
        symbols_configure(s->symbols, options);
        rc = s->engine->ops->on(s->engine, options, err);
    }
    if (rc == 0) {
        *s->notice = '\0';
        s->rules_match = false;
        outcome_note_lapse(s, "");
    }
    return rc;
}

int session_resume(struct session *s, struct error *err)
{
    s->options->instr_atstart = true;
    int rc = switch_on(s, s->options, err);
    session_refresh(s);
    return rc;
}

/* Options last until they are changed, except those about one moment or one stretch of time. */
static bool is_outdated(const char *old, char *const *words)
{
    static const char *const passing[] = { "for", "every", "instr-atstart", "instr-at-start",
                                           NULL };
    /* Giving one of a group replaces them all: rules could otherwise never be taken back. */
    static const char *const groups[][7] = {
        { "toggle-collect", "dump-before", "dump-after", "zero-before", "fn-skip",
          "collect-atstart" },
        { "engine", "sample", "wall" },
    };
    for (; *words; words++)
        for (size_t i = 0; i < COUNT_OF(groups); i++)
            if (options_word_is(old, groups[i]) && options_word_is(*words, groups[i]))
                return true;
    return options_word_is(old, passing);
}

static bool contains(char *const *words, const char *word)
{
    while (*words && strcmp(*words, word) != 0)
        words++;
    return *words != NULL;
}

static bool names_files(char *const *words)
{
    struct options given;
    struct error ignored;
    options_init(&given);
    options_parse_words(&given, words, &ignored); /* only together with the old must they agree */
    bool named = options_name_files(&given);
    options_free(&given);
    return named;
}

static int merge_options(const struct options *old, char *const *words, struct options *out,
                         struct error *err)
{
    /* The daemon and its other users must not write files with this agent's rights. */
    if (names_files(words))
        return error_set(
            err, EPERM,
            "files can be named only at the first attach; detach the target, and attach again");

    word_list all = { 0 };
    for (size_t i = 0; i < old->words.count; i++)
        if (!is_outdated(old->words.items[i], words) && !contains(words, old->words.items[i]))
            vector_push(&all, old->words.items[i]);
    do
        vector_push(&all, *words);
    while (*words++);
    int rc = options_parse_words(out, all.items, err);
    vector_free(&all);
    return rc;
}

static bool same_engine(const struct options *a, const struct options *b)
{
    return strcmp(session_engine_name(a), session_engine_name(b)) == 0;
}

/* Whether counts taken with the one and with the other belong in one profile. */
static bool counts_add_up(const struct options *a, const struct options *b)
{
    return same_engine(a, b) && a->engine == b->engine && options_events(a) == options_events(b) &&
           a->collect_systime == b->collect_systime && a->wall == b->wall &&
           a->simulate_hwpref == b->simulate_hwpref && a->call_paths == b->call_paths &&
           a->separate_threads == b->separate_threads &&
           (!a->cache_sim || memcmp(a->caches, b->caches, sizeof a->caches) == 0) && !b->for_ns;
}

static int close_chapter(struct session *s, const struct options *next, struct dump *earlier,
                         struct error *err)
{
    bool engine_changes = !same_engine(s->options, next);
    if (engine_changes && s->origin == ORIGIN_ADOPT)
        return error_set(err, EPERM, "that engine needs ptrace, which is refused for process %d",
                         s->pid);
    int rc = session_off(s, NULL, err);
    if (rc == 0)
        rc = session_dump(s, &(struct dump_order){ .trigger = "new options", .unless_empty = true },
                          earlier, err);
    if (rc == 0 && engine_changes)
        session_let_go(s);
    return rc;
}

static void restore(struct session *s, const struct options *failed, bool was_counting)
{
    struct error ignored;
    if (!same_engine(s->options, failed) && s->engine && !s->status.processes)
        session_let_go(s); /* the new engine, which never took hold */
    if (was_counting && !session_counting(s))
        session_resume(s, &ignored);
}

int session_on(struct session *s, char *const *words, struct dump *earlier, struct error *err)
{
    bool was_counting = session_counting(s);
    struct options *next = xcalloc(1, sizeof *next);
    options_init(next);

    int rc = merge_options(s->options, words, next, err);
    if (rc == 0 && !counts_add_up(s->options, next))
        rc = close_chapter(s, next, earlier, err);
    if (rc == 0)
        rc = switch_on(s, next, err);
    if (rc < 0)
        restore(s, next, was_counting);

    struct options *spent = rc < 0 ? next : s->options;
    s->options = rc < 0 ? s->options : next;
    options_free(spent);
    free(spent);
    session_refresh(s);
    if (rc == 0) {
        deadlines_start(s);
        uplink_update(&s->link);
    }
    return rc;
}
