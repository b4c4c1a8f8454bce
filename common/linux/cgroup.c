#include "common/linux/cgroup.h"

#include <fnmatch.h>
#include <string.h>

#include "common/linux/proc.h"

#define MOUNT "/sys/fs/cgroup"
#define PREFIX "cgroup:"

/* Each line of /proc/PID/cgroup is NUMBER:CONTROLLERS:PATH, for one hierarchy. */
char *cgroup_of(pid_t pid)
{
    struct buffer text = { 0 };
    proc_read(pid, "cgroup", &text);
    const char *line = strstr(text.data, ":name=systemd:") ?: strstr(text.data, "::");
    const char *start = line ? strchr(line + 1, ':') + 1 : "";
    char *path = xasprintf("%.*s", (int)strcspn(start, "\n"), start);
    buffer_free(&text);
    return path;
}

bool cgroup_any(pid_t pid, cgroup_test *test, const char *wanted)
{
    struct buffer text = { 0 };
    bool found = false;
    proc_read(pid, "cgroup", &text);
    for (char *rest = text.data, *line; !found && (line = strsep(&rest, "\n"));)
        found = strstr(line, ":/") && test(strstr(line, ":/") + 1, wanted);
    buffer_free(&text);
    return found;
}

char *cgroup_unit(const char *path)
{
    char *copy = xstrdup(path), *rest = copy, *innermost = NULL;
    for (char *part; (part = strsep(&rest, "/"));)
        if (fnmatch("*.@(service|scope)", part, FNM_EXTMATCH) == 0)
            innermost = part;
    char *unit = innermost ? xstrdup(innermost) : NULL;
    free(copy);
    return unit;
}

const char *cgroup_named_by(const char *target)
{
    return strncmp(target, PREFIX, strlen(PREFIX)) == 0 ? target + strlen(PREFIX) : NULL;
}

static bool starts_with_folder(const char *path, const char *folder, size_t length)
{
    return strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/');
}

bool cgroup_is_below(const char *path, const char *wanted)
{
    if (starts_with_folder(wanted, MOUNT, strlen(MOUNT)))
        wanted += strlen(MOUNT);
    wanted += strspn(wanted, "/");
    size_t length = strlen(wanted);
    while (length && wanted[length - 1] == '/')
        length--;
    return !length || starts_with_folder(path + strspn(path, "/"), wanted, length);
}

bool cgroup_is_in_unit(const char *path, const char *wanted)
{
    bool named_in_full = fnmatch("*.@(service|scope|slice)", wanted, FNM_EXTMATCH) == 0;
    char *pattern = xasprintf("*/%s%s", wanted, named_in_full ? "" : ".service");
    bool inside = fnmatch(pattern, path, FNM_LEADING_DIR | FNM_NOESCAPE) == 0;
    free(pattern);
    return inside;
}

bool cgroup_is_users(pid_t pid)
{
    return cgroup_any(pid, cgroup_is_in_unit, "user@*");
}
