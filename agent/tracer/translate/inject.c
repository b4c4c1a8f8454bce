/* inject.c - the switch itself. Each step leaves the threads a way back:
 *
 *   1. stop every thread                         the kernel lets them go if the tracer dies
 *   2. map the image, and a berth for each       the borrowed thread's code ends by restoring it
 *   3. send each thread to the runtime's entry   it returns by itself if no agent adopts it */
#include "agent/tracer/translate/inject.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/rseq.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/linux/proc.h"
#include "common/linux/process.h"

#define FEWEST_MAPPINGS 6 /* with fewer, an exec is still under way */
#define STOP_PATIENCE_NS (250 * NS_PER_MS)
enum { FLAGS_AT_ENTRY = 0x202, FLAGS_WITH_TRAPS = 0x40100, USER_CODE_SEGMENT = 0x33 };

/* All that the tracer needs, allocated beforehand. */
struct injection {
    struct host *host;
    struct image image; /* a copy, if the runtime has to be loaded */
    bool shielded;
    uint64_t cave;
    int task_directory;
    struct tracee *threads;
    size_t count;
    struct control *control; /* a copy */
    enum { NO_OBSTACLE, CANNOT_SEIZE, USES_GS, USES_TRAPS, TOO_MANY_THREADS, NO_MEMORY } obstacle;
};

/* Unused bytes that are executable: what is left of the last page of an object's code. */
static uint64_t cave_in(const struct host *host, const struct mapping *first)
{
    Elf64_Ehdr file;
    Elf64_Phdr segments[32];
    if (first->offset != 0 || first->shared || !*first->path || !(first->protection & PROT_READ) ||
        strncmp(first->path, "/dev/", 5) == 0 ||
        !memory_read(host->memory_fd, first->start, &file, sizeof file) ||
        memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 || file.e_phnum > COUNT_OF(segments) ||
        !memory_read(host->memory_fd, first->start + file.e_phoff, segments,
                     file.e_phnum * sizeof *segments))
        return 0;

    uint64_t bias = file.e_type == ET_DYN ? first->start : 0;
    for (const Elf64_Phdr *s = segments; s < segments + file.e_phnum; s++) {
        uint64_t end = bias + s->p_vaddr + s->p_memsz;
        if (!first->inode) /* the vDSO's section headers are mapped, and debuggers read them */
            end = first->start + file.e_shoff + file.e_shnum * sizeof(Elf64_Shdr);
        const struct mapping *code = maps_find(&host->maps, end);
        if (s->p_type == PT_LOAD && s->p_flags & PF_X && code && code->inode == first->inode &&
            code->protection == (PROT_READ | PROT_EXEC) && !code->shared &&
            code->end - end >= SCRATCH_CODE_BYTES && code->end - end < PAGE_BYTES)
            return code->end - SCRATCH_CODE_BYTES;
    }
    return 0;
}

/* The vDSO and the dynamic linker lie at the top, and are never unloaded. */
static uint64_t find_cave(const struct host *host)
{
    const struct mapping *list = host->maps.list.items;
    uint64_t cave = 0;
    for (size_t i = 0, count = host->maps.list.count; i < count && !cave; i++)
        cave = cave_in(host, &list[count - 1 - i]);
    return cave;
}

static long remote_map(struct tracee *t, uint64_t code, uint64_t address, uint64_t size,
                       int protection)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0) |
                (!address && protection & PROT_WRITE ? MAP_NORESERVE : 0);
    return tracee_syscall(t, code, SYS_mmap,
                          (uint64_t[6]){ address, size, protection, flags, UINT64_MAX, 0 });
}

static bool failed(long result)
{
    return result < 0 && result > -4096;
}

/* The code is never writable to the process, which a hardened one would not allow. */
static int load_image(struct injection *in, struct tracee *t)
{
    struct host *host = in->host;
    const struct runtime_descriptor *d = &in->image.descriptor;
    long base = remote_map(t, in->cave, 0, d->size, PROT_READ | PROT_EXEC);
    if (failed(base))
        return (int)base;
    image_move(&in->image, base);
    long data = remote_map(t, in->cave, base + d->code_size, d->size - d->code_size,
                           PROT_READ | PROT_WRITE);
    if (failed(data) || !tracee_write(t, host->memory_fd, base, in->image.bytes, d->code_size) ||
        !memory_write(host->memory_fd, data, in->image.bytes + d->code_size,
                      in->image.filled - d->code_size)) {
        tracee_syscall(t, in->cave, SYS_munmap, (uint64_t[6]){ base, d->size });
        return failed(data) ? (int)data : -ENOMEM;
    }
    host->runtime = base;
    return 0;
}

