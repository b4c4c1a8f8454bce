/* process.h - the plain facts about a process. Allocates nothing, so it may be used after a fork.
 */
#ifndef COMMON_LINUX_PROCESS_H
#define COMMON_LINUX_PROCESS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct process_stat {
    char name[64];
    char state;
    bool of_kernel;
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
/* The number that follows `label` in a small file of /proc; `missing` if there is none. */
long long process_file_number(const char *path, const char *label, int base, long long missing);
/* The real user, who started it, also if the program is setuid. (uid_t)-1 if it is gone. */
uid_t process_owner(pid_t pid);
bool process_descends_from(pid_t pid, pid_t ancestor);
/* Whether that is the name of one of livegrind's programs. */
bool process_is_ours(const char *name);
/* Raises the caller's limit of open files as far as it may. */
void process_allow_more_files(void);

#endif
