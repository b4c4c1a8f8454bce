/* attach.c - switching a target on, with a new agent where it has none. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "ctl/control/target.h"
#include "ctl/control/usher.h"

#define ENDING_TRIES 300
#define ENDING_PAUSE_US 10000

/* Whom Ctrl-C is for: the agent that we started, else the target. */
static struct {
    const char *name;
    _Atomic pid_t agent;
    sigset_t signals;
} interrupt;

static void *await_interrupt(void *unused)
{
    struct error ignored;
    int number;
    sigwait(&interrupt.signals, &number);
    pthread_sigmask(SIG_UNBLOCK, &interrupt.signals, NULL); /* a second one ends this process */
    /* The first may have come before there was an agent to tell. */
    while (interrupt.agent
               ? kill(interrupt.agent, SIGTERM) < 0
               : target_call(interrupt.name, "detach", NULL, NULL, NULL, &ignored) == -ESRCH)
        usleep(1000);
    while (pause() < 0) {
    }
    return unused;
}

static void end_early_on_interrupt(const char *name)
{
    pthread_t thread;
    interrupt.name = name;
    sigemptyset(&interrupt.signals);
    sigaddset(&interrupt.signals, SIGINT);
    sigaddset(&interrupt.signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &interrupt.signals, NULL);
    if (pthread_create(&thread, NULL, await_interrupt, NULL) == 0)
        pthread_detach(thread);
    else
        pthread_sigmask(SIG_UNBLOCK, &interrupt.signals, NULL);
}

static int switch_on(const char *name, const struct options *o, bool wait, cJSON **record,
                     struct buffer *body, struct error *err)
{
    cJSON *params = cJSON_CreateObject();
    agent_add_options(params, o);
    cJSON_AddBoolToObject(params, "wait", wait);
    cJSON_AddBoolToObject(params, "concurrent", wait);
    cJSON_AddBoolToObject(params, "profile", wait);
    return target_call(name, "on", params, record, body, err);
}

static int start_agent(pid_t pid, const struct options *o, bool wait, cJSON **record,
                       struct buffer *body, struct error *err)
{
    struct agent agent;
    int rc = usher_spawn_agent(&agent, pid, err);
    if (rc < 0)
        return rc;
    agent_start(&agent, pid, o, NULL);
    rc = agent_call(&agent, "agent.ready", NULL, wait ? NULL : record, NULL, err);
    bool ends = rc < 0;
    if (rc == 0 && wait) {
        cJSON *params = cJSON_CreateObject();
        cJSON_AddTrueToObject(params, "profile");
        interrupt.agent = agent.pid;
        rc = agent_call(&agent, "agent.wait", params, record, body, err);
        interrupt.agent = 0;
        ends = rc == 0;
    }
    agent_release(&agent, ends);
    return rc;
}

/* The options that a process has registered come first, so that the user's own win. */
static int gather_options(const char *name, const struct options *given, pid_t *pid,
                          struct options *all, struct error *err)
{
    cJSON *records;
    int rc = target_list(name, &records, err);
    if (rc < 0)
        return rc;
    rc = target_resolve(name, records, pid, all, err);
    cJSON_Delete(records);
    for (size_t i = 0; i < given->words.count; i++)
        vector_push(&all->words, xstrdup(given->words.items[i]));
    return rc;
}

int target_on(const char *name, const struct options *o, bool wait, cJSON **record,
              struct buffer *body, struct error *err)
{
    if (wait)
        end_early_on_interrupt(name);
    int rc = switch_on(name, o, wait, record, body, err);
    /* An agent that was just ending makes way for a new one. */
    for (int tries = 0; rc == -ESHUTDOWN && tries < ENDING_TRIES && usleep(ENDING_PAUSE_US) == 0;
         tries++)
        rc = switch_on(name, o, wait, record, body, err);
    if (rc == -EPIPE && !wait)
        rc = switch_on(name, o, wait, record, body, err);
    if (rc != -ESRCH)
        return rc;

    pid_t pid = 0;
    struct options all;
    options_init(&all);
    rc = gather_options(name, o, &pid, &all, err);
    if (rc == 0)
        rc = start_agent(pid, &all, wait, record, body, err);
    options_free(&all);
    if (rc != -EALREADY)
        return rc;

    /* It has an agent after all, under another name or from a command that raced with this one. */
    char number[PID_TEXT_SIZE];
    snprintf(number, sizeof number, "%d", pid);
    return switch_on(number, o, wait, record, body, err);
}