static size_t count_free_berths(const struct control *control)
{
    size_t count = 0;
    for (uint32_t berth = 0; berth < control->berth_count; berth++)
        count += !control->berth_taken[berth];
    return count;
}

static int add_berths(struct injection *in, struct tracee *t, size_t more)
{
    struct control *control = in->control;
    if (more > RUNTIME_MAX_THREADS - control->berth_count)
        return -ENOMEM;
    long memory = remote_map(t, in->cave, 0, more * BERTH_BYTES, PROT_READ | PROT_WRITE);
    for (; !failed(memory) && more > 0; more--, memory += BERTH_BYTES) {
        control->berth_taken[control->berth_count] = false;
        control->berths[control->berth_count++] = memory;
    }
    return failed(memory) ? (int)memory : 0;
}

static bool write_control(const struct injection *in, size_t start, size_t end)
{
    return memory_write(in->host->memory_fd, HOST_CONTROL(in->host, xsave) + start,
                        (const char *)in->control + start, end - start);
}

/* Makes sure of the image and of enough berths, and leaves in->control as the process has it. A
 * thread that would not stop may be in an earlier stay, and keeps all that it has of that. */
static int furnish(struct injection *in, struct tracee *t, size_t thread_count, bool all_stopped)
{
    struct host *host = in->host;
    struct control *control = in->control;
    uint8_t original[SCRATCH_CODE_BYTES];
    if (!tracee_has_memory(t, host->memory_fd, in->cave) ||
        !memory_read(host->memory_fd, in->cave, original, sizeof original) ||
        (host->runtime &&
         !memory_read(host->memory_fd, HOST_CONTROL(host, xsave), control, sizeof *control)))
        return -EAGAIN; /* it has become another program */
    if (control->berth_count > RUNTIME_MAX_THREADS)
        control->berth_count = 0;
    if (all_stopped) {
        memset(control->berth_taken, 0, sizeof control->berth_taken);
        control->failure = 0;
        control->opening = control->translated = 0;
    }

    int rc = 0;
    size_t free_berths = count_free_berths(control);
    if (free_berths < thread_count) {
        if (!tracee_borrow(t, host->memory_fd, in->cave))
            return -EIO;
        tracee_fault_point("attach-borrowed");
        rc = host->runtime ? 0 : load_image(in, t);
        tracee_fault_point("attach-loaded");
        rc = rc < 0 ? rc : add_berths(in, t, thread_count - free_berths);
        tracee_give_back(t);
        tracee_write(t, host->memory_fd, in->cave, original, sizeof original);
    }
    if (rc < 0) {
        in->obstacle = rc == -ESRCH ? NO_OBSTACLE : NO_MEMORY;
        return rc;
    }
    control->xsave = host->image->descriptor.xsave;
    control->extras_denied |= host->extras_denied;
    bool written = write_control(in, 0, offsetof(struct control, opening)) &&
                   write_control(in,
                                 all_stopped ? offsetof(struct control, opening)
                                             : offsetof(struct control, berths),
                                 offsetof(struct control, berths[control->berth_count]));
    return written ? 0 : -EAGAIN;
}

/* The kernel aborts a restartable sequence by the address that the thread returns to, which is
 * about to be ours. Returns the address that the thread has registered, or 0. */
static uint64_t abort_rseq(const struct host *host, struct tracee *t)
{
    struct __ptrace_rseq_configuration registered = { 0 };
    struct rseq_cs sequence;
    uint64_t address = 0;
    if (ptrace(PTRACE_GET_RSEQ_CONFIGURATION, t->tid, sizeof registered, &registered) > 0 &&
        registered.rseq_abi_pointer &&
        memory_read(host->memory_fd, registered.rseq_abi_pointer + offsetof(struct rseq, rseq_cs),
                    &address, sizeof address) &&
        address && memory_read(host->memory_fd, address, &sequence, sizeof sequence) &&
        t->regs.rip - sequence.start_ip < sequence.post_commit_offset)
        t->regs.rip = sequence.abort_ip;
    return registered.rseq_abi_pointer;
}

