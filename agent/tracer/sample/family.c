#include "agent/tracer/sample/family.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/linux/proc.h"

/* How old a process's mappings may be: after a sample in unknown code, after a stack that could
 * not be followed, and at most. */
#define MAPS_AGE_UNKNOWN_NS (5 * NS_PER_MS)
#define MAPS_AGE_TRUNCATED_NS (500 * NS_PER_MS)
#define MAPS_AGE_NS (5 * NS_PER_SECOND)
/* A few switches in much less processor time than this say nothing of a rate. */
#define TELLING_CPU_NS (50 * NS_PER_MS)

void family_init(struct family *f, struct symbols *symbols, int epoll_fd)
{
    *f = (struct family){ .symbols = symbols, .epoll_fd = epoll_fd };
    table_init(&f->processes, sizeof(uint64_t), sizeof(void *));
    table_init(&f->threads, sizeof(uint64_t), sizeof(void *));
}

static bool has_ended(const struct sampled_process *p)
{
    return p->pidfd < 0 || poll(&(struct pollfd){ p->pidfd, POLLIN, 0 }, 1, 0) > 0;
}

struct sampled_process *family_process(struct family *f, pid_t pid)
{
    struct sampled_process **slot = table_at(&f->processes, &(uint64_t){ pid });
    if (*slot)
        return *slot;
    struct sampled_process *p = *slot = xcalloc(1, sizeof *p);
    *p = (struct sampled_process){ .pid = pid,
                                   .pidfd = (int)syscall(SYS_pidfd_open, pid, 0),
                                   .command = proc_command(pid),
                                   .scan = f->scan };
    struct epoll_event event = { EPOLLIN | EPOLLONESHOT, { .u32 = FAMILY_EVENT } };
    epoll_ctl(f->epoll_fd, EPOLL_CTL_ADD, p->pidfd, &event);
    return p;
}

struct sampled_thread *family_thread(struct family *f, pid_t pid, pid_t tid)
{
    struct sampled_thread **slot = table_at(&f->threads, &(uint64_t){ tid });
    if (!*slot) {
        *slot = xcalloc(1, sizeof **slot);
        (*slot)->tid = tid;
    }
    (*slot)->process = family_process(f, pid);
    return *slot;
}

struct sampled_thread *family_find_thread(struct family *f, pid_t tid)
{
    uint32_t row = table_find(&f->threads, &(uint64_t){ tid });
    return row == TABLE_NONE ? NULL : family_thread_at(f, row);
}

static bool keep_thread(void *item, uint64_t scan)
{
    struct sampled_thread *t = item;
    if (t->scan == scan && t->process->scan == scan)
        return true;
    vector_free(&t->stack.frames);
    vector_free(&t->asleep.frames);
    free(t);
    return false;
}

static bool keep_process(void *item, uint64_t scan)
{
    struct sampled_process *p = item;
    if (p->scan == scan)
        return true;
    if (p->pidfd >= 0)
        close(p->pidfd);
    unwinder_free(p->unwinder);
    strata_free(p->strata);
    free(p->command);
    free(p);
    return false;
}

static void sweep(struct table *table, bool (*keep)(void *item, uint64_t scan), uint64_t scan)
{
    struct table kept;
    table_init(&kept, sizeof(uint64_t), sizeof(void *));
    for (uint32_t row = 0; row < table->count; row++) {
        void *item = *(void **)table_value(table, row);
        if (keep(item, scan))
            *(void **)table_at(&kept, table_key(table, row)) = item;
    }
    table_free(table);
    *table = kept;
}

void family_free(struct family *f)
{
    sweep(&f->threads, keep_thread, UINT64_MAX);
    sweep(&f->processes, keep_process, UINT64_MAX);
}

void family_list_threads(struct family *f, struct sampled_process *p)
{
    struct pid_list threads = { 0 };
    if (proc_threads(p->pid, &threads) == 0)
        for (size_t i = 0; i < threads.pids.count; i++)
            family_thread(f, p->pid, threads.pids.items[i])->scan = f->scan;
    vector_free(&threads.pids);
}

