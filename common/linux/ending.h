/* ending.h - how a process ended, for one that is not its parent. */
#ifndef COMMON_LINUX_ENDING_H
#define COMMON_LINUX_ENDING_H

#include <stdbool.h>
#include <sys/types.h>

/* Waits that long for the process behind pidfd to end, and gives its status as wait() would. False
 * if it lives on; and, before Linux 6.15, if its parent has already reaped it. */
bool ending_await(pid_t pid, int pidfd, int timeout_ms, int *wait_status);

#endif
