#include "agent/tracer/translate/examine.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/abi/filter.h"
#include "agent/abi/layout.h"
#include "common/clock.h"
#include "common/linux/proc.h"
#include "common/linux/process.h"

#define MIB (UINT64_C(1) << 20)
#define DEFAULT_CAP (2048 * MIB)
#define SMALLEST_CAP (4 * MIB)

struct filter_reading {
    pid_t tid;
    struct sock_filter program[BPF_MAXINSNS];
    struct filter_verdict verdict;
};

static int read_filters(void *context)
{
    struct filter_reading *reading = context;
    struct tracee t;
    int rc = tracee_seize(&t, reading->tid);
    if (rc < 0)
        return rc;
    if (!tracee_await(&t, 1, clock_ns(CLOCK_MONOTONIC) + NS_PER_SECOND) ||
        t.state != TRACEE_STOPPED)
        return -EAGAIN;
    long length;
    for (long i = 0; (length = ptrace(PTRACE_SECCOMP_GET_FILTER, t.tid, i, reading->program)) >= 0;
         i++)
        filter_judge(reading->program, length, &reading->verdict);
    rc = errno == ENOENT ? 0 : -EACCES;
    tracee_release(&t);
    return rc;
}

/* Without the runtime, a transfer that a stop cuts short cannot be finished. */
static bool is_in_transfer(pid_t tid)
{
    struct buffer text = { 0 };
    char *at = proc_read(tid, "syscall", &text) == 0 ? text.data : "";
    uint64_t call[5];
    for (size_t i = 0; i < COUNT_OF(call); i++)
        call[i] = strtoull(at, &at, 0);
    buffer_free(&text);
    return call[0] == SYS_write || call[0] == SYS_writev || call[0] == SYS_sendto ||
           call[0] == SYS_sendmsg || call[0] == SYS_sendfile ||
           (call[0] == SYS_recvfrom && call[4] & MSG_WAITALL) ||
           (call[0] == SYS_recvmsg && call[3] & MSG_WAITALL);
}

static bool may_read_filters(void)
{
    enum { CAP_SYS_ADMIN_BIT = 21 };
    return proc_status_number(getpid(), "CapEff", 16, 0) >> CAP_SYS_ADMIN_BIT & 1 &&
           proc_status_number(getpid(), "Seccomp", 10, 0) == SECCOMP_MODE_DISABLED;
}

static int examine_filters(struct host *host, pid_t tid, bool trust_unreadable, struct error *err)
{
    struct filter_reading *reading = xcalloc(1, sizeof *reading);
    reading->tid = tid;
    int rc = -EACCES;
    if (may_read_filters()) {
        for (int tries = 0; tries < 500 && is_in_transfer(tid); tries++)
            usleep(1000);
        rc = tracee_shielded(read_filters, reading);
    }
    struct filter_verdict verdict = reading->verdict;
    free(reading);
    host->extras_denied |= verdict.extras_denied;

    if (verdict.forbidden)
        return error_set(err, EPERM,
                         "the seccomp filter of process %d forbids %s, which livegrind's "
                         "runtime needs; allow it, or use --sample",
                         host->pid, verdict.forbidden);
    if (rc == -EACCES && !trust_unreadable)
        return error_set(
            err, EPERM,
            "process %d has a seccomp filter, which could kill it for a system "
            "call of livegrind's, and reading it takes CAP_SYS_ADMIN outside any filter; "
            "use sudo or --sample, or --allow-seccomp to take the risk",
            host->pid);
    if (rc == -EAGAIN || rc == -ESRCH)
        return error_set(err, EAGAIN, "a thread of process %d would not stop; try again",
                         host->pid);
    return rc < 0 && rc != -EACCES ? proc_explain_refusal(host->pid, rc, err) : 0;
}

static const char *status_value(const char *status, const char *label)
{
    const char *found = strstr(status, label);
    return found ? found + strlen(label) : "";
}

int examine_protections(struct host *host, bool trust_unreadable, struct error *err)
{
    struct pid_list threads = { 0 };
    struct buffer status = { 0 };
    uint64_t counts_seen = 0; /* threads with as many filters as another are taken to share them */
    int rc = 0;
    proc_threads(host->pid, &threads);
    for (size_t i = 0; i < threads.pids.count && rc == 0; i++) {
        pid_t tid = threads.pids.items[i];
        if (proc_read(tid, "status", &status) < 0)
            continue;
        long mode = strtol(status_value(status.data, "\nSeccomp:\t"), NULL, 10);
        uint64_t count =
            1ULL << strtoul(status_value(status.data, "\nSeccomp_filters:\t"), NULL, 10) % 64;
        if (strncmp(status_value(status.data, "\nx86_Thread_features:\t"), "shstk", 5) == 0)
            rc = error_set(err, ENOTSUP,
                           "process %d uses a CET shadow stack, which translated code would "
                           "violate; start it without one, or use --sample",
                           host->pid);
        else if (mode == SECCOMP_MODE_STRICT)
            rc = error_set(err, EPERM,
                           "process %d is in strict seccomp mode, which forbids the system "
                           "calls of livegrind's runtime; use --sample",
                           host->pid);
        else if (mode == SECCOMP_MODE_FILTER && !(counts_seen & count))
            rc = examine_filters(host, tid, trust_unreadable, err);
        counts_seen |= mode == SECCOMP_MODE_FILTER ? count : 0;
    }
    buffer_free(&status);
    vector_free(&threads.pids);
    return rc;
}