static void send_in(const struct injection *in, struct tracee *t, struct thread_arrival arrival)
{
    const struct host *host = in->host;
    uint64_t berth = in->control->berths[arrival.berth];
    arrival.rseq_address = abort_rseq(host, t);
    bool in_syscall = tracee_in_syscall(t, host->memory_fd);
    struct user_regs_struct regs = in_syscall ? t->regs : tracee_restarted(t);
    registers_from_kernel(&arrival.registers, &regs);
    arrival.signal_mask = t->signal_mask;
    arrival.syscall = in_syscall ? (int64_t)regs.orig_rax : -1;
    if (!memory_write(host->memory_fd, berth, &arrival, sizeof arrival) ||
        !memory_write(host->memory_fd, HOST_CONTROL(host, berth_taken) + arrival.berth,
                      &(bool){ true }, sizeof(bool))) {
        tracee_release(t);
        return;
    }
    regs.rip = host->runtime + host->image->descriptor.enter;
    regs.rdi = berth;
    regs.rsp = berth + BERTH_STACK_END - sizeof(uint64_t);
    regs.eflags = FLAGS_AT_ENTRY;
    regs.orig_rax = -1;
    tracee_send(t, &regs, true);
}

/* On its way out from an earlier stay, unless it waits in the resume stub. */
static bool is_in_runtime(const struct host *host, const struct tracee *t)
{
    const struct runtime_descriptor *d = &host->image->descriptor;
    uint64_t offset = t->regs.rip - host->runtime;
    bool waits = offset == d->resume_done && (int64_t)t->regs.orig_rax >= 0 &&
                 t->regs.orig_rax != SYS_rt_sigprocmask;
    return t->state == TRACEE_STOPPED && host->runtime && offset < d->code_size && !waits;
}

static bool is_listed(const struct injection *in, pid_t tid, size_t *from)
{
    for (size_t n = 0; n < in->count; n++, ++*from)
        if (in->threads[*from % in->count].tid == tid)
            return true;
    return false;
}

/* Returns how many threads are new, or -errno. */
static int seize_new_threads(struct injection *in)
{
    _Alignas(struct dirent64) char entries[16384];
    int found = 0;
    size_t position = 0, known = in->count;
    lseek(in->task_directory, 0, SEEK_SET);
    for (ssize_t size; (size = getdents64(in->task_directory, entries, sizeof entries)) > 0;) {
        for (char *at = entries; at < entries + size; at += ((struct dirent64 *)at)->d_reclen) {
            pid_t tid = (pid_t)strtol(((struct dirent64 *)at)->d_name, NULL, 10);
            if (tid <= 0 || (known && is_listed(in, tid, &position)))
                continue;
            if (in->count == RUNTIME_MAX_THREADS) {
                in->obstacle = TOO_MANY_THREADS;
                return -E2BIG;
            }
            int rc = tracee_seize(&in->threads[in->count++], tid);
            if (rc == -EAGAIN)
                return rc;
            struct process_stat thread;
            if (rc < 0 && rc != -ESRCH && process_stat(tid, &thread) &&
                !strchr("ZX", thread.state)) {
                in->obstacle = CANNOT_SEIZE;
                return rc;
            }
            found++;
        }
    }
    return found;
}

static int stop_threads(struct injection *in)
{
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + STOP_PATIENCE_NS;
    for (int found = 1; found > 0;) {
        found = seize_new_threads(in);
        tracee_fault_point("attach-seized");
        bool stopped = tracee_await(in->threads, in->count, deadline_ns);
        if (found < 0 || !stopped)
            return found < 0 ? found : -EAGAIN;
        for (struct tracee *t = in->threads; t < in->threads + in->count; t++) {
            if (!is_in_runtime(in->host, t))
                continue;
            if (clock_ns(CLOCK_MONOTONIC) > deadline_ns)
                return -EAGAIN;
            tracee_nudge(t);
            found++;
        }
    }
    return 0;
}

static int examine_threads(struct injection *in)
{
    for (const struct tracee *t = in->threads; t < in->threads + in->count; t++) {
        if (t->state != TRACEE_STOPPED)
            continue;
        if (t->regs.gs_base || t->regs.gs)
            in->obstacle = USES_GS;
        if (t->regs.eflags & FLAGS_WITH_TRAPS || t->regs.cs != USER_CODE_SEGMENT)
            in->obstacle = USES_TRAPS;
    }
    return in->obstacle == USES_GS || in->obstacle == USES_TRAPS ? -ENOTSUP : 0;
}

