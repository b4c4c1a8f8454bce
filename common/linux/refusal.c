/* refusal.c - why a process cannot be profiled, with the remedy. The kernel answers EPERM for many
 * causes, so its checks (ptrace(2), "Ptrace access mode checking") are retraced here in order. */
#include "common/linux/proc.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/linux/process.h"
#include "common/linux/tracing.h"
#include "common/linux/user.h"

#define PRELOAD_REMEDY "start the program with LD_PRELOAD=liblivegrind.so"

static bool is_32_bit(pid_t tid)
{
    char path[64];
    unsigned char ident[EI_NIDENT];
    snprintf(path, sizeof(path), "/proc/%d/exe", tid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool known = read(fd, ident, sizeof(ident)) == sizeof(ident);
    close(fd);
    return known && memcmp(ident, ELFMAG, SELFMAG) == 0 && ident[EI_CLASS] == ELFCLASS32;
}

/* A debugger may hold only some of the threads. */
static int check_tracers(pid_t pid, struct error *err)
{
    struct pid_list threads = { 0 };
    pid_t rival = 0;
    proc_threads(pid, &threads);
    for (size_t i = 0; i < threads.pids.count && !rival; i++) {
        pid_t tracer = (pid_t)proc_status_number(threads.pids.items[i], "TracerPid", 10, 0);
        if (tracer)
            tracer = (pid_t)proc_status_number(tracer, "Tgid", 10, 0);
        if (tracer != getpid())
            rival = tracer;
    }
    vector_free(&threads.pids);
    if (!rival)
        return 0;
    char name[64] = "unknown";
    proc_status_field(rival, "Name", name, sizeof(name));
    return error_set(err, EBUSY,
                     "process %d is already traced by process %d (%s); detach that tracer and "
                     "try again",
                     pid, rival, name);
}

int proc_check_target(pid_t pid, struct error *err)
{
    pid_t leader = (pid_t)proc_status_number(pid, "Tgid", 10, 0);
    if (!leader)
        return error_set(err, ESRCH, "no such process: %d; 'ps -e' lists those that are running",
                         pid);
    if (leader != pid)
        return error_set(err, EINVAL, "%d is a thread of process %d; give the process id, %d", pid,
                         leader, leader);
    struct process_stat process;
    if (process_stat(pid, &process) && process.of_kernel)
        return error_set(err, EINVAL,
                         "process %d is a kernel thread, which runs no program; perf can profile "
                         "the kernel",
                         pid);
    pid_t tid = proc_live_thread(pid);
    if (!tid)
        return error_set(err, ESRCH,
                         "process %d has ended, and only waits for its parent to collect it; give "
                         "a running process",
                         pid);
    if (is_32_bit(tid))
        return error_set(err, ENOEXEC,
                         "process %d is a 32-bit program, and livegrind profiles only x86-64 "
                         "programs; use a 64-bit build of it, or Valgrind",
                         pid);
    return check_tracers(pid, err);
}

/* No thread has the id 0, so the kernel answers ESRCH unless a filter got to the call first. */
static bool seccomp_denies_ptrace(void)
{
    return proc_status_number(gettid(), "Seccomp", 10, 0) != 0 &&
           ptrace(PTRACE_SEIZE, 0, NULL, NULL) < 0 && errno != ESRCH;
}

/* The first of the real, effective and saved ids on a status line that is not `own`; else `own`. */
static unsigned foreign_id(pid_t tid, const char *field, unsigned own)
{
    char ids[96];
    if (proc_status_field(tid, field, ids, sizeof(ids)) < 0)
        return own;
    char *rest = ids;
    for (int i = 0; i < 3; i++) {
        unsigned id = (unsigned)strtoul(rest, &rest, 10);
        if (id != own)
            return id;
    }
    return own;
}

static int explain_other_user(pid_t pid, uid_t owner, struct error *err)
{
    struct user_name name = user_name(owner);
    if (geteuid() == 0)
        return error_set(err, EPERM,
                         "no permission: process %d belongs to user %s, and livegrind lacks the "
                         "capability CAP_SYS_PTRACE; grant it (in Docker, --cap-add=SYS_PTRACE) or "
                         "run livegrind as that user",
                         pid, name.text);
    return error_set(err, EPERM,
                     "no permission: process %d belongs to user %s; run livegrind as that user, or "
                     "with sudo",
                     pid, name.text);
}

/* The files in /proc of a process that is not dumpable belong to root, and its links are shut. */
static bool is_dumpable(pid_t tid)
{
    char path[64], link[2];
    struct stat info;
    snprintf(path, sizeof(path), "/proc/%d/exe", tid);
    if (geteuid() == 0)
        return readlink(path, link, sizeof(link)) >= 0 || errno != EACCES;
    return lstat(path, &info) < 0 || info.st_uid == geteuid();
}

/* The obstacles that CAP_SYS_PTRACE would lift. Returns 0 if there is none. */
static int explain_unprivileged(pid_t pid, pid_t tid, struct error *err)
{
    uid_t owner = foreign_id(tid, "Uid", getuid());
    if (owner != getuid())
        return explain_other_user(pid, owner, err);
    gid_t group = foreign_id(tid, "Gid", getgid());
    if (group != getgid())
        return error_set(err, EPERM,
                         "no permission: process %d runs in group %u, and livegrind in group %u; "
                         "run livegrind in that group, or with sudo",
                         pid, group, getgid());
    if (proc_status_number(tid, "CapPrm", 16, 0) & ~proc_status_number(gettid(), "CapPrm", 16, 0))
        return error_set(err, EPERM,
                         "no permission: process %d has capabilities that livegrind lacks; run "
                         "livegrind with sudo, or with the capability CAP_SYS_PTRACE",
                         pid);
    if (!is_dumpable(tid))
        return error_set(err, EPERM,
                         "no permission: process %d is not dumpable (it changed its user, or asked "
                         "for that); run livegrind with sudo, or with the capability "
                         "CAP_SYS_PTRACE",
                         pid);
    enum yama_scope scope = tracing_yama_scope();
    if (scope == YAMA_ANCESTORS)
        return error_set(err, EPERM,
                         "no permission: Yama (kernel.yama.ptrace_scope = 1) lets only its "
                         "ancestors trace process %d; run livegrind with sudo, use 'livegrind "
                         "run', or " PRELOAD_REMEDY,
                         pid);
    if (scope == YAMA_PRIVILEGED)
        return error_set(err, EPERM,
                         "no permission: Yama (kernel.yama.ptrace_scope = 2) asks for the "
                         "capability CAP_SYS_PTRACE to trace process %d; run livegrind with sudo, "
                         "or " PRELOAD_REMEDY,
                         pid);
    return 0;
}

/* Opening a thread's memory takes the same permission as tracing it. */
static bool denies_memory(pid_t tid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", tid);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd >= 0)
        close(fd);
    return fd < 0 && errno != ENOENT && errno != ESRCH;
}

static int explain_bad_moment(pid_t pid, struct error *err)
{
    return error_set(err, EBUSY, "the threads of process %d keep changing; try again", pid);
}

int proc_explain_refusal(pid_t pid, int error, struct error *err)
{
    error = abs(error);
    pid = (pid_t)proc_status_number(pid, "Tgid", 10, pid);
    int rc = proc_check_target(pid, err);
    if (rc < 0)
        return rc;
    if (seccomp_denies_ptrace())
        return error_set(err, EPERM,
                         "no permission: a seccomp filter forbids livegrind to use ptrace; run it "
                         "outside this sandbox, allow ptrace there, or " PRELOAD_REMEDY);
    if (error == ESRCH)
        return explain_bad_moment(pid, err);
    if (error != EPERM && error != EACCES)
        return error_set(err, error, "cannot trace process %d: %s", pid, strerror(error));
    if (tracing_yama_scope() >= YAMA_NONE)
        return error_set(err, EPERM,
                         "no permission: Yama (kernel.yama.ptrace_scope = 3) forbids all tracing "
                         "until the next boot; " PRELOAD_REMEDY);
    rc =
        tracing_is_privileged(gettid()) ? 0 : explain_unprivileged(pid, proc_live_thread(pid), err);
    if (rc < 0)
        return rc;
    if (!denies_memory(proc_live_thread(pid)))
        return explain_bad_moment(pid, err);
    return error_set(err, EPERM,
                     "no permission to trace process %d: a security module (AppArmor, SELinux, "
                     "Landlock) or a user namespace is in the way; see the kernel's audit log, "
                     "or " PRELOAD_REMEDY,
                     pid);
}
