#include "common/linux/process.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define KERNEL_THREAD_FLAG 0x00200000 /* PF_KTHREAD */

/* As proc(5) numbers them. */
enum {
    PPID = 4,
    TTY_NR = 7,
    FLAGS = 9,
    UTIME = 14,
    STIME,
    CUTIME,
    CSTIME,
    NUM_THREADS = 20,
    STARTTIME = 22,
    EXIT_CODE = 52
};

/* The text is empty if the file cannot be read. */
static void read_text(const char *path, char *text, size_t room)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, text, room - 1);
    if (fd >= 0)
        close(fd);
    text[size > 0 ? size : 0] = '\0';
}

bool process_stat(pid_t pid, struct process_stat *out)
{
    char path[32], text[2048];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    read_text(path, text, sizeof text);

    /* The name may itself hold parentheses. */
    const char *name = strchr(text, '('), *name_end = strrchr(text, ')');
    if (!name || !name_end || strlen(name_end) < sizeof ") R")
        return false;
    uint64_t fields[EXIT_CODE + 1];
    char *cursor = (char *)name_end + strlen(") R");
    for (int i = PPID; i <= EXIT_CODE; i++)
        fields[i] = strtoull(cursor, &cursor, 10);

    *out = (struct process_stat){
        .state = name_end[2],
        .of_kernel = (fields[FLAGS] & KERNEL_THREAD_FLAG) != 0,
        .parent = (pid_t)fields[PPID],
        .start_ticks = fields[STARTTIME],
        .user_ticks = fields[UTIME],
        .system_ticks = fields[STIME],
        .reaped_user_ticks = fields[CUTIME],
        .reaped_system_ticks = fields[CSTIME],
        .threads = fields[NUM_THREADS],
        .terminal = (uint32_t)fields[TTY_NR],
        .wait_status = (int)fields[EXIT_CODE],
    };
    snprintf(out->name, sizeof out->name, "%.*s", (int)(name_end - name - 1), name + 1);
    return true;
}

long long process_file_number(const char *path, const char *label, int base, long long missing)
{
    char text[4096];
    read_text(path, text, sizeof text);
    const char *found = *text ? strstr(text, label) : NULL;
    char *end = NULL;
    long long number = found ? strtoll(found += strlen(label), &end, base) : 0;
    return end != found ? number : missing;
}

uid_t process_owner(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    return (uid_t)process_file_number(path, "\nUid:", 10, -1);
}

bool process_descends_from(pid_t pid, pid_t ancestor)
{
    for (struct process_stat p; process_stat(pid, &p) && p.parent; pid = p.parent)
        if (p.parent == ancestor)
            return true;
    return false;
}

bool process_is_ours(const char *name)
{
    return fnmatch("livegrind?(d|-*)", name, FNM_EXTMATCH) == 0;
}

void process_allow_more_files(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
}