/* Even when the switch is called off, the runtime is the way to finish what the stop cut short. */
static int send_threads(struct injection *in, int verdict)
{
    struct tracee *end = in->threads + in->count, *first = NULL;
    bool usable = in->obstacle == NO_OBSTACLE;
    uint32_t count = 0;
    for (struct tracee *t = in->threads; t < end; t++) {
        usable &= !is_in_runtime(in->host, t);
        if (t->state == TRACEE_STOPPED && !count++)
            first = t;
    }
    int rc = !first ? -EAGAIN : usable ? furnish(in, first, count, verdict == 0) : verdict;
    tracee_fault_point("attach-furnished");
    if (in->shielded && tracee_is_orphan()) /* nobody would adopt it */
        verdict = -ECANCELED;

    struct thread_arrival arrival = { .stay = verdict < 0 ? 0 : (in->control->stay + 1) ?: 1, .thread_count = count };
    for (struct tracee *t = in->threads; t < end; t++) {
        if (t->state == TRACEE_STOPPED && rc == 0) {
            while (in->control->berth_taken[arrival.berth])
                arrival.berth++;
            send_in(in, t, arrival);
            arrival.berth++;
            tracee_fault_point("attach-sending");
        }
        tracee_release(t);
    }
    return verdict < 0 ? verdict : rc;
}

static int switch_in(void *context)
{
    struct injection *in = context;
    int rc = stop_threads(in);
    tracee_fault_point("attach-stopped");
    return send_threads(in, examine_threads(in) ?: rc);
}

static int explain(const struct injection *in, int rc, struct error *err)
{
    pid_t pid = in->host->pid;
    switch (in->obstacle) {
    case CANNOT_SEIZE:
        return proc_explain_refusal(pid, rc, err);
    case USES_GS:
        return error_set(err, ENOTSUP,
                         "process %d uses the GS register, which livegrind needs; use --sample",
                         pid);
    case USES_TRAPS:
        return error_set(err, ENOTSUP,
                         "process %d runs 32-bit code, or with the trap or alignment "
                         "check flag set; use --sample",
                         pid);
    case TOO_MANY_THREADS:
        return error_set(err, E2BIG, "process %d has more than %d threads; use --sample", pid,
                         RUNTIME_MAX_THREADS);
    case NO_MEMORY:
        return error_set(err, -rc,
                         "process %d cannot map livegrind's runtime (%s); raise its limit "
                         "on address space, or use --sample",
                         pid, strerror(-rc));
    default:
        if (rc == -EAGAIN || rc == -ESRCH)
            return error_set(err, EAGAIN, "a thread of process %d would not stop; try again", pid);
        return error_set(err, -rc, "cannot switch process %d: %s", pid, strerror(-rc));
    }
}

static int perform(struct host *host, struct tracee *stopped, struct error *err)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", host->pid);
    struct injection in = {
        .host = host,
        .shielded = !stopped,
        .cave = host->runtime ? host->runtime + offsetof(struct runtime_descriptor, scratch_code)
                              : find_cave(host),
        .task_directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
        .threads = stopped ?: xrealloc(NULL, RUNTIME_MAX_THREADS, sizeof *in.threads),
        .count = stopped != NULL,
        .control = xcalloc(1, sizeof *in.control),
    };
    if (!host->runtime)
        image_copy(&in.image, host->image);

    int rc;
    if (host->memory_fd < 0)
        rc = proc_explain_refusal(host->pid, EPERM, err);
    else if (!in.cave && host->maps.list.count < FEWEST_MAPPINGS)
        rc = explain(&in, -EAGAIN, err);
    else if (!in.cave)
        rc = error_set(err, ENOSPC,
                       "process %d has no executable padding to start from; use --sample",
                       host->pid);
    else if ((rc = stopped ? send_threads(&in, examine_threads(&in))
                           : tracee_shielded(switch_in, &in)) < 0)
        rc = explain(&in, rc, err);

    if (in.task_directory >= 0)
        close(in.task_directory);
    if (!stopped)
        free(in.threads);
    free(in.control);
    image_free(&in.image);
    return rc;
}

int inject(struct host *host, struct error *err)
{
    return perform(host, NULL, err);
}

int inject_stopped(struct host *host, struct tracee *thread, struct error *err)
{
    int rc = perform(host, thread, err);
    tracee_release(thread);
    return rc;
}
