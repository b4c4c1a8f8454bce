/* process.h - the numbers in /proc/PID/stat. Allocates nothing, so it may be used after a fork. */
#ifndef COMMON_LINUX_PROCESS_H
#define COMMON_LINUX_PROCESS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct process_stat {
    char name[64];
    char state;
    pid_t parent;
    uint64_t start_ticks; /* since boot; with the pid it names a process for good */
    uint64_t user_ticks, system_ticks;
    uint64_t reaped_user_ticks, reaped_system_ticks; /* of the children it has waited for */
    uint64_t threads;
    dev_t terminal;  /* the controlling one, or 0 */
    int wait_status; /* of a zombie that the caller may trace; else 0 */
};

/* False if there is no such process. */
bool process_stat(pid_t pid, struct process_stat *out);

#endif
