/* naming.c - which process a target's name means.
 *
 * Any user can give a process any name, by preloading or by renaming it. So the choice of another
 * user's process stands only while no third user's answers to the name as well. */
#include <unistd.h>

#include "common/linux/cgroup.h"
#include "common/linux/process.h"
#include "common/linux/search.h"
#include "ctl/control/target.h"

/* The process wrote these itself, and must not steer an agent that has more rights than it has. */
static void apply_registered(const cJSON *record, struct options *o)
{
    static const char *const left_out[] = { "for",           "every",          "quiet",
                                            "instr-atstart", "instr-at-start", NULL };
    const cJSON *word, *words = json_get(record, "options");
    cJSON_ArrayForEach(word, words)
    {
        struct options alone;
        struct error ignored;
        char *one[] = { cJSON_GetStringValue(word), NULL };
        if (!*one || options_word_is(*one, left_out))
            continue;
        options_init(&alone);
        options_parse_words(&alone, one, &ignored);
        if (!options_name_files(&alone))
            options_parse_words(o, one, &ignored);
        options_free(&alone);
    }
}

static int refuse_ambiguous(const char *name, struct pid_list *found, struct error *err)
{
    char *list = processes_describe(found);
    int rc = error_set(err, ENOTUNIQ, "%s matches %zu unrelated processes: %s; give one pid", name,
                       found->pids.count, list);
    free(list);
    return rc;
}

/* A unit's first process is often root's, and starts the service as another user. */
static void add_rivals(const struct process_filter *filter, uid_t owner, struct pid_list *found)
{
    struct pid_list others = { 0 };
    pid_t chosen = found->pids.items[0];
    processes_find(filter, &others);
    for (size_t i = 0; i < others.pids.count; i++) {
        pid_t other = others.pids.items[i];
        if (process_owner(other) != owner && !process_descends_from(other, chosen) &&
            !(filter->unit && process_descends_from(chosen, other)))
            vector_push(&found->pids, other);
    }
    vector_free(&others.pids);
}

/* `owner` is the user on whose word the name means `chosen`. */
static int check_undisputed(const char *name, pid_t chosen, uid_t owner, struct error *err)
{
    if (owner == 0 || owner == getuid() || target_pid(name) || cgroup_named_by(name))
        return 0;
    struct pid_list found = { 0 };
    vector_push(&found.pids, chosen);
    add_rivals(&(struct process_filter){ .unit = name }, owner, &found);
    if (found.pids.count == 1)
        add_rivals(&(struct process_filter){ .name = name }, owner, &found);
    int rc = found.pids.count > 1 ? refuse_ambiguous(name, &found, err) : 0;
    vector_free(&found.pids);
    return rc;
}

static int check_record(const char *name, const cJSON *record, struct error *err)
{
    return check_undisputed(name, (pid_t)json_get_int(record, "pid", 0),
                            (uid_t)json_get_int(record, "uid", 0), err);
}

int target_check_agents(const char *name, const cJSON *records, struct error *err)
{
    const cJSON *agent = NULL, *record;
    cJSON_ArrayForEach(record, records)
    {
        if (json_get_int(record, "agent_pid", 0) &&
            (!agent || json_get_int(record, "uid", 0) == getuid()))
            agent = record;
    }
    if (!agent || json_get_int(agent, "uid", 0) == getuid() || target_pid(name))
        return 0;
    struct pid_list found = { 0 };
    cJSON_ArrayForEach(record, records)
    {
        if (record == agent || json_get_int(record, "uid", 0) != json_get_int(agent, "uid", 0))
            vector_push(&found.pids, (pid_t)json_get_int(record, "pid", 0));
    }
    int rc =
        found.pids.count > 1 ? refuse_ambiguous(name, &found, err) : check_record(name, agent, err);
    vector_free(&found.pids);
    return rc;
}

/* Returns whether a user could have arranged the answer. */
static bool find_running(const char *name, struct pid_list *found)
{
    if (target_pid(name)) {
        vector_push(&found->pids, target_pid(name));
        return false;
    }
    if (cgroup_named_by(name)) {
        processes_find(&(struct process_filter){ .cgroup = cgroup_named_by(name) }, found);
        return false;
    }
    processes_find(&(struct process_filter){ .unit = name }, found);
    if (found->pids.count)
        return cgroup_is_users(found->pids.items[0]);
    processes_find(&(struct process_filter){ .name = name }, found);
    return false; /* since all of that name have been found */
}

static int choose(const char *name, const cJSON *records, pid_t *pid, struct error *err)
{
    const cJSON *record;
    struct pid_list found = { 0 };
    cJSON_ArrayForEach(record, records)
        vector_push(&found.pids, (pid_t)json_get_int(record, "pid", 0));
    processes_keep_eldest(&found);
    bool doubtful = !found.pids.count && find_running(name, &found);
    processes_prefer_own(&found);

    int rc;
    if (!found.pids.count) {
        rc = error_set(err, ESRCH,
                       "no such process, service, unit or cgroup: %s; 'livegrind status' and 'ps "
                       "-e' list those that are running",
                       name);
    } else if (found.pids.count > 1) {
        rc = refuse_ambiguous(name, &found, err);
    } else {
        *pid = found.pids.items[0];
        rc = doubtful ? check_undisputed(name, *pid, process_owner(*pid), err) : 0;
    }
    vector_free(&found.pids);
    return rc;
}

int target_resolve(const char *name, const cJSON *records, pid_t *pid, struct options *registered,
                   struct error *err)
{
    int rc = choose(name, records, pid, err);
    for (const cJSON *record = records ? records->child : NULL; record && rc == 0;
         record = record->next) {
        if (json_get_int(record, "pid", 0) != *pid)
            continue;
        rc = check_record(name, record, err);
        if (rc == 0 && registered && !json_get_int(record, "agent_pid", 0))
            apply_registered(record, registered);
    }
    return rc;
}
