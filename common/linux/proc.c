/* proc.c - threads, descendants and status lines of a process, read from /proc. */
#include "common/linux/proc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/linux/process.h"
#include "common/secrets.h"

enum { PATH_SIZE = 96, READ_SIZE = 4096 };

int proc_read(pid_t tid, const char *name, struct buffer *out)
{
    char path[PATH_SIZE];
    snprintf(path, sizeof(path), "/proc/%d/%s", tid, name);
    out->size = 0;
    buffer_append(out, "", 0);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? -ESRCH : -errno;
    ssize_t got;
    while ((got = read(fd, buffer_reserve(out, READ_SIZE), READ_SIZE)) > 0)
        buffer_commit(out, (size_t)got);
    int rc = got < 0 ? -errno : 0;
    close(fd);
    return rc;
}

int proc_status_field(pid_t tid, const char *name, char *value, size_t size)
{
    struct buffer status = { 0 };
    int rc = proc_read(tid, "status", &status);
    size_t length = strlen(name);
    char *rest = status.data;
    while (rc == 0) {
        const char *line = strsep(&rest, "\n");
        if (!line) {
            rc = -ENOENT;
        } else if (strncmp(line, name, length) == 0 && line[length] == ':') {
            line += length + 1;
            snprintf(value, size, "%s", line + strspn(line, " \t"));
            break;
        }
    }
    buffer_free(&status);
    return rc;
}

long long proc_status_number(pid_t tid, const char *name, int base, long long missing)
{
    char value[64];
    if (proc_status_field(tid, name, value, sizeof(value)) < 0)
        return missing;
    return (long long)strtoull(value, NULL, base);
}

static bool is_alive(pid_t tid)
{
    char state[2];
    return proc_status_field(tid, "State", state, sizeof(state)) == 0 && !strchr("ZX", state[0]);
}

/* Appends the entries of a folder whose names are numbers. */
static void list_numbers(const char *path, struct pid_list *out)
{
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        pid_t number = (pid_t)strtol(entry->d_name, NULL, 10);
        if (number > 0)
            vector_push(&out->pids, number);
    }
    closedir(folder);
}

void proc_processes(struct pid_list *out)
{
    list_numbers("/proc", out);
}

/* A thread that execs takes the leader's id, and a listing may then show it under neither. So one
 * that shows no live thread is made again, unless the leader is a zombie with no other thread. */
static bool must_list_again(pid_t pid, int *tries)
{
    enum { MOST_TRIES = 8 };
    struct process_stat leader;
    return ++*tries < MOST_TRIES && process_stat(pid, &leader) &&
           (leader.state != 'Z' || leader.threads != 1);
}

/* Only a leader lingers as a zombie; the kernel reaps other untraced threads as they end. */
int proc_threads(pid_t pid, struct pid_list *out)
{
    char path[PATH_SIZE];
    snprintf(path, sizeof(path), "/proc/%d/task", pid);
    size_t kept = 0;
    int tries = 0;
    do {
        out->pids.count = 0;
        list_numbers(path, out);
        for (size_t i = 0; i < out->pids.count; i++)
            if (out->pids.items[i] != pid || is_alive(pid))
                out->pids.items[kept++] = out->pids.items[i];
    } while (!kept && must_list_again(pid, &tries));
    out->pids.count = kept;
    return kept ? 0 : -ESRCH;
}

pid_t proc_live_thread(pid_t pid)
{
    if (is_alive(pid))
        return pid;
    struct pid_list threads = { 0 };
    pid_t live = 0;
    int tries = 0;
    do {
        proc_threads(pid, &threads);
        for (size_t i = 0; i < threads.pids.count && !live; i++)
            if (is_alive(threads.pids.items[i]))
                live = threads.pids.items[i];
    } while (!live && must_list_again(pid, &tries));
    vector_free(&threads.pids);
    return live;
}

static void add_descendant(pid_t pid, struct pid_list *out)
{
    if (pid != getpid() && proc_live_thread(pid))
        vector_push(&out->pids, pid);
}

/* Each thread lists the children that it forked itself. */
static void add_listed_children(pid_t parent, struct pid_list *out)
{
    struct pid_list threads = { 0 };
    struct buffer children = { 0 };
    proc_threads(parent, &threads);
    for (size_t i = 0; i < threads.pids.count; i++) {
        char name[PATH_SIZE / 2];
        snprintf(name, sizeof(name), "task/%d/children", threads.pids.items[i]);
        if (proc_read(parent, name, &children) < 0)
            continue;
        char *rest = children.data;
        for (pid_t child; (child = (pid_t)strtol(rest, &rest, 10)) > 0;)
            add_descendant(child, out);
    }
    buffer_free(&children);
    vector_free(&threads.pids);
}

/* For kernels built without CONFIG_PROC_CHILDREN: asks every process for its parent. */
static void add_descendants_by_scan(struct pid_list *out)
{
    struct pid_list all = { 0 }, parents = { 0 };
    proc_processes(&all);
    size_t count = all.pids.count;
    for (size_t i = 0; i < count; i++)
        vector_push(&parents.pids, (pid_t)proc_status_number(all.pids.items[i], "PPid", 10, 0));
    for (size_t next = 0; next < out->pids.count; next++)
        for (size_t i = 0; i < count; i++)
            if (parents.pids.items[i] == out->pids.items[next]) {
                parents.pids.items[i] = 0;
                add_descendant(all.pids.items[i], out);
            }
    vector_free(&all.pids);
    vector_free(&parents.pids);
}

void proc_descendants(pid_t pid, struct pid_list *out)
{
    out->pids.count = 0;
    vector_push(&out->pids, pid);
    if (access("/proc/thread-self/children", R_OK) < 0) {
        add_descendants_by_scan(out);
        return;
    }
    for (size_t next = 0; next < out->pids.count; next++)
        add_listed_children(out->pids.items[next], out);
}

static char *read_command(pid_t pid, bool with_arguments)
{
    struct buffer line = { 0 };
    if (proc_read(pid, "cmdline", &line) == 0 && !line.size) /* its first thread may have ended */
        proc_read(proc_live_thread(pid), "cmdline", &line);
    /* Servers that set their title pad it with NULs or spaces. */
    while (line.size && (line.data[line.size - 1] == '\0' || line.data[line.size - 1] == ' '))
        line.data[--line.size] = '\0';
    struct buffer command = { 0 };
    for (size_t at = 0; at < line.size && (with_arguments || !at); at += strlen(line.data + at) + 1)
        secrets_add_word(&command, line.data + at, strlen(line.data + at));
    buffer_free(&line);
    if (command.data)
        return command.data;
    char name[128] = "";
    proc_status_field(pid, "Name", name, sizeof(name));
    return xstrdup(name);
}

char *proc_command(pid_t pid)
{
    return read_command(pid, true);
}

char *proc_program(pid_t pid)
{
    return read_command(pid, false);
}
