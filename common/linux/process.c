/* process.c - the numbers in /proc/PID/stat. */
#include "common/linux/process.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* As proc(5) numbers them. */
enum {
    PPID = 4,
    TTY_NR = 7,
    UTIME = 14,
    STIME,
    CUTIME,
    CSTIME,
    NUM_THREADS = 20,
    STARTTIME = 22,
    EXIT_CODE = 52
};

bool process_stat(pid_t pid, struct process_stat *out)
{
    char text[2048];
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t size = read(fd, text, sizeof text - 1);
    close(fd);
    text[size > 0 ? size : 0] = '\0';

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