static void mark_alive(struct family *f, pid_t pid)
{
    struct sampled_process *p = family_process(f, pid);
    p->scan = has_ended(p) ? 0 : f->scan;
    if (p->scan)
        family_list_threads(f, p);
}

void family_scan(struct family *f, void (*last_chance)(void *context), void *context)
{
    struct pid_list descendants = { 0 };
    f->scan++;
    /* Each that no ancestor has led to is a root: the first, and those whose parent has ended. */
    for (uint32_t row = 0; row < f->processes.count; row++) {
        struct sampled_process *root = family_process_at(f, row);
        if (root->scan == f->scan || has_ended(root))
            continue;
        proc_descendants(root->pid, &descendants);
        for (size_t i = 0; i < descendants.pids.count; i++)
            mark_alive(f, descendants.pids.items[i]);
    }
    vector_free(&descendants.pids);
    last_chance(context);
    for (uint32_t row = 0; row < f->processes.count; row++)
        if (family_process_at(f, row)->pidfd < 0)
            family_process_at(f, row)->scan = 0;
    sweep(&f->threads, keep_thread, f->scan);
    sweep(&f->processes, keep_process, f->scan);
}

/* Takes the command, which is empty if the process has ended. */
static void replace_command(struct sampled_process *p, char *command)
{
    char *unused = *command ? p->command : command;
    p->command = *command ? command : p->command;
    free(unused);
}

/* A process that has ended keeps the mappings that it had. */
static void read_mappings(struct family *f, struct sampled_process *p)
{
    struct maps maps = { 0 };
    pid_t tid = proc_live_thread(p->pid);
    if ((tid && maps_read(tid, &maps, NULL) == 0) || !p->unwinder) {
        unwinder_free(p->unwinder);
        p->unwinder = unwinder_new(f->symbols, tid, &maps);
        replace_command(p, proc_command(p->pid));
    }
    maps_free(&maps);
    p->maps_read_ns = clock_ns(CLOCK_MONOTONIC);
}

struct unwinder *family_unwinder(struct family *f, struct sampled_process *p)
{
    if (!p->maps_read_ns)
        read_mappings(f, p);
    return p->unwinder;
}

void family_forget_mappings(struct family *f)
{
    for (uint32_t row = 0; row < f->processes.count; row++)
        family_process_at(f, row)->maps_read_ns = 0;
}

static void replace_unwinder(struct sampled_process *p, struct unwinder *unwinder)
{
    unwinder_free(p->unwinder);
    p->unwinder = unwinder;
    p->maps_read_ns = clock_ns(CLOCK_MONOTONIC);
}

void family_forked(struct family *f, pid_t parent, pid_t child)
{
    struct sampled_process *from = family_process(f, parent), *p = family_process(f, child);
    replace_unwinder(p, unwinder_fork(family_unwinder(f, from), child));
    if (!*p->command)
        replace_command(p, xstrdup(from->command));
}

void family_executed(struct family *f, pid_t pid, const char *name)
{
    struct sampled_process *p = family_process(f, pid);
    replace_unwinder(p, unwinder_new(f->symbols, pid, &(struct maps){ 0 }));
    replace_command(p, xstrdup(name));
    replace_command(p, proc_command(pid));
}

bool family_has_heap_frames(struct family *f, struct sampled_process *p)
{
    return unwinder_has_runtime(family_unwinder(f, p)) &&
           symbols_has_heap_frames(f->symbols, p->pid);
}

void family_read_heap_frames(struct family *f, const struct sampled_thread *t,
                             struct heap_stack *out)
{
    const struct unwinder *u = t->process->unwinder;
    out->count =
        u && unwinder_has_runtime(u) ? symbols_heap_frames(f->symbols, t->tid, out->frames) : 0;
}

