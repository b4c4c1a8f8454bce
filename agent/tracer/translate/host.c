/* host.c - finding the runtime in a process, and who holds it. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "agent/tracer/translate/inject.h"
#include "common/linux/proc.h"
#include "common/linux/process.h"

static bool may_be_runtime(const struct mapping *m)
{
    return m->protection == (PROT_READ | PROT_EXEC) && !m->shared &&
           (!*m->path || strstr(m->path, "/memfd:" RUNTIME_FILE_NAME) == m->path);
}

int host_open(struct host *host, pid_t pid, const struct image *image, struct error *err)
{
    pid_t tid = proc_live_thread(pid);
    /* The memory first: if the process execs meanwhile, that is what shows it. */
    *host =
        (struct host){ .pid = pid, .image = image, .memory_fd = tid ? memory_open(tid) : -ESRCH };
    if (!tid)
        return error_set(err, ESRCH, "process %d has ended", pid);
    int rc = maps_read(tid, &host->maps, err);
    if (rc == -EMFILE)
        return error_set(err, EMFILE,
                         "the agent can open no more files for process %d; raise 'ulimit -Hn'",
                         pid);
    if ((rc < 0 || host->memory_fd < 0) && proc_live_thread(pid) != tid)
        return error_set(err, EAGAIN, "the threads of process %d keep changing; try again", pid);
    if (rc < 0)
        return proc_explain_refusal(pid, EPERM, err);

    for (size_t i = 0; i < host->maps.list.count && !host->runtime; i++) {
        const struct mapping *m = &host->maps.list.items[i];
        struct runtime_descriptor found;
        if (may_be_runtime(m) && memory_read(host->memory_fd, m->start, &found, sizeof found) &&
            memcmp(found.magic, RUNTIME_MAGIC, sizeof found.magic) == 0 &&
            found.build == image->descriptor.build)
            host->runtime = m->start;
    }
    return 0;
}

void host_close(struct host *host)
{
    if (host->memory_fd >= 0)
        close(host->memory_fd);
    host->memory_fd = -1;
    maps_free(&host->maps);
}

bool host_has_changed(const struct host *host)
{
    if (proc_status_number(proc_live_thread(host->pid), "VmSize", 10, 0) == 0)
        return true;
    char byte; /* an address space that has been replaced reads as empty; a live one fails at 0 */
    return host->memory_fd >= 0 && pread(host->memory_fd, &byte, 1, 0) == 0;
}

uint32_t host_read_word(const struct host *host, uint64_t address)
{
    uint32_t word = 0;
    return host->runtime && memory_read(host->memory_fd, address, &word, sizeof word) ? word : 0;
}

struct claim {
    int32_t pid, owner_pid;
    uint64_t owner_start;
};

pid_t host_rival(const struct host *host)
{
    struct claim claim;
    struct process_stat owner;
    if (!host->runtime ||
        !memory_read(host->memory_fd, HOST_CONTROL(host, pid), &claim, sizeof claim))
        return 0;
    bool lives = claim.pid == host->pid && claim.owner_pid > 0 && claim.owner_pid != getpid() &&
                 process_stat(claim.owner_pid, &owner) && owner.start_ticks == claim.owner_start &&
                 owner.state != 'Z';
    return lives ? claim.owner_pid : 0;
}

void host_claim(const struct host *host, bool held)
{
    static _Atomic uint64_t own_start;
    struct process_stat self;
    if (!own_start && process_stat(getpid(), &self))
        own_start = self.start_ticks;
    struct claim claim = { host->pid, held ? getpid() : 0, own_start };
    if (host->runtime)
        memory_write(host->memory_fd, HOST_CONTROL(host, pid), &claim, sizeof claim);
}
