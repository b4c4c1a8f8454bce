#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/linux/cgroup.h"
#include "common/linux/process.h"
#include "common/memory.h"
#include "daemon/registry.h"
#include "schema/protocol/frame.h"

#define MAX_PER_USER 4096
#define MAX_RECORD_MEMBERS 256
#define MAX_RECORD_BYTES (512 << 10)
#define AWAIT_AGENTS_MS 3000

static char *file_of(const struct target *t)
{
    return xasprintf("%s/%s-%d", t->all->folder, t->kind == TARGET_PRELOADED ? "process" : "agent",
                     t->holder);
}

/* In clock ticks since boot, which tells a process from a later one with its id. 0 if it is gone.
 */
static int64_t start_time_of(pid_t pid)
{
    struct process_stat p;
    return process_stat(pid, &p) && p.state != 'Z' ? (int64_t)p.start_ticks : 0;
}

/* Not synced: it only has to outlast the daemon, not the machine. */
static void save(const struct target *t)
{
    cJSON *saved = cJSON_CreateObject();
    json_add_int(saved, "pid", t->holder);
    json_add_int(saved, "start_time", start_time_of(t->holder));
    json_add_int(saved, "uid", t->uid);
    if (t->kind == TARGET_PRELOADED)
        cJSON_AddItemReferenceToObject(saved, "record", t->record);
    char *path = file_of(t);
    FILE *file = fopen(path, "we");
    if (file) {
        json_print(file, saved);
        fclose(file);
    }
    free(path);
    cJSON_Delete(saved);
}

static void on_watch_closed(uv_handle_t *handle)
{
    struct target *t = handle->data;
    close(t->pidfd);
    free(t);
}

static void remove_target(struct target *t)
{
    struct targets *all = t->all;
    char *path = file_of(t);
    if (!all->closed)
        unlink(path);
    free(path);
    TAILQ_REMOVE(&all->list, t, link);
    all->count--;
    all->awaited -= t->kind == TARGET_AWAITED;
    cJSON_Delete(t->record);
    if (t->kind == TARGET_AGENT)
        free(t);
    else
        uv_close((uv_handle_t *)&t->exit_watch, on_watch_closed);
}

static void on_exit_seen(uv_poll_t *watch, int status, int events)
{
    (void)status, (void)events;
    struct target *t = watch->data;
    struct targets *all = t->all;
    remove_target(t);
    route_release(all);
}

/* Drops the registration that a new one by the same process replaces, and keeps users in bounds. */
static int make_room(struct targets *all, enum target_kind kind, const struct caller *caller,
                     struct error *err)
{
    enum target_kind replaced = kind == TARGET_AGENT ? TARGET_AWAITED : kind;
    size_t own = 0;
    for (struct target *t = TAILQ_FIRST(&all->list), *next; t; t = next) {
        next = TAILQ_NEXT(t, link);
        if (t->kind == replaced && t->holder == caller->pid)
            remove_target(t);
        else
            own += t->uid == caller->uid;
    }
    if (own >= MAX_PER_USER)
        return error_set(err, EDQUOT, "one user may have at most %d targets", MAX_PER_USER);
    return 0;
}

static struct target *add_target(struct targets *all, enum target_kind kind,
                                 const struct caller *caller, const cJSON *record,
                                 struct error *err)
{
    if (all->closed) {
        error_format(err, EAGAIN, "the daemon is stopping; try again");
        return NULL;
    }
    if (make_room(all, kind, caller, err) < 0)
        return NULL;
    int pidfd = kind == TARGET_AGENT ? -1 : pidfd_open(caller->pid, 0);
    if (kind != TARGET_AGENT && pidfd < 0) {
        error_format(err, errno, "cannot follow process %d: %m", caller->pid);
        return NULL;
    }
    struct target *t = xcalloc(1, sizeof *t);
    *t = (struct target){ all, kind, caller->uid, caller->pid, .pidfd = pidfd };
    t->record = cJSON_CreateObject();
    TAILQ_INIT(&t->queue);
    TAILQ_INSERT_TAIL(&all->list, t, link);
    all->count++;
    all->awaited += kind == TARGET_AWAITED;
    if (pidfd >= 0) {
        uv_poll_init(all->loop, &t->exit_watch, pidfd);
        t->exit_watch.data = t;
        uv_poll_start(&t->exit_watch, UV_READABLE, on_exit_seen);
    }
    json_add_int(t->record, "pid", caller->pid);
    json_add_string(t->record, "service", "");
    json_add_string(t->record, "state", "off");
    if (target_update(t, record, err) == 0)
        return t;
    remove_target(t);
    return NULL;
}

