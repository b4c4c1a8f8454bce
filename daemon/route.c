/* route.c - finds the targets that a command means and its caller may reach, and passes requests to
 * their agents one at a time. Another user's target looks the same as none. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "common/linux/cgroup.h"
#include "common/linux/proc.h"
#include "common/linux/process.h"
#include "common/linux/tracing.h"
#include "common/memory.h"
#include "daemon/registry.h"

#define MAX_NAMED_IN_ERROR 8

/* The request's TARGET, or NULL. The caller frees it. */
static char *wanted_by(const struct request *request)
{
    const cJSON *target = json_get(request->params, "target");
    if (cJSON_IsString(target))
        return xstrdup(target->valuestring);
    return target && !cJSON_IsNull(target) ? xasprintf("%" PRId64, json_int(target, -1)) : NULL;
}

static bool is_visible(const struct target *t, const struct caller *caller)
{
    return t->kind != TARGET_AWAITED && (caller->sees_all || caller->uid == t->uid);
}

static bool lists_pid(const cJSON *record, int64_t pid)
{
    const cJSON *pids = json_get(record, "pids");
    for (const cJSON *item = pids ? pids->child : NULL; item; item = item->next)
        if (json_int(item, -1) == pid)
            return true;
    return json_get_int(record, "pid", -1) == pid;
}

/* The user may know a target that became a daemon by no other pid than the one it has left. */
static bool had_pid(const cJSON *record, int64_t pid)
{
    return json_get_int(record, "former_pid", -1) == pid && !proc_live_thread((pid_t)pid);
}

/* A pid is how root tells processes of one name apart, so no other user's agent is believed about
 * a process that it could not be tracing. */
static bool serves(const struct target *t, const struct caller *caller, int64_t pid)
{
    if (!lists_pid(t->record, pid) && !had_pid(t->record, pid))
        return false;
    return t->kind != TARGET_AGENT || t->uid == caller->uid || t->uid == 0 ||
           process_owner((pid_t)pid) == t->uid || tracing_is_privileged(t->holder);
}

/* Whether a TARGET, as people type it, means this one. */
static bool is_named(const struct target *t, const struct caller *caller, const char *wanted)
{
    const char *cgroup = json_get_string(t->record, "cgroup", "");
    if (*wanted && !wanted[strspn(wanted, "0123456789")])
        return serves(t, caller, strtoll(wanted, NULL, 10));
    if (cgroup_named_by(wanted))
        return cgroup_is_below(cgroup, cgroup_named_by(wanted));
    return strcmp(json_get_string(t->record, "service", ""), wanted) == 0 ||
           cgroup_is_in_unit(cgroup, wanted);
}

/* An agent may claim any pid, so only the word of the process's own user, or of root, counts. */
static bool has_agent(const struct target *process, const struct caller *caller)
{
    for (const struct target *t = TAILQ_FIRST(&process->all->list); t; t = TAILQ_NEXT(t, link))
        if (t->kind == TARGET_AGENT && (t->uid == process->uid || t->uid == 0) &&
            is_visible(t, caller) && lists_pid(t->record, process->holder))
            return true;
    return false;
}

static cJSON *list_records(const struct targets *all, const struct caller *caller,
                           const char *wanted)
{
    cJSON *records = cJSON_CreateArray();
    for (const struct target *t = TAILQ_FIRST(&all->list); t; t = TAILQ_NEXT(t, link))
        if (is_visible(t, caller) && (!wanted || is_named(t, caller, wanted)) &&
            (t->kind == TARGET_AGENT || !has_agent(t, caller)))
            cJSON_AddItemReferenceToArray(records, t->record);
    return records;
}

typedef VECTOR(struct target *) target_list;

static void explain_choice(const target_list *found, const char *wanted, struct error *err)
{
    struct buffer pids = { 0 };
    for (size_t i = 0; i < found->count && i < MAX_NAMED_IN_ERROR; i++)
        buffer_printf(&pids, "%s%" PRId64, i ? ", " : "",
                      json_get_int(found->items[i]->record, "pid", 0));
    error_format(err, ENOTUNIQ, "'%s' means %zu targets (%s%s); give the pid of one", wanted,
                 found->count, pids.data, found->count > MAX_NAMED_IN_ERROR ? ", ..." : "");
    buffer_free(&pids);
}

