#include "common/linux/tracing.h"

#include <linux/capability.h>
#include <stdio.h>

#include "common/linux/process.h"

enum yama_scope tracing_yama_scope(void)
{
    return process_file_number("/proc/sys/kernel/yama/ptrace_scope", "", 10, YAMA_ANY);
}

bool tracing_is_privileged(pid_t tid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/status", tid);
    return process_file_number(path, "\nCapEff:", 16, 0) >> CAP_SYS_PTRACE & 1;
}