/* Returns a copy of the record with the changes made, or NULL if that is too large. */
static cJSON *changed_record(const cJSON *record, const cJSON *changes)
{
    if (cJSON_GetArraySize(record) + cJSON_GetArraySize(changes) > MAX_RECORD_MEMBERS)
        return NULL;
    cJSON *copy = cJSON_Duplicate(record, true);
    for (const cJSON *item = changes && cJSON_IsObject(changes) ? changes->child : NULL; item;
         item = item->next)
        json_set(copy, item->string, cJSON_Duplicate(item, true));
    char *text = cJSON_PrintUnformatted(copy);
    bool fits = strlen(text) <= MAX_RECORD_BYTES;
    free(text);
    if (!fits)
        cJSON_Delete(copy);
    return fits ? copy : NULL;
}

static void add_cgroup(cJSON *record)
{
    char *path = cgroup_of((pid_t)json_get_int(record, "pid", 0)), *unit = cgroup_unit(path);
    json_set(record, "cgroup", cJSON_CreateString(path));
    cJSON_DeleteItemFromObjectCaseSensitive(record, "unit");
    json_add_string(record, "unit", unit);
    free(unit);
    free(path);
}

int target_update(struct target *t, const cJSON *changes, struct error *err)
{
    cJSON *record = changed_record(t->record, changes);
    if (!record)
        return error_set(err, EMSGSIZE,
                         "a target's record may have at most %d members and %d bytes",
                         MAX_RECORD_MEMBERS, MAX_RECORD_BYTES);
    cJSON_Delete(t->record);
    t->record = record;
    if (t->kind == TARGET_PRELOADED)
        json_set(t->record, "pid", json_new_int(t->holder));
    json_set(t->record, "agent_pid", json_new_int(t->kind == TARGET_AGENT ? t->holder : 0));
    json_set(t->record, "uid", json_new_int(t->uid));
    if (!*json_get_string(t->record, "cgroup", "") || json_get(changes, "pid") ||
        json_get(changes, "cgroup"))
        add_cgroup(t->record);
    return 0;
}

struct target *targets_add_agent(struct targets *all, const struct caller *caller,
                                 struct connection *connection, const cJSON *record,
                                 struct error *err)
{
    if (json_get_int(record, "pid", 0) <= 0) {
        error_format(err, EINVAL, "an agent's record needs the pid of its target");
        return NULL;
    }
    struct target *t = add_target(all, TARGET_AGENT, caller, record, err);
    if (t) {
        t->connection = connection;
        save(t);
        route_release(all);
    }
    return t;
}

void target_remove_agent(struct target *t)
{
    route_abandon(t);
    remove_target(t);
}

int targets_add_process(struct targets *all, const struct caller *caller, const cJSON *record,
                        struct error *err)
{
    struct target *t = add_target(all, TARGET_PRELOADED, caller, record, err);
    if (t)
        save(t);
    return t ? 0 : -err->code;
}

static void restore(struct targets *all, const char *name)
{
    struct buffer text = { 0 };
    cJSON *saved = NULL;
    char *path = xasprintf("%s/%s", all->folder, name);
    if (file_read(path, FRAME_MAX_REQUEST, &text, NULL) == 0)
        json_parse(text.data, text.size, &saved, NULL);
    const cJSON *record = json_get(saved, "record");
    struct caller caller = { .uid = json_get_int(saved, "uid", 0),
                             .pid = (pid_t)json_get_int(saved, "pid", 0) };
    int64_t start_time = start_time_of(caller.pid);
    if (!start_time || start_time != json_get_int(saved, "start_time", 0) ||
        !add_target(all, record ? TARGET_PRELOADED : TARGET_AWAITED, &caller, record, NULL))
        unlink(path);
    cJSON_Delete(saved);
    buffer_free(&text);
    free(path);
}

static void remove_unconnected(struct targets *all, bool preloaded_too)
{
    for (struct target *t = TAILQ_FIRST(&all->list), *next; t; t = next) {
        next = TAILQ_NEXT(t, link);
        if (t->kind == TARGET_AWAITED || (preloaded_too && t->kind == TARGET_PRELOADED))
            remove_target(t);
    }
    route_release(all);
}

static void on_patience_ended(uv_timer_t *timer)
{
    remove_unconnected(timer->data, false);
}

struct targets *targets_open(uv_loop_t *loop, const char *state_folder)
{
    struct targets *all = xcalloc(1, sizeof *all);
    all->loop = loop;
    all->folder = xasprintf("%s/targets", state_folder);
    TAILQ_INIT(&all->list);
    TAILQ_INIT(&all->held);
    mkdir(all->folder, 0700);
    DIR *folder = opendir(all->folder);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            restore(all, entry->d_name);
    if (folder)
        closedir(folder);
    uv_update_time(loop);
    uv_timer_init(loop, &all->patience);
    all->patience.data = all;
    uv_timer_start(&all->patience, on_patience_ended, AWAIT_AGENTS_MS, 0);
    return all;
}

void targets_close(struct targets *all)
{
    all->closed = true;
    remove_unconnected(all, true);
    uv_close((uv_handle_t *)&all->patience, NULL);
}

void targets_free(struct targets *all)
{
    free(all->folder);
    free(all);
}

size_t targets_count(const struct targets *all)
{
    return all->count;
}
