/* proc.h - what /proc says about a process, and why it cannot be traced. Nothing here changes it.
 * Every answer may be out of date by the time it is returned. */
#ifndef COMMON_LINUX_PROC_H
#define COMMON_LINUX_PROC_H

#include <stdbool.h>
#include <sys/types.h>

#include "common/buffer.h"
#include "common/error.h"
#include "common/memory.h"

/* All zeroes is the empty list. Release it with vector_free(&list.pids). */
struct pid_list {
    VECTOR(pid_t) pids;
};

/* Appends every process. */
void proc_processes(struct pid_list *out);
/* Replaces the list by the threads of pid, without a leader that has exited. Returns 0, or -ESRCH
 * if none is left. */
int proc_threads(pid_t pid, struct pid_list *out);
/* Replaces the list by pid and then its live descendants, parents before their children. The
 * calling process and its own children are left out. */
void proc_descendants(pid_t pid, struct pid_list *out);
/* A thread through which the process can be read: the leader while it lives. 0 if there is none. */
pid_t proc_live_thread(pid_t pid);

/* Replaces the content of out by /proc/TID/NAME. Returns 0 or -errno. */
int proc_read(pid_t tid, const char *name, struct buffer *out);
/* One line of /proc/TID/status, such as "TracerPid", without its name and the blanks that follow.
 * Returns 0, -ESRCH without the thread, or -ENOENT without the field. */
int proc_status_field(pid_t tid, const char *name, char *value, size_t size);
/* The number that starts such a line, or `missing`. */
long long proc_status_number(pid_t tid, const char *name, int base, long long missing);
/* The command line, with spaces between its words; else the name. The caller frees it. */
char *proc_command(pid_t pid);
/* The same without the arguments. */
char *proc_program(pid_t pid);

/* Refuses what is no process, has ended, is a thread, belongs to the kernel, is a 32-bit program or
 * has another tracer. */
int proc_check_target(pid_t pid, struct error *err);
/* After a seize of pid, or of one of its threads, has failed with `error` (an errno value of either
 * sign): says what stands in the way, and the remedy. Always returns a negative value. */
int proc_explain_refusal(pid_t pid, int error, struct error *err);

#endif
