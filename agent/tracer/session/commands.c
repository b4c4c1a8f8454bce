/* commands.c - the requests that an agent serves: target.* from the daemon, and agent.* from
 * whoever started it. docs/internals/agent.md describes them. */
#include <string.h>

#include "agent/tracer/session/doctor.h"
#include "agent/tracer/session/session.h"
#include "schema/formats/formats.h"

/* A handler ends the request, or keeps it, or returns an error for its caller to send. */
typedef int handler(struct session *s, struct request *request, struct error *err);

struct method {
    const char *name;
    handler *handle;
    bool needs_engine;
};

/* A reply that waits until a dump has been committed. */
struct delivery {
    struct request *request;
    cJSON *result, *receipt; /* the receipt is the result, or part of it */
};

static void on_delivered(void *context, const struct error *err, const cJSON *result,
                         const struct buffer *body)
{
    struct delivery *d = context;
    (void)result, (void)body;
    if (err)
        json_add_string(d->receipt, "waiting", err->message);
    request_reply(d->request, d->result, NULL);
    free(d);
}

/* Takes result and the dump, whose receipt must be the result or a member of it. */
static int reply_once_stored(struct session *s, struct request *request, cJSON *result,
                             struct dump *dump)
{
    struct delivery *d = xcalloc(1, sizeof *d);
    *d = (struct delivery){ request, result, dump->receipt };
    if (!session_deliver(s, dump, on_delivered, d))
        on_delivered(d, NULL, NULL, NULL);
    buffer_free(&dump->body);
    return 0;
}

static int reply_with_record(struct session *s, struct request *request)
{
    request_reply(request, session_record(s), NULL);
    return 0;
}

static void reply_with_outcome(struct session *s, struct request *request, const struct dump *dump)
{
    if (s->failure.code) {
        s->failure_told = true;
        request_fail(request, &s->failure);
        return;
    }
    cJSON *record = session_record(s);
    if (s->phase == SESSION_OVER && !session_is_awaited(s))
        cJSON_AddTrueToObject(record, "exiting");
    if (dump->receipt)
        json_set(record, "dump", cJSON_Duplicate(dump->receipt, true));
    bool wants_body = json_get_bool(request->params, "profile", false) && dump->body.size;
    request_reply(request, record, wants_body ? &dump->body : NULL);
}

void commands_release_waiting(struct session *s, const struct dump *dump)
{
    for (size_t i = 0; i < s->waiting.count; i++)
        reply_with_outcome(s, s->waiting.items[i], dump);
    s->waiting.count = 0;
}

void commands_answer_waiting(struct session *s)
{
    bool ended = s->phase == SESSION_OVER || s->failure.code;
    if (s->ready && (ended || !s->link.greeting)) {
        reply_with_outcome(s, s->ready, &s->last_dump);
        s->ready = NULL;
    }
    if (ended)
        commands_release_waiting(s, &s->last_dump);
}

static int await_end(struct session *s, struct request *request, struct error *err)
{
    (void)err;
    vector_push(&s->waiting, request);
    commands_answer_waiting(s);
    return 0;
}

/* The words are borrowed from the request, and end with NULL. */
static word_list option_words(const struct request *request)
{
    word_list words = { 0 };
    const cJSON *word, *all = json_get(request->params, "options");
    cJSON_ArrayForEach(word, all)
    {
        if (cJSON_IsString(word))
            vector_push(&words, word->valuestring);
    }
    vector_push(&words, NULL);
    return words;
}

static int target_on(struct session *s, struct request *request, struct error *err)
{
    struct dump earlier = { 0 };
    word_list words = option_words(request);
    int rc = session_on(s, words.items, &earlier, err);
    vector_free(&words);
    if (rc < 0 || json_get_bool(request->params, "wait", false)) {
        session_deliver(s, &earlier, NULL, NULL);
        dump_free(&earlier);
        return rc < 0 ? rc : await_end(s, request, err);
    }
    cJSON *record = session_record(s);
    if (earlier.receipt)
        json_set(record, "dump", earlier.receipt);
    return reply_once_stored(s, request, record, &earlier);
}

static int target_off(struct session *s, struct request *request, struct error *err)
{
    deadlines_end_schedule(s);
    int rc = session_off(s, NULL, err);
    return rc < 0 ? rc : reply_with_record(s, request);
}

static int target_zero(struct session *s, struct request *request, struct error *err)
{
    (void)err;
    session_zero(s, 0);
    return reply_with_record(s, request);
}

static int target_dump(struct session *s, struct request *request, struct error *err)
{
    struct dump dump = { 0 };
    struct dump_order order = { .trigger = "dump",
                                .note = json_get_string(request->params, "note", NULL) };
    int rc = session_dump(s, &order, &dump, err);
    return rc < 0 ? rc : reply_once_stored(s, request, dump.receipt, &dump);
}

static int target_detach(struct session *s, struct request *request, struct error *err)
{
    (void)err;
    vector_push(&s->waiting, request); /* first, for the end closes the connection */
    session_finish(s, "detach");
    commands_answer_waiting(s);
    return 0;
}

static int target_status(struct session *s, struct request *request, struct error *err)
{
    (void)err;
    session_refresh(s);
    return reply_with_record(s, request);
}

static int target_costs(struct session *s, struct request *request, struct error *err)
{
    struct buffer body = { 0 };
    struct profile *p = session_peek(s, 0);
    (void)err;
    profile_encode(p, &body);
    profile_free(p);
    request_reply(request, session_record(s), &body);
    buffer_free(&body);
    return 0;
}

