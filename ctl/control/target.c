/* target.c - commands to a target's agent. */
#include "ctl/control/target.h"

#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/linux/process.h"
#include "ctl/control/receipt.h"
#include "schema/formats/formats.h"
#include "schema/protocol/claim.h"

#define CLAIMED_PATIENCE_NS (3 * NS_PER_SECOND)
#define RETRY_US 5000

pid_t target_pid(const char *name)
{
    char *end;
    long pid = strtol(name, &end, 10);
    return *end || pid <= 0 || pid > INT_MAX ? 0 : (pid_t)pid;
}

/* An agent that has only just started is unknown to the daemon for a moment. If that may be so,
 * this waits a little and returns true. */
static bool await_agent(const char *name, int64_t since_ns)
{
    bool expected = target_pid(name) && claim_holder(target_pid(name)) &&
                    clock_ns(CLOCK_MONOTONIC) - since_ns < CLAIMED_PATIENCE_NS;
    if (expected)
        usleep(RETRY_US);
    return expected;
}

int target_refuse_unattached(const char *name, struct error *err)
{
    struct process_stat process;
    pid_t pid = target_pid(name), agent = pid ? claim_holder(pid) : 0;
    if (agent)
        return error_set(err, EALREADY,
                         "process %d is served by livegrind-agent %d, which belongs to another "
                         "user or LIVEGRIND_HOME; give the command there",
                         pid, agent);
    if (pid && !process_stat(pid, &process))
        return error_set(
            err, ESRCH,
            "no such process: %d; if it was a target, 'livegrind history' has its last profile",
            pid);
    return error_set(err, ESRCH,
                     "livegrind is not attached to %s%s; start with 'livegrind attach %s', or see "
                     "'livegrind status'",
                     pid ? "process " : "", name, name);
}

static int list_by_name(struct client *daemon, const char *name, cJSON **records, struct error *err)
{
    cJSON *params = cJSON_CreateObject();
    json_add_string(params, "target", name);
    return client_call(daemon, "targets.list", params, records, err);
}

/* Only root's commands reach the agents of other users, who choose those agents' names. */
static int check_name(struct client *daemon, const char *name, struct error *err)
{
    cJSON *records = NULL;
    if (geteuid() != 0 || target_pid(name))
        return 0;
    int rc = list_by_name(daemon, name, &records, err) ?: target_check_agents(name, records, err);
    cJSON_Delete(records);
    return rc;
}

static int call_by_name(struct client *daemon, const char *name, const char *method,
                        const cJSON *params, cJSON **result, struct buffer *body, struct error *err)
{
    int64_t since_ns = clock_ns(CLOCK_MONOTONIC);
    int rc;
    do {
        cJSON *addressed = params ? cJSON_Duplicate(params, true) : cJSON_CreateObject();
        json_add_string(addressed, "target", name);
        rc = client_exchange(daemon, method, addressed, NULL, result, body, err);
    } while (rc == -ESRCH && await_agent(name, since_ns));
    return rc;
}

/* The daemon knows a target by the names it had at the attach, and not by its process's own name if
 * it was given another. Whatever name found it for the attach must find it again. */
static bool find_claimed(const char *name, char number[PID_TEXT_SIZE])
{
    pid_t pid = 0;
    struct error ignored;
    if (target_pid(name) || target_resolve(name, NULL, &pid, NULL, &ignored) < 0 ||
        !claim_holder(pid))
        return false;
    snprintf(number, PID_TEXT_SIZE, "%d", pid);
    return true;
}

/* So that the next command does not find an agent that has already said its last. */
static void await_exit(pid_t agent)
{
    struct pollfd ended = { .fd = pidfd_open(agent, 0), .events = POLLIN };
    if (ended.fd < 0)
        return;
    poll(&ended, 1, CLAIMED_PATIENCE_NS / NS_PER_MS);
    close(ended.fd);
}