/* The caller's own agents come first, so that nobody can get in the way by registering a name. */
static struct target *find_agent(const struct targets *all, const struct caller *caller,
                                 const char *wanted, struct error *err)
{
    target_list own = { 0 }, others = { 0 };
    for (struct target *t = TAILQ_FIRST(&all->list); t; t = TAILQ_NEXT(t, link))
        if (t->kind == TARGET_AGENT && is_visible(t, caller) && is_named(t, caller, wanted))
            vector_push(t->uid == caller->uid ? &own : &others, t);
    const target_list *found = own.count ? &own : &others;
    struct target *agent = NULL;
    if (found->count == 0)
        error_format(err, ESRCH,
                     "'%s' is not attached; 'livegrind status' lists the targets that are", wanted);
    else if (found == &others && caller->uid != 0)
        error_format(err, EPERM, "'%s' was attached by another user, who alone can control it",
                     wanted);
    else if (found->count > 1)
        explain_choice(found, wanted, err);
    else
        agent = found->items[0];
    vector_free(&own);
    vector_free(&others);
    return agent;
}

static void fail(struct errand *errand, const struct error *err)
{
    request_fail(errand->request, err);
    free(errand);
}

static void fail_for_lack_of_agent(struct errand *errand)
{
    struct error err;
    error_format(&err, EPIPE, "the target's agent ended before it answered");
    fail(errand, &err);
}

static void send_next(struct target *t);

static void on_answer(void *context, const struct error *err, const cJSON *result,
                      const struct buffer *body)
{
    struct errand *errand = context;
    struct target *t = errand->target;
    bool agent_gone = err && !body;
    if (agent_gone) {
        fail_for_lack_of_agent(errand);
    } else if (err) {
        fail(errand, err);
    } else {
        request_reply(errand->request, cJSON_Duplicate(result, true), body);
        free(errand);
    }
    if (t && !agent_gone) {
        t->busy = false;
        send_next(t);
    }
}

static void send_errand(struct target *t, struct errand *errand)
{
    const struct request *request = errand->request;
    connection_call(t->connection, request->method, cJSON_Duplicate(request->params, true),
                    &request->body, on_answer, errand);
}

static void send_next(struct target *t)
{
    struct errand *errand = TAILQ_FIRST(&t->queue);
    if (t->busy || !errand)
        return;
    TAILQ_REMOVE(&t->queue, errand, link);
    errand->target = t;
    t->busy = true;
    send_errand(t, errand);
}

static void serve(struct targets *all, struct errand *errand)
{
    struct request *request = errand->request;
    char *wanted = wanted_by(request);
    struct target *t = NULL;
    struct error err;
    if (strcmp(request->method, "targets.list") == 0) {
        request_reply(request, list_records(all, &errand->caller, wanted), NULL);
        free(errand);
    } else if (!(t = find_agent(all, &errand->caller, wanted ?: "", &err))) {
        fail(errand, &err);
    } else if (json_get_bool(request->params, "concurrent", false)) {
        send_errand(t, errand);
    } else {
        TAILQ_INSERT_TAIL(&t->queue, errand, link);
        send_next(t);
    }
    free(wanted);
}

void route_release(struct targets *all)
{
    for (struct errand *errand; !all->awaited && (errand = TAILQ_FIRST(&all->held));) {
        TAILQ_REMOVE(&all->held, errand, link);
        serve(all, errand);
    }
}

void route_abandon(struct target *t)
{
    for (struct errand *errand; (errand = TAILQ_FIRST(&t->queue));) {
        TAILQ_REMOVE(&t->queue, errand, link);
        fail_for_lack_of_agent(errand);
    }
}

void targets_serve(struct targets *all, const struct caller *caller, struct request *request)
{
    struct errand *errand = xcalloc(1, sizeof *errand);
    errand->request = request;
    errand->caller = *caller;
    TAILQ_INSERT_TAIL(&all->held, errand, link);
    route_release(all);
}
