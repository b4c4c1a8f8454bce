#include "agent/tracer/sample/perf.h"

#include <asm/perf_regs.h>
#include <errno.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <time.h>
#include <unistd.h>

#include "common/clock.h"

enum {
    PAGE_BYTES = 4096,
    MIN_RING_BYTES = 512 << 10, /* what any user may lock for each processor */
    MAX_RING_BYTES = 4 << 20,
    ALL_RINGS_BYTES = 16 << 20,
    MAX_CLOCKS = 1 << 16, /* threads times processors */
    NEAR_TIMER_NS = 100000,
};

/* The general registers and rip, which the kernel writes in the order of their numbers. */
#define SAMPLED_REGISTERS (((1u << PERF_REG_X86_FLAGS) - 1) | 0xffu << PERF_REG_X86_R8)

struct sample_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t time, period, abi;
    uint64_t rax, rbx, rcx, rdx, rsi, rdi, rbp, rsp, rip, r8, r9, r10, r11, r12, r13, r14, r15;
    uint64_t stack_room;
    char stack[]; /* and then how much of it is filled */
};

struct mapping_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t start, size, offset;
    uint32_t major, minor;
    uint64_t inode, generation;
    uint32_t protection, flags;
    char path[];
};

struct fork_record {
    struct perf_event_header header;
    uint32_t pid, parent_pid, tid, parent_tid;
};

struct name_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    char name[];
};

struct ring {
    int cpu, fd;
    struct perf_event_mmap_page *page;
    uint64_t head, tail;
};

struct perf {
    struct family *family;
    perf_sampled *sampled;
    void *context;
    VECTOR(struct ring) rings;
    size_t ring_bytes;
    VECTOR(int) clocks;
    bool sees_kernel;
    int64_t counted_ns; /* to be added to what the present clocks show */
    uint64_t unwrapped[(UINT16_MAX + 1) / sizeof(uint64_t)];
};

