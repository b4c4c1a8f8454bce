/* watch.c - `livegrind watch`: gives an agent to each process that a [service] rule matches. The
 * agents keep the schedules. Each is tied to this process, and dumps and detaches when it ends. */
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/linux/cgroup.h"
#include "common/linux/process.h"
#include "common/linux/search.h"
#include "common/linux/user.h"
#include "ctl/command.h"
#include "ctl/control/agent.h"
#include "ctl/control/usher.h"
#include "ctl/terminal.h"
#include "schema/options/config.h"
#include "schema/protocol/claim.h"
#include "schema/protocol/paths.h"

#define SCAN_NS NS_PER_SECOND
#define FIRST_RETRY_NS NS_PER_SECOND
#define LAST_RETRY_NS (600 * NS_PER_SECOND)
#define ATTACH_PATIENCE_MS 60000
#define NEVER INT64_MAX

/* A process that a rule has matched. */
struct charge {
    pid_t pid;
    uint64_t start_ticks;
    const struct config_service *rule;
    struct agent agent;             /* without a client while it has none */
    int64_t due_ns, retry_after_ns; /* of the next attempt to attach */
};

struct rule_state {
    bool has_user, disputed;
    uid_t user;
};

struct watch {
    const char *path;
    struct config *config;
    VECTOR(struct charge) charges;
    struct rule_state *states; /* one for each of the configuration's services */
};

static void retry_later(struct charge *c)
{
    c->retry_after_ns = c->retry_after_ns ? 2 * c->retry_after_ns : FIRST_RETRY_NS;
    if (c->retry_after_ns > LAST_RETRY_NS)
        c->retry_after_ns = LAST_RETRY_NS;
    c->due_ns = clock_ns(CLOCK_MONOTONIC) + c->retry_after_ns;
}

static int ensure_daemon(struct error *err)
{
    int fd = launch_connect(LAUNCH_IF_NEEDED, err);
    return fd < 0 ? fd : close(fd);
}

static int start_agent(struct charge *c, struct error *err)
{
    struct options o;
    options_init(&o);
    int rc = options_set(&o, "service", c->rule->name, err);
    if (rc == 0)
        rc = options_parse_text(&o, c->rule->options ?: "", err);
    if (rc == 0)
        rc = ensure_daemon(err);
    if (rc == 0)
        rc = usher_spawn_agent(&c->agent, c->pid, err);
    if (rc == 0) {
        cJSON *params = cJSON_CreateObject();
        cJSON_AddTrueToObject(params, "tied");
        agent_start(&c->agent, c->pid, &o, params);
        client_set_timeout(c->agent.client, ATTACH_PATIENCE_MS);
        rc = agent_call(&c->agent, "agent.ready", NULL, NULL, NULL, err);
    }
    options_free(&o);
    return rc;
}

/* A process that somebody else is profiling is left to them until they are done. */
static void attach_if_due(struct charge *c)
{
    struct error err;
    if (c->agent.client || clock_ns(CLOCK_MONOTONIC) < c->due_ns || claim_holder(c->pid))
        return;
    if (start_agent(c, &err) == 0) {
        terminal_message("%s: attached to process %d", c->rule->name, c->pid);
        return;
    }
    agent_release(&c->agent, false);
    retry_later(c);
    terminal_message("%s: %s (next try in %s)", c->rule->name, err.message,
                     format_duration(c->retry_after_ns).text);
}

static void adopt(struct watch *w, const struct config_service *rule, pid_t pid)
{
    struct process_stat p;
    if (!process_stat(pid, &p))
        return;
    for (size_t i = 0; i < w->charges.count; i++)
        if (w->charges.items[i].pid == pid && w->charges.items[i].start_ticks == p.start_ticks)
            return;
    vector_push(&w->charges,
                (struct charge){ .pid = pid, .start_ticks = p.start_ticks, .rule = rule });
}

/* An agent that ended in good order was detached, or had done what its rule asked. */
static void lose_agent(struct charge *c, int status)
{
    agent_release(&c->agent, false);
    c->due_ns = NEVER;
    if (status != 0)
        retry_later(c);
    terminal_message("%s: %s process %d", c->rule->name,
                     status ? "lost the agent of" : "finished with", c->pid);
}

static void reap_agents(struct watch *w)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        for (size_t i = 0; i < w->charges.count; i++)
            if (w->charges.items[i].agent.client && w->charges.items[i].agent.pid == pid)
                lose_agent(&w->charges.items[i], status);
    /* An usher's agent is not our child, and leaves no status. */
    for (struct charge *c = w->charges.items; c < w->charges.items + w->charges.count; c++)
        if (c->agent.client && !process_stat(c->agent.pid, &(struct process_stat){ 0 }))
            lose_agent(c, 0);
}

static bool is_needed(const struct charge *c)
{
    struct process_stat p;
    return c->rule &&
           (c->agent.client || (process_stat(c->pid, &p) && p.start_ticks == c->start_ticks));
}

static void prune(struct watch *w)
{
    size_t kept = 0;
    for (size_t i = 0; i < w->charges.count; i++)
        if (is_needed(&w->charges.items[i]))
            w->charges.items[kept++] = w->charges.items[i];
        else
            agent_release(&w->charges.items[i].agent, false);
    w->charges.count = kept;
}