int target_call(const char *name, const char *verb, cJSON *params, cJSON **result,
                struct buffer *body, struct error *err)
{
    struct client *daemon = NULL;
    char *method = xasprintf("target.%s", verb), number[PID_TEXT_SIZE];
    int rc = client_open(LAUNCH_IF_NEEDED, &daemon, err);
    if (rc == 0 && (rc = check_name(daemon, name, err)) == 0)
        rc = call_by_name(daemon, name, method, params, result, body, err);
    if (rc == -ESRCH && find_claimed(name, number))
        rc = call_by_name(daemon, name = number, method, params, result, body, err);
    client_close(daemon);
    if (rc == 0 && result && json_get_bool(*result, "exiting", false))
        await_exit((pid_t)json_get_int(*result, "agent_pid", 0));
    cJSON_Delete(params);
    free(method);
    return rc == -ESRCH ? target_refuse_unattached(name, err) : rc;
}

int target_command(const char *name, const char *verb, struct error *err)
{
    struct options none;
    options_init(&none);
    if (strcmp(verb, "on") == 0)
        return target_on(name, &none, false, NULL, NULL, err);
    cJSON *result = NULL;
    int rc = target_call(name, verb, NULL, &result, NULL, err);
    if (rc == 0)
        rc = receipt_check(result, err);
    cJSON_Delete(result);
    return rc;
}

/* Each child of a preloaded process registers too, and is part of its parent's target. */
static void drop_registered_children(cJSON *records)
{
    struct table services; /* uint64_t pid -> const char * */
    cJSON *record, *next;
    table_init(&services, sizeof(uint64_t), sizeof(char *));
    cJSON *copy = cJSON_Duplicate(records, true);
    cJSON_ArrayForEach(record, copy) *
        (const char **)table_at(&services, &(int64_t){ json_get_int(record, "pid", 0) }) =
        json_get_string(record, "service", "");
    for (record = records->child; record; record = next) {
        struct process_stat p;
        next = record->next;
        if (json_get_int(record, "agent_pid", 0) ||
            !process_stat((pid_t)json_get_int(record, "pid", 0), &p))
            continue;
        uint32_t row = table_find(&services, &(int64_t){ p.parent });
        if (row != TABLE_NONE && strcmp(*(const char **)table_value(&services, row),
                                        json_get_string(record, "service", "")) == 0)
            cJSON_Delete(cJSON_DetachItemViaPointer(records, record));
    }
    cJSON_Delete(copy);
    table_free(&services);
}

int target_list(const char *name, cJSON **records, struct error *err)
{
    char number[PID_TEXT_SIZE];
    struct client *daemon;
    int rc = client_open(LAUNCH_IF_NEEDED, &daemon, err);
    if (rc < 0)
        return rc;
    rc = list_by_name(daemon, name, records, err);
    if (rc == 0 && name && !cJSON_GetArraySize(*records) && find_claimed(name, number)) {
        cJSON_Delete(*records);
        *records = NULL;
        rc = list_by_name(daemon, number, records, err);
    }
    client_close(daemon);
    if (rc == 0 && cJSON_IsArray(*records))
        drop_registered_children(*records);
    return rc;
}

int target_costs(const char *name, struct profile **profile, cJSON **record, struct error *err)
{
    struct buffer body = { 0 };
    cJSON *result = NULL;
    int rc = target_call(name, "costs", NULL, &result, &body, err);
    if (rc == 0)
        rc = profile_decode(body.data, body.size, profile, err);
    buffer_free(&body);
    if (rc == 0 && record)
        *record = result;
    else
        cJSON_Delete(result);
    return rc;
}

int target_stacks(const char *name, cJSON **stacks, struct error *err)
{
    return target_call(name, "stacks", NULL, stacks, NULL, err);
}

static bool switches_on(const char *command)
{
    char verb[32], state[4], rest;
    return sscanf(command, "%31s %3s %c", verb, state, &rest) == 2 &&
           strncasecmp(verb, "instrumentation", strlen(verb)) == 0 && strcasecmp(state, "on") == 0;
}

int target_monitor(const char *name, const char *command, struct buffer *reply, struct error *err)
{
    cJSON *params = cJSON_CreateObject(), *result = NULL;
    json_add_string(params, "command", command);
    int rc = target_call(name, "monitor", params, &result, NULL, err);
    if (rc == -ESRCH && switches_on(command))
        return target_command(name, "on", err);
    if (rc == 0) {
        buffer_printf(reply, "%s", json_get_string(result, "output", ""));
        rc = receipt_check(json_get(result, "dump"), err);
    }
    cJSON_Delete(result);
    return rc;
}
