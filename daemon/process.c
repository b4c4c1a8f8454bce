#include "daemon/process.h"

#include <string.h>

#include "common/file.h"
#include "common/memory.h"

#define MAX_PROC_FILE 65536
#define FIELDS_FROM_STATE_TO_START 19
#define CGROUP_PREFIX "cgroup:"
#define CGROUP_MOUNT "/sys/fs/cgroup"

/* Returns the text, which is empty if it cannot be read. The caller frees it. */
static char *read_proc(pid_t pid, const char *name)
{
    struct buffer text = { 0 };
    char *path = xasprintf("/proc/%d/%s", pid, name);
    file_read(path, MAX_PROC_FILE, &text, NULL);
    free(path);
    return text.data ?: xstrdup("");
}

int64_t process_start_time(pid_t pid)
{
    char *text = read_proc(pid, "stat");
    const char *at = strrchr(text, ')'); /* the name before it may hold anything */
    if (at && strncmp(at, ") Z", 3) == 0)
        at = NULL;
    for (int i = 0; at && i <= FIELDS_FROM_STATE_TO_START; i++)
        at = strchr(at + 1, ' ');
    int64_t ticks = at ? strtoll(at, NULL, 10) : 0;
    free(text);
    return ticks;
}

static bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), wanted = strlen(suffix);
    return length >= wanted && strcmp(text + length - wanted, suffix) == 0;
}

void process_add_cgroup(cJSON *record, pid_t pid)
{
    char *text = read_proc(pid, "cgroup");
    char *line = strstr(text, ":name=systemd:") ?: strstr(text, "::");
    char *path = line ? strchr(line + 1, ':') + 1 : text + strlen(text);
    path[strcspn(path, "\n")] = '\0';
    json_set(record, "cgroup", cJSON_CreateString(path));
    for (char *part; (part = strsep(&path, "/"));) /* the innermost wins */
        if (ends_with(part, ".service") || ends_with(part, ".scope"))
            json_set(record, "unit", cJSON_CreateString(part));
    free(text);
}

static bool is_in_cgroup(const char *own, const char *wanted)
{
    if (strncmp(wanted, CGROUP_MOUNT, strlen(CGROUP_MOUNT)) == 0)
        wanted += strlen(CGROUP_MOUNT);
    own += strspn(own, "/");
    wanted += strspn(wanted, "/");
    size_t length = strlen(wanted);
    while (length && wanted[length - 1] == '/')
        length--;
    return strncmp(own, wanted, length) == 0 && (!length || !own[length] || own[length] == '/');
}

static bool has_pid(const cJSON *record, int64_t pid)
{
    const cJSON *pids = json_get(record, "pids");
    for (const cJSON *item = pids ? pids->child : NULL; item; item = item->next)
        if (json_int(item, -1) == pid)
            return true;
    return json_get_int(record, "pid", -1) == pid;
}

bool process_is_named(const cJSON *record, const char *target)
{
    size_t length = strlen(target);
    if (length && strspn(target, "0123456789") == length)
        return has_pid(record, strtoll(target, NULL, 10));
    if (strncmp(target, CGROUP_PREFIX, strlen(CGROUP_PREFIX)) == 0)
        return is_in_cgroup(json_get_string(record, "cgroup", ""), target + strlen(CGROUP_PREFIX));
    const char *unit = json_get_string(record, "unit", NULL);
    return strcmp(json_get_string(record, "service", ""), target) == 0 ||
           (unit && strncmp(unit, target, length) == 0 &&
            (!unit[length] || strcmp(unit + length, ".service") == 0));
}
