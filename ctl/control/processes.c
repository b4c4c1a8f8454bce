/* processes.c - finding running processes by name, systemd unit or cgroup. */
#include "ctl/control/processes.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/file.h"
#include "common/linux/process.h"

#define CGROUP_FILE_LIMIT (1 << 20)
#define CGROUP_MOUNT "/sys/fs/cgroup"
#define DELETED " (deleted)"

static bool has_name(pid_t pid, const char *name, const char *pattern)
{
    if (fnmatch(pattern, name, 0) == 0)
        return true;
    char link[32], program[PATH_MAX];
    snprintf(link, sizeof link, "/proc/%d/exe", pid);
    ssize_t length = readlink(link, program, sizeof program - 1);
    if (length <= 0)
        return false;
    program[length] = '\0';
    if (fnmatch("*" DELETED, program, 0) == 0)
        program[length - strlen(DELETED)] = '\0';
    return fnmatch(pattern, strchr(pattern, '/') ? program : basename(program), 0) == 0;
}

static bool is_in_unit(const char *path, const char *unit)
{
    char *exact = xasprintf("*/%s", unit), *service = xasprintf("*/%s.service", unit);
    bool named_in_full = fnmatch("*.@(service|scope|slice)", unit, FNM_EXTMATCH) == 0;
    bool inside =
        fnmatch(named_in_full ? exact : service, path, FNM_LEADING_DIR | FNM_NOESCAPE) == 0;
    free(exact);
    free(service);
    return inside;
}

static bool is_in_cgroup(const char *path, const char *cgroup)
{
    if (strncmp(cgroup, CGROUP_MOUNT "/", strlen(CGROUP_MOUNT "/")) == 0)
        cgroup += strlen(CGROUP_MOUNT);
    cgroup += strspn(cgroup, "/");
    path += strspn(path, "/");
    size_t length = strlen(cgroup);
    while (length && cgroup[length - 1] == '/')
        length--;
    return strncmp(path, cgroup, length) == 0 && (path[length] == '\0' || path[length] == '/');
}

/* Each line of /proc/PID/cgroup is NUMBER:CONTROLLERS:PATH, for one hierarchy. */
static bool any_cgroup(pid_t pid, bool (*test)(const char *path, const char *wanted),
                       const char *wanted)
{
    char name[32], *rest = NULL;
    struct buffer text = { 0 };
    struct error ignored;
    bool found = false;
    snprintf(name, sizeof name, "/proc/%d/cgroup", pid);
    if (file_read(name, CGROUP_FILE_LIMIT, &text, &ignored) == 0)
        rest = text.data;
    for (char *line; !found && (line = strsep(&rest, "\n"));)
        found = strstr(line, ":/") && test(strstr(line, ":/") + 1, wanted);
    buffer_free(&text);
    return found;
}

static bool is_ours(const char *name)
{
    return fnmatch("livegrind?(d|-*)", name, FNM_EXTMATCH) == 0;
}

static bool matches(pid_t pid, const struct process_filter *filter)
{
    struct process_stat p;
    if (!process_stat(pid, &p) || is_ours(p.name) || (p.state == 'Z' && p.threads <= 1))
        return false;
    return (!filter->name || has_name(pid, p.name, filter->name)) &&
           (!filter->unit || any_cgroup(pid, is_in_unit, filter->unit)) &&
           (!filter->cgroup || any_cgroup(pid, is_in_cgroup, filter->cgroup));
}

static int compare_pids(const void *a, const void *b)
{
    return *(const pid_t *)a - *(const pid_t *)b;
}

static bool has_ancestor_in(pid_t pid, const pid_vector *sorted)
{
    for (struct process_stat p; process_stat(pid, &p) && p.parent; pid = p.parent)
        if (bsearch(&p.parent, sorted->items, sorted->count, sizeof pid, compare_pids))
            return true;
    return false;
}

void processes_keep_eldest(pid_vector *list)
{
    pid_vector eldest = { 0 };
    if (list->count < 2)
        return;
    qsort(list->items, list->count, sizeof *list->items, compare_pids);
    for (size_t i = 0; i < list->count; i++)
        if (!has_ancestor_in(list->items[i], list))
            vector_push(&eldest, list->items[i]);
    vector_free(list);
    *list = eldest;
}

void processes_find(const struct process_filter *filter, pid_vector *out)
{
    DIR *proc = opendir("/proc");
    if (!proc)
        return;
    for (struct dirent *entry; (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && matches(pid, filter))
            vector_push(out, pid);
    }
    closedir(proc);
    processes_keep_eldest(out);
}