static int target_stacks(struct session *s, struct request *request, struct error *err)
{
    cJSON *stacks;
    int rc = session_stacks(s, &stacks, err);
    if (rc == 0)
        request_reply(request, stacks, NULL);
    return rc;
}

static int target_monitor(struct session *s, struct request *request, struct error *err)
{
    struct monitor call = { .session = s };
    /* In Valgrind's place, a command is for the one process that was named. */
    if (s->options->files.tool != TOOL_NONE)
        call.only = (pid_t)strtol(json_get_string(request->params, "target", ""), NULL, 10);
    int rc = monitor_execute(&call, json_get_string(request->params, "command", ""), err);
    if (rc == 0) {
        cJSON *result = cJSON_CreateObject();
        json_add_string(result, "output", call.reply.data ?: "");
        if (call.dump.receipt)
            json_set(result, "dump", call.dump.receipt);
        reply_once_stored(s, request, result, &call.dump);
    }
    buffer_free(&call.reply);
    return rc;
}

static int read_options(struct session *s, const struct request *request, struct error *err)
{
    word_list words = option_words(request);
    int rc = options_parse_words(s->options, words.items, err);
    vector_free(&words);
    return rc;
}

static char *copy_of(const cJSON *params, const char *key)
{
    const char *text = json_get_string(params, key, NULL);
    return text ? xstrdup(text) : NULL;
}

static int agent_start(struct session *s, struct request *request, struct error *err)
{
    if (s->phase != SESSION_NEW)
        return error_set(err, EALREADY, "this agent has been started already");
    s->name = copy_of(request->params, "name");
    s->command = copy_of(request->params, "command");
    s->locale = copy_of(request->params, "locale");
    s->tied = json_get_bool(request->params, "tied", false);
    s->reaped_by_starter = json_get_bool(request->params, "parent", false);
    s->pid = (pid_t)json_get_int(request->params, "pid", 0);
    if (read_options(s, request, err) < 0)
        session_abandon(s, err);
    else
        session_start(s, json_get_bool(request->params, "launch", false) ? ORIGIN_LAUNCH
                                                                         : ORIGIN_ATTACH);
    request_reply(request, NULL, NULL);
    return 0;
}

static int agent_ready(struct session *s, struct request *request, struct error *err)
{
    if (s->ready)
        return error_set(err, EALREADY, "agent.ready has been asked already");
    s->ready = request;
    commands_answer_waiting(s);
    return 0;
}

static int agent_reaped(struct session *s, struct request *request, struct error *err)
{
    if (s->phase == SESSION_SERVING) {
        session_refresh(s);
        stopwatch_settle(&s->stopwatch, json_get_int(request->params, "user_ns", 0),
                         json_get_int(request->params, "system_ns", 0));
        s->reaped = true;
        s->ending = ending_of_status((int)json_get_int(request->params, "status", 0));
        deadlines_await_descendants(s);
        session_notice_change(s);
    }
    return await_end(s, request, err);
}

static int agent_abort(struct session *s, struct request *request, struct error *err)
{
    error_format(err, ECANCELED, "the program did not start");
    s->failure_told = true;
    if (s->phase <= SESSION_SERVING)
        session_abandon(s, err);
    request_reply(request, NULL, NULL);
    return 0;
}

static int agent_examine(struct session *s, struct request *request, struct error *err)
{
    int rc = s->phase == SESSION_NEW ? read_options(s, request, err) : 0;
    if (rc == 0)
        request_reply(request,
                      doctor_examine((pid_t)json_get_int(request->params, "pid", 0), s->options),
                      NULL);
    return rc;
}

static const struct method target_methods[] = {
    { "target.on", target_on, true },           { "target.off", target_off, false },
    { "target.zero", target_zero, false },      { "target.dump", target_dump, false },
    { "target.detach", target_detach, false },  { "target.status", target_status, false },
    { "target.costs", target_costs, false },    { "target.stacks", target_stacks, true },
    { "target.monitor", target_monitor, true }, { 0 },
};

static const struct method agent_methods[] = {
    { "agent.start", agent_start, false },
    { "agent.ready", agent_ready, false },
    { "agent.wait", await_end, false },
    { "agent.reaped", agent_reaped, false },
    { "agent.abort", agent_abort, false },
    { "agent.examine", agent_examine, false },
    { 0 },
};

static void dispatch(struct session *s, const struct method *m, struct request *request)
{
    struct error err;
    int rc;
    while (m->name && strcmp(m->name, request->method) != 0)
        m++;
    if (!m->name)
        rc = error_set(&err, ENOSYS,
                       "this agent does not know '%s'; detach, and attach again to get a newer one",
                       request->method);
    else if (m->needs_engine && s->phase != SESSION_SERVING)
        rc = error_set(&err, ESHUTDOWN, "the agent of process %d is ending%s%s", s->pid,
                       *s->notice ? ": " : "", s->notice);
    else
        rc = m->handle(s, request, &err);
    if (rc == -ESRCH)
        err.code = ECHILD; /* through the daemon, ESRCH means that there is no agent */
    if (rc < 0)
        request_fail(request, &err);
}

void commands_from_daemon(void *session, struct request *request)
{
    dispatch(session, target_methods, request);
}

void commands_from_starter(void *session, struct request *request)
{
    dispatch(session, agent_methods, request);
}