/* Whether the processes are of several users, one of whom may have made theirs fit the rule. */
static bool is_disputed(const struct config_service *rule, const struct pid_list *found)
{
    if (rule->user || rule->cgroup)
        return false;
    bool mixed = false, self_named = !rule->unit;
    for (size_t i = 0; found->pids.count > 1 && i < found->pids.count; i++) {
        mixed |= process_owner(found->pids.items[i]) != process_owner(found->pids.items[0]);
        self_named = self_named || cgroup_is_users(found->pids.items[i]);
    }
    return mixed && self_named;
}

static void apply_rule(struct watch *w, const struct config_service *rule, struct rule_state *state)
{
    struct pid_list found = { 0 };
    processes_find(&(struct process_filter){ rule->match, rule->unit, rule->cgroup,
                                             state->has_user ? &state->user : NULL },
                   &found);
    processes_prefer_own(&found);
    bool disputed = is_disputed(rule, &found);
    if (disputed && !state->disputed) {
        char *list = processes_describe(&found);
        terminal_message("%s: not attaching, since processes of several users match: %s; add "
                         "user = NAME to the rule, or user = * for all",
                         rule->name, list);
        free(list);
    }
    state->disputed = disputed;
    for (size_t i = 0; !disputed && i < found.pids.count; i++)
        adopt(w, rule, found.pids.items[i]);
    vector_free(&found.pids);
}

static void scan(struct watch *w)
{
    struct error ignored;
    reap_agents(w);
    prune(w);
    for (size_t i = 0; i < w->config->services.count; i++)
        apply_rule(w, &w->config->services.items[i], &w->states[i]);
    for (size_t i = 0; i < w->charges.count; i++)
        attach_if_due(&w->charges.items[i]);
    if (w->charges.count)
        ensure_daemon(&ignored); /* agents start none, and pause without one */
}

static bool same_text(const char *a, const char *b)
{
    return strcmp(a ?: "", b ?: "") == 0;
}

static const struct config_service *find_same_rule(const struct config *config,
                                                   const struct config_service *old)
{
    for (size_t i = 0; i < config->services.count; i++) {
        const struct config_service *r = &config->services.items[i];
        if (same_text(r->name, old->name) && same_text(r->match, old->match) &&
            same_text(r->unit, old->unit) && same_text(r->cgroup, old->cgroup) &&
            same_text(r->user, old->user) && same_text(r->options, old->options))
            return r;
    }
    return NULL;
}

/* Agents whose rule has not changed carry on undisturbed. */
static int load(struct watch *w, struct error *err)
{
    struct config *config;
    int rc = config_load(w->path, &config, err);
    if (rc < 0)
        return rc;
    for (size_t i = 0; i < w->charges.count; i++)
        w->charges.items[i].rule = find_same_rule(config, w->charges.items[i].rule);
    prune(w);
    config_free(w->config);
    w->config = config;
    size_t rules = config->services.count;
    free(w->states);
    w->states = xcalloc(rules, sizeof *w->states);
    for (size_t i = 0; i < rules; i++) {
        const char *user = config->services.items[i].user;
        w->states[i].has_user = user && strcmp(user, "*") != 0;
        if (w->states[i].has_user && !user_find(user, &w->states[i].user))
            w->states[i].user = (uid_t)-1;
    }
    terminal_message("watching for %zu service%s of %s", rules, rules == 1 ? "" : "s", w->path);
    return 0;
}

static void serve(struct watch *w, const sigset_t *signals)
{
    for (int number = 0; number != SIGTERM && number != SIGINT;) {
        struct error err;
        if (number == SIGHUP && load(w, &err) < 0)
            terminal_message("%s; the old rules stay in force", err.message);
        scan(w);
        number =
            sigtimedwait(signals, NULL, &(struct timespec){ .tv_sec = SCAN_NS / NS_PER_SECOND });
    }
    sigprocmask(SIG_UNBLOCK, signals, NULL);
    for (size_t i = 0; i < w->charges.count; i++)
        agent_release(&w->charges.items[i].agent, false);
    while (wait(NULL) > 0) {
    }
}

static int run(struct invocation *call, struct error *err)
{
    struct watch w = { 0 };
    struct paths paths;
    int rc = command_parse(call, &w, err);
    if (rc < 0 || (rc = paths_find(&paths, paths_default_scope(), err)) < 0)
        return rc;
    w.path = w.path ?: paths.config;
    if (access(w.path, R_OK) < 0)
        return error_set(err, errno,
                         "cannot read %s: %m; put a [service NAME] section there, or give --config",
                         w.path);

    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGCHLD, SIG_DFL);
    if ((rc = load(&w, err)) == 0)
        serve(&w, &signals);
    config_free(w.config);
    free(w.states);
    vector_free(&w.charges);
    return rc;
}

static const struct flag flags[] = {
    FLAG("config", "FILE", "read the rules from FILE [the daemon's livegrind.conf]", flag_text,
         struct watch, path),
    { 0 },
};

const struct command command_watch = {
    .name = "watch",
    .summary = "profile the services that livegrind.conf lists",
    .description =
        "Attaches to each process that a [service NAME] section matches, with that section's "
        "options, and finds it again after a restart. It stays in the foreground. SIGHUP "
        "reloads the rules; SIGTERM dumps and detaches.",
    .groups = (const struct flag_group[]){ { .flags = flags }, { 0 } },
    .run = run,
};