void family_unwind(struct family *f, struct sampled_process *p,
                   const struct thread_snapshot *snapshot, const struct heap_stack *heap,
                   struct stack *stack)
{
    bool known = stack_unwind(stack, f->symbols, family_unwinder(f, p), snapshot, heap);
    if (known && f->hears_of_mappings)
        return;
    int64_t allowed_ns = !known            ? MAPS_AGE_UNKNOWN_NS
                         : stack->complete ? MAPS_AGE_NS
                                           : MAPS_AGE_TRUNCATED_NS;
    if (clock_ns(CLOCK_MONOTONIC) - p->maps_read_ns > allowed_ns) {
        read_mappings(f, p);
        stack_unwind(stack, f->symbols, p->unwinder, snapshot, heap);
    }
}

/* These one-line files are read thousands of times a second, so with the fewest calls. */
static bool read_line(pid_t tid, const char *name, char *line, size_t size)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", tid, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t length = read(fd, line, size - 1);
    close(fd);
    line[length < 0 ? 0 : length] = '\0';
    return length > 0;
}

/* schedstat: time on a processor, time in the queue, and the number of time slices. */
static struct schedule schedule_of(pid_t tid)
{
    char line[96], *at = line;
    uint64_t figures[3] = { 0 };
    if (read_line(tid, "schedstat", line, sizeof line))
        for (size_t i = 0; i < COUNT_OF(figures); i++)
            figures[i] = strtoull(at, &at, 10);
    return (struct schedule){ figures[0], figures[2] };
}

int64_t thread_cpu_ns(pid_t tid)
{
    return (int64_t)schedule_of(tid).cpu_ns;
}

double family_switches_per_ns(struct family *f)
{
    struct schedule sum = { .cpu_ns = TELLING_CPU_NS };
    for (uint32_t row = 0; row < f->threads.count; row++) {
        struct sampled_thread *t = family_thread_at(f, row);
        struct schedule now = schedule_of(t->tid);
        if (now.cpu_ns >= t->seen.cpu_ns && now.slices >= t->seen.slices) {
            sum.cpu_ns += now.cpu_ns - t->seen.cpu_ns;
            sum.slices += now.slices - t->seen.slices;
        }
        t->seen = now;
    }
    return (double)sum.slices / (double)sum.cpu_ns;
}

/* syscall: "running", or a line that ends with the stack pointer and the instruction pointer. */
static enum thread_state read_waiting_registers(pid_t tid, struct user_regs_struct *regs)
{
    char line[256];
    if (!read_line(tid, "syscall", line, sizeof line))
        return THREAD_UNKNOWN;
    if (line[0] == 'r')
        return THREAD_RUNNING;
    for (char *at = line; *at && *at != '\n';) {
        const char *start = at;
        regs->rsp = regs->rip;
        regs->rip = strtoull(at, &at, 0);
        if (at == start)
            return THREAD_UNKNOWN;
    }
    return regs->rip ? THREAD_WAITING : THREAD_UNKNOWN;
}

enum thread_state thread_observe(struct family *f, struct sampled_thread *t, bool unwind)
{
    struct user_regs_struct regs = { 0 };
    uint64_t slices = unwind ? schedule_of(t->tid).slices : 0;
    if (slices && slices == t->asleep_at)
        return THREAD_WAITING; /* it has not run since */
    enum thread_state state = read_waiting_registers(t->tid, &regs);
    if (state != THREAD_WAITING || !unwind)
        return state;

    struct stack fresh = { 0 };
    struct heap_stack heap;
    family_unwinder(f, t->process);
    family_read_heap_frames(f, t, &heap);
    family_unwind(f, t->process, &(struct thread_snapshot){ &regs, .only_rip_and_rsp = true },
                  &heap, &fresh);
    /* If it woke meanwhile, its stack may have changed under us. */
    bool undisturbed = schedule_of(t->tid).slices == slices;
    if (undisturbed || (fresh.complete && !heap.count) || !t->asleep.frames.count) {
        vector_free(&t->asleep.frames);
        t->asleep = fresh;
        t->asleep_at = undisturbed ? slices : 0;
    } else {
        vector_free(&fresh.frames);
    }
    return THREAD_WAITING;
}