/* The number after `label` in a small file, or UINT64_MAX. */
static uint64_t read_number(const char *directory, const char *name, const char *label)
{
    char *path = xasprintf("%s/%s", directory, name);
    uint64_t number = process_file_number(path, label, 10, -1);
    free(path);
    return number;
}

static const struct cgroup_kind {
    const char *line, *root, *limit, *usage, *reclaimable;
} cgroup_kinds[] = {
    { "0::", "/sys/fs/cgroup", "memory.max", "memory.current", "\ninactive_file " },
    { ":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
      "\ntotal_inactive_file " },
};

static uint64_t cgroup_headroom(const struct cgroup_kind *kind, const char *membership)
{
    uint64_t headroom = UINT64_MAX;
    const char *path = status_value(membership, kind->line);
    char *directory = xasprintf("%s%.*s", kind->root, (int)strcspn(path, "\n"), path);
    for (; *path && strlen(directory) >= strlen(kind->root); *strrchr(directory, '/') = '\0') {
        uint64_t limit = read_number(directory, kind->limit, "");
        if (limit > UINT64_MAX / 4)
            continue;
        uint64_t usage = read_number(directory, kind->usage, "");
        uint64_t reclaimable = read_number(directory, "memory.stat", kind->reclaimable);
        usage -= reclaimable < usage ? reclaimable : 0;
        uint64_t left = usage < limit ? limit - usage : 0;
        headroom = left < headroom ? left : headroom;
    }
    free(directory);
    return headroom;
}

uint64_t examine_headroom(pid_t pid)
{
    uint64_t available_kib = read_number("/proc", "meminfo", "MemAvailable:");
    uint64_t headroom = available_kib == UINT64_MAX ? UINT64_MAX : available_kib * 1024;
    struct buffer membership = { 0 };
    for (size_t i = 0;
         i < COUNT_OF(cgroup_kinds) && (i || proc_read(pid, "cgroup", &membership) == 0); i++) {
        uint64_t left = cgroup_headroom(&cgroup_kinds[i], membership.data);
        headroom = left < headroom ? left : headroom;
    }
    buffer_free(&membership);
    return headroom;
}

static uint64_t address_space_left(pid_t pid)
{
    char directory[32];
    snprintf(directory, sizeof directory, "/proc/%d", pid);
    uint64_t limit = read_number(directory, "limits", "Max address space");
    uint64_t used =
        limit == UINT64_MAX ? 0 : proc_status_number(proc_live_thread(pid), "VmSize", 10, 0) * 1024;
    return limit > used ? limit - used : 0;
}

/* The arena is a sparse file, which the agent sizes. */
static bool may_size_file(uint64_t size)
{
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    if (limit.rlim_cur < size && limit.rlim_max >= size) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_FSIZE, &limit);
    }
    return limit.rlim_cur >= size;
}

int examine_memory(pid_t pid, uint64_t wanted, struct arena_config *config, struct error *err)
{
    uint64_t share = examine_headroom(pid) / 3, space = address_space_left(pid) / 2;
    uint64_t threads = proc_status_number(pid, "Threads", 10, 1);
    config->memory_cap = wanted ?: share < DEFAULT_CAP ? share : DEFAULT_CAP;
    if (config->memory_cap < SMALLEST_CAP && wanted)
        return error_set(err, EINVAL,
                         "--max-memory is too small: translation takes at least %" PRIu64 "M",
                         SMALLEST_CAP / MIB);
    if (config->memory_cap < SMALLEST_CAP)
        return error_set(err, ENOMEM,
                         "process %d is close to its memory limit; raise that, or use --sample",
                         pid);

    struct arena_layout l;
    for (;; config->memory_cap /= 2) {
        if (config->memory_cap < SMALLEST_CAP)
            return error_set(err, ENOMEM,
                             "process %d is close to its limit on address space (RLIMIT_AS); "
                             "raise that, or use --sample",
                             pid);
        arena_lay_out(config, &l);
        if (2 * l.areas - l.code + threads * (l.area_size + BERTH_BYTES) <= space)
            break;
    }
    if (!may_size_file(l.size))
        return error_set(err, EFBIG,
                         "livegrind's own limit on file size (ulimit -f) leaves no room for its "
                         "shared memory; lift it for this command");
    return 0;
}
