/* tracing.h - what decides, besides their users, whether one process may trace another. Allocates
 * nothing, so it may be used after a fork. */
#ifndef COMMON_LINUX_TRACING_H
#define COMMON_LINUX_TRACING_H

#include <stdbool.h>
#include <sys/types.h>

/* kernel.yama.ptrace_scope. A kernel without Yama has the first. */
enum yama_scope { YAMA_ANY, YAMA_ANCESTORS, YAMA_PRIVILEGED, YAMA_NONE };

enum yama_scope tracing_yama_scope(void);
/* Whether a thread has CAP_SYS_PTRACE. */
bool tracing_is_privileged(pid_t tid);

#endif
