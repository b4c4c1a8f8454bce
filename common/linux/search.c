#include "common/linux/search.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/linux/cgroup.h"
#include "common/linux/process.h"
#include "common/linux/tracing.h"
#include "common/linux/user.h"

#define DELETED " (deleted)"
#define MOST_DESCRIBED 8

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

static bool matches(pid_t pid, const struct process_filter *filter)
{
    struct process_stat p;
    if (!process_stat(pid, &p) || process_is_ours(p.name) || (p.state == 'Z' && p.threads <= 1))
        return false;
    return (!filter->name || has_name(pid, p.name, filter->name)) &&
           (!filter->unit || cgroup_any(pid, cgroup_is_in_unit, filter->unit)) &&
           (!filter->cgroup || cgroup_any(pid, cgroup_is_below, filter->cgroup)) &&
           (!filter->user || process_owner(pid) == *filter->user);
}

static int compare_pids(const void *a, const void *b)
{
    return *(const pid_t *)a - *(const pid_t *)b;
}

static bool has_ancestor_in(pid_t pid, const struct pid_list *sorted)
{
    for (struct process_stat p; process_stat(pid, &p) && p.parent; pid = p.parent)
        if (bsearch(&p.parent, sorted->pids.items, sorted->pids.count, sizeof pid, compare_pids))
            return true;
    return false;
}

void processes_keep_eldest(struct pid_list *list)
{
    struct pid_list eldest = { 0 };
    if (list->pids.count < 2)
        return;
    qsort(list->pids.items, list->pids.count, sizeof(pid_t), compare_pids);
    for (size_t i = 0; i < list->pids.count; i++)
        if (!has_ancestor_in(list->pids.items[i], list))
            vector_push(&eldest.pids, list->pids.items[i]);
    vector_free(&list->pids);
    *list = eldest;
}

void processes_find(const struct process_filter *filter, struct pid_list *out)
{
    struct pid_list all = { 0 };
    proc_processes(&all);
    for (size_t i = 0; i < all.pids.count; i++)
        if (matches(all.pids.items[i], filter))
            vector_push(&out->pids, all.pids.items[i]);
    vector_free(&all.pids);
    processes_keep_eldest(out);
}

void processes_prefer_own(struct pid_list *list)
{
    size_t kept = 0;
    if (list->pids.count < 2 || tracing_is_privileged(gettid()))
        return;
    for (size_t i = 0; i < list->pids.count; i++)
        if (process_owner(list->pids.items[i]) == getuid())
            list->pids.items[kept++] = list->pids.items[i];
    list->pids.count = kept ?: list->pids.count;
}

char *processes_describe(const struct pid_list *list)
{
    struct buffer text = { 0 };
    for (size_t i = 0; i < list->pids.count && i < MOST_DESCRIBED; i++)
        buffer_printf(&text, "%s%d (%s)", i ? ", " : "", list->pids.items[i],
                      user_name(process_owner(list->pids.items[i])).text);
    buffer_printf(&text, "%s", list->pids.count > MOST_DESCRIBED ? ", ..." : "");
    return text.data;
}