static int open_event(struct perf_event_attr *attributes, pid_t tid, int cpu)
{
    attributes->size = sizeof *attributes;
    attributes->type = PERF_TYPE_SOFTWARE;
    attributes->use_clockid = 1;
    attributes->clockid = CLOCK_MONOTONIC;
    return (int)syscall(SYS_perf_event_open, attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static int64_t read_clocks(const struct perf *p)
{
    int64_t sum_ns = 0, ns;
    for (size_t i = 0; i < p->clocks.count; i++)
        if (read(p->clocks.items[i], &ns, sizeof ns) == sizeof ns)
            sum_ns += ns;
    return sum_ns;
}

static void close_clocks(struct perf *p)
{
    while (p->clocks.count)
        close(p->clocks.items[--p->clocks.count]);
}

static void close_rings(struct perf *p)
{
    while (p->rings.count) {
        const struct ring *ring = &p->rings.items[--p->rings.count];
        munmap(ring->page, PAGE_BYTES + p->ring_bytes);
        close(ring->fd);
    }
}

/* A ring belongs to an event on ourselves that counts nothing, so it outlives any target thread. */
static bool open_rings(struct perf *p, int cpu_count)
{
    struct perf_event_attr owner = { .config = PERF_COUNT_SW_DUMMY,
                                     .exclude_kernel = 1,
                                     .watermark = 1,
                                     .wakeup_watermark = p->ring_bytes / 4 };
    for (int cpu = 0; cpu < cpu_count; cpu++) {
        struct ring ring = { .cpu = cpu, .fd = open_event(&owner, getpid(), cpu) };
        if (ring.fd < 0)
            continue; /* it is offline */
        ring.page =
            mmap(NULL, PAGE_BYTES + p->ring_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, ring.fd, 0);
        if (ring.page == MAP_FAILED) {
            close(ring.fd);
            close_rings(p);
            return false;
        }
        struct epoll_event event = { EPOLLIN | EPOLLET, { .u32 = PERF_EVENT } };
        epoll_ctl(p->family->epoll_fd, EPOLL_CTL_ADD, ring.fd, &event);
        vector_push(&p->rings, ring);
    }
    return p->rings.count > 0;
}

struct perf *perf_new(struct family *family, perf_sampled *sampled, void *context)
{
    struct perf *p = xcalloc(1, sizeof *p);
    p->family = family;
    p->sampled = sampled;
    p->context = context;
    p->sees_kernel = true;
    int cpu_count = (int)sysconf(_SC_NPROCESSORS_CONF);
    for (p->ring_bytes = MAX_RING_BYTES; p->ring_bytes >= MIN_RING_BYTES; p->ring_bytes /= 2)
        if ((p->ring_bytes == MIN_RING_BYTES || p->ring_bytes * cpu_count <= ALL_RINGS_BYTES) &&
            open_rings(p, cpu_count))
            return p;
    perf_free(p);
    return NULL;
}

void perf_free(struct perf *p)
{
    if (!p)
        return;
    close_clocks(p);
    close_rings(p);
    vector_free(&p->clocks);
    vector_free(&p->rings);
    free(p);
}

/* A thread that has ended meanwhile needs no clock. */
static bool open_clock(struct perf *p, pid_t tid, const struct ring *ring, int64_t period_ns)
{
    struct perf_event_attr clock = {
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = period_ns,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD |
                       PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = SAMPLED_REGISTERS,
        .sample_stack_user = STACK_COPY_BYTES,
        .exclude_kernel = !p->sees_kernel,
        .inherit = 1,
        .mmap = 1,
        .mmap2 = 1,
        .comm = 1,
        .task = 1,
        .sample_id_all = 1,
    };
    int fd = open_event(&clock, tid, ring->cpu);
    if (fd < 0 && errno == EACCES && p->sees_kernel && !p->clocks.count) {
        p->sees_kernel = false;
        clock.exclude_kernel = 1;
        fd = open_event(&clock, tid, ring->cpu);
    }
    if (fd < 0) /* a descendant may have become another user's */
        return errno == ESRCH || (errno == EACCES && p->clocks.count);
    vector_push(&p->clocks, fd);
    return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) == 0;
}

bool perf_set_period(struct perf *p, int64_t period_ns)
{
    p->counted_ns += read_clocks(p);
    close_clocks(p);
    const struct family *f = p->family;
    size_t needed = f->threads.count * p->rings.count;
    struct rlimit files;
    bool opened = needed <= MAX_CLOCKS && getrlimit(RLIMIT_NOFILE, &files) == 0 &&
                  needed <= files.rlim_cur / 2;
    for (uint32_t row = 0; opened && row < f->threads.count; row++)
        for (size_t i = 0; opened && i < p->rings.count; i++)
            opened = open_clock(p, family_thread_at(f, row)->tid, &p->rings.items[i], period_ns);
    if (!opened)
        close_clocks(p);
    return opened;
}

void perf_rest(struct perf *p, bool rest)
{
    for (size_t i = 0; i < p->clocks.count; i++)
        ioctl(p->clocks.items[i], rest ? PERF_EVENT_IOC_DISABLE : PERF_EVENT_IOC_ENABLE, 0);
}

/* Enabling and disabling a clock does to its timer what a switch does. The median of three tries
 * leaves out the one that was interrupted, and the one that the kernel's tick made cheap. */
static double start_and_stop_ns(int64_t period_ns)
{
    struct perf_event_attr clock = { .config = PERF_COUNT_SW_CPU_CLOCK,
                                     .sample_period = period_ns,
                                     .disabled = 1,
                                     .exclude_kernel = 1 };
    int fd = open_event(&clock, 0, -1);
    if (fd < 0)
        return 0;
    int64_t ns[3];
    for (size_t try = 0; try < COUNT_OF(ns); try++) {
        int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
        ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
        ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
        ns[try] = clock_ns(CLOCK_MONOTONIC) - start_ns;
    }
    close(fd);
    return (double)MAX(MIN(ns[0], ns[1]), MIN(MAX(ns[0], ns[1]), ns[2]));
}

struct switch_cost perf_switch_cost(void)
{
    return (struct switch_cost){ start_and_stop_ns(NEAR_TIMER_NS),
                                 start_and_stop_ns(NS_PER_SECOND) };
}

static void take_sample(struct perf *p, const struct sample_record *r)
{
    if (r->header.size < sizeof *r || r->abi != PERF_SAMPLE_REGS_ABI_64)
        return; /* a thread that is exiting, or one of the kernel's own */
    struct user_regs_struct regs = { .rax = r->rax,
                                     .rbx = r->rbx,
                                     .rcx = r->rcx,
                                     .rdx = r->rdx,
                                     .rsi = r->rsi,
                                     .rdi = r->rdi,
                                     .rbp = r->rbp,
                                     .rsp = r->rsp,
                                     .rip = r->rip,
                                     .r8 = r->r8,
                                     .r9 = r->r9,
                                     .r10 = r->r10,
                                     .r11 = r->r11,
                                     .r12 = r->r12,
                                     .r13 = r->r13,
                                     .r14 = r->r14,
                                     .r15 = r->r15 };
    struct thread_snapshot snapshot = { &regs, .stack = r->stack, .moved_on = true };
    if (r->stack_room)
        memcpy(&snapshot.stack_size, r->stack + r->stack_room, sizeof snapshot.stack_size);
    struct sampled_thread *thread = family_thread(p->family, (pid_t)r->pid, (pid_t)r->tid);
    p->sampled(p->context, thread, &snapshot, (int64_t)r->period);
}

static void take_mapping(struct perf *p, const struct mapping_record *r)
{
    struct mapping mapping = { r->start,
                               r->start + r->size,
                               r->offset,
                               makedev(r->major, r->minor),
                               r->inode,
                               (int)r->protection,
                               (r->flags & MAP_SHARED) != 0,
                               (char *)r->path };
    struct sampled_process *process = family_process(p->family, (pid_t)r->pid);
    unwinder_add(family_unwinder(p->family, process), (pid_t)r->tid, &mapping);
}

static void take_record(struct perf *p, const struct perf_event_header *header)
{
    const struct fork_record *fork = (const void *)header;
    const struct name_record *name = (const void *)header;
    if (header->type == PERF_RECORD_SAMPLE) {
        take_sample(p, (const void *)header);
    } else if (header->type == PERF_RECORD_MMAP2) {
        take_mapping(p, (const void *)header);
    } else if (header->type == PERF_RECORD_FORK && fork->pid != fork->parent_pid) {
        family_forked(p->family, (pid_t)fork->parent_pid, (pid_t)fork->pid);
    } else if (header->type == PERF_RECORD_COMM && (header->misc & PERF_RECORD_MISC_COMM_EXEC)) {
        family_executed(p->family, (pid_t)name->pid, name->name);
    } else if (header->type == PERF_RECORD_LOST) {
        family_forget_mappings(p->family);
    }
}

static const void *ring_at(const struct perf *p, const struct ring *ring, uint64_t position)
{
    return (const char *)ring->page + PAGE_BYTES + position % p->ring_bytes;
}

/* A sample has its time near the front, and any other record as its last word. */
static uint64_t next_time(const struct perf *p, const struct ring *ring)
{
    const struct perf_event_header *header = ring_at(p, ring, ring->tail);
    size_t offset = header->type == PERF_RECORD_SAMPLE ? offsetof(struct sample_record, time)
                                                       : header->size - sizeof(uint64_t);
    return *(const uint64_t *)ring_at(p, ring, ring->tail + offset);
}

static struct ring *earliest_ring(const struct perf *p)
{
    struct ring *earliest = NULL;
    for (struct ring *ring = p->rings.items; ring < p->rings.items + p->rings.count; ring++)
        if (ring->tail != ring->head && (!earliest || next_time(p, ring) < next_time(p, earliest)))
            earliest = ring;
    return earliest;
}

void perf_drain(struct perf *p)
{
    for (struct ring *ring = p->rings.items; ring < p->rings.items + p->rings.count; ring++)
        ring->head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
    for (struct ring *ring; (ring = earliest_ring(p));) {
        const struct perf_event_header *header = ring_at(p, ring, ring->tail);
        size_t size = header->size, before_end = p->ring_bytes - ring->tail % p->ring_bytes;
        if (size > before_end) {
            memcpy(p->unwrapped, header, before_end);
            memcpy((char *)p->unwrapped + before_end, ring_at(p, ring, 0), size - before_end);
            header = (const void *)p->unwrapped;
        }
        take_record(p, header);
        ring->tail += size;
        __atomic_store_n(&ring->page->data_tail, ring->tail, __ATOMIC_RELEASE);
    }
}

size_t perf_clock_count(const struct perf *p)
{
    return p->clocks.count;
}

bool perf_sees_kernel(const struct perf *p)
{
    return p->sees_kernel;
}

int64_t perf_take_counted_ns(struct perf *p)
{
    int64_t shown_ns = read_clocks(p), counted_ns = p->counted_ns + shown_ns;
    p->counted_ns = -shown_ns;
    return counted_ns;
}
