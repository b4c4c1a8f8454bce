#include "agent/runtime/os/waits.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "agent/runtime/os/syscalls.h"
#include "agent/runtime/sys/app_memory.h"
#include "agent/runtime/sys/kernel.h"

enum { SYSCALL_BYTES = 2, RESUMES_PER_SHELF = 64 };

/* A wait that goes on in a native thread, in the resume stub of gates.S. */
struct resume {
    struct resume_state stub;
    struct wait wait;
    union wait_scratch scratch;
    struct iovec *vectors; /* mapped when a transfer first needs them; or NULL */
};

/* Records outlive the stay, since a thread may wait in the stub for as long as it likes. One that
 * jumps out of it from a handler never gives its record back, so there is no bound on them. */
static struct shelf {
    struct resume resumes[RESUMES_PER_SHELF];
    struct shelf *_Atomic next;
} first_shelf;

static bool read_memory(void *context, void *into, uint64_t address, size_t size)
{
    (void)context;
    return app_read(into, address, size);
}

static int64_t socket_timeout_ns(int fd, int name)
{
    struct timeval timeout = { 0 };
    kernel(getsockopt, fd, SOL_SOCKET, name, &timeout, &(socklen_t){ sizeof timeout });
    return timeout.tv_sec > INT32_MAX ? 0 : (timeout.tv_sec * 1000000 + timeout.tv_usec) * 1000;
}

static struct wait_descriptor describe(void *context, int fd)
{
    struct stat file = { 0 };
    int type = 0;
    (void)context;
    if (control.extras_denied || kernel(fstat, fd, &file) != 0)
        return (struct wait_descriptor){ 0 };
    long flags = kernel(fcntl, fd, F_GETFL);
    struct wait_descriptor d = { .mode = file.st_mode,
                                 .device = file.st_rdev,
                                 .nonblocking = flags > 0 && flags & O_NONBLOCK };
    if (!S_ISSOCK(file.st_mode))
        return d;
    kernel(getsockopt, fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof type });
    d.stream_socket = type == SOCK_STREAM;
    d.send_timeout_ns = socket_timeout_ns(fd, SO_SNDTIMEO);
    d.receive_timeout_ns = socket_timeout_ns(fd, SO_RCVTIMEO);
    return d;
}

static int64_t now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

static const struct wait_probe probe = { NULL, read_memory, describe, now_ns };

/* Brings the registers in line with the wait, after each change to it. */
static void settle(struct thread *t)
{
    struct wait *w = &t->wait;
    t->registers.general[RAX] = w->kind == WAIT_NONE ? w->result : w->call.number;
    if (w->kind == WAIT_AFRESH) {
        t->registers.app_pc -= SYSCALL_BYTES;
        w->kind = WAIT_NONE;
    }
}

void wait_interrupted(struct thread *t, long number, long result)
{
    struct system_call call = { .number = number };
    syscall_arguments(&t->registers, call.arguments);
    wait_begin(&t->wait, &probe, call, result);
    if (wait_is_interruption(result) && syscall_is_special(number))
        t->wait.kind = WAIT_AFRESH;
    settle(t);
}

void wait_continue(struct thread *t)
{
    union wait_scratch scratch;
    struct system_call call =
        wait_next(&t->wait, &probe, (struct wait_room){ &scratch, (uint64_t)&scratch, NULL });
    struct gate_result result = syscall_pass(t, call.number, call.arguments);
    if (result.outcome == GATE_REFUSED)
        return;
    wait_conclude(&t->wait, &probe, result.value, result.outcome == GATE_KICKED);
    settle(t);
}

void wait_signalled(struct thread *t, uint64_t action_flags)
{
    if (!wait_goes_on(&t->wait))
        return;
    wait_end(&t->wait, action_flags & SA_RESTART);
    settle(t);
}

void wait_adopt(struct thread *t)
{
    struct resume *resume = (struct resume *)t->registers.general[RBX];
    long result = (long)t->registers.general[RAX];
    t->registers = resume->stub.registers;
    t->wait = resume->wait;
    resume->stub.state = 0;
    wait_conclude(&t->wait, &probe, result, true);
    settle(t);
}

static void *map_memory(size_t size)
{
    long memory = kernel(mmap, 0, size, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return kernel_failed(memory) ? NULL : (void *)memory;
}

/* Several threads may add one at once. */
static struct shelf *next_shelf(struct shelf *shelf)
{
    struct shelf *none = NULL, *fresh = shelf->next ? NULL : map_memory(sizeof *fresh);
    if (fresh && !atomic_compare_exchange_strong(&shelf->next, &none, fresh))
        kernel(munmap, fresh, sizeof *fresh);
    return shelf->next;
}

/* NULL without memory. */
static struct resume *claim_resume(uint64_t new_state)
{
    for (struct shelf *shelf = &first_shelf; shelf; shelf = next_shelf(shelf))
        for (struct resume *r = shelf->resumes; r < shelf->resumes + RESUMES_PER_SHELF; r++) {
            uint64_t state = r->stub.state;
            if ((state == 0 || state == (uint64_t)r) &&
                atomic_compare_exchange_strong(&r->stub.state, &state, new_state))
                return r;
        }
    return NULL;
}

static void fill_stub(struct resume_state *stub, const struct thread *t)
{
    enum { NEGATIVE, ZERO, POSITIVE };
    const struct registers *registers = &t->registers;
    const struct wait *w = &t->wait;
    uint64_t call_pc = registers->app_pc - SYSCALL_BYTES;
    stub->flags_ax = (registers->flags & 0xff) << 8 | (registers->flags >> 11 & 1);
    stub->mask = t->app_mask;
    stub->registers = *registers;
    for (int i = NEGATIVE; i <= POSITIVE; i++)
        stub->outcomes[i] = (struct outcome){ ~0ull, w->done, registers->app_pc };
    if (w->kind == WAIT_RESTART) {
        stub->outcomes[ZERO] = (struct outcome){ 0, SYS_restart_syscall, call_pc };
    } else if (w->kind == WAIT_SOCKET) {
        stub->outcomes[ZERO].add = wait_timeout_result(w);
        stub->outcomes[POSITIVE] = (struct outcome){ 0, w->call.number, call_pc };
    } else if (w->kind == WAIT_TRANSFER) {
        stub->outcomes[NEGATIVE].keep = 0;
    }
}

/* The stub makes one call, so all that is left of a transfer must be one piece. */
static struct system_call last_call(struct resume *r)
{
    struct wait *w = &r->wait;
    struct wait_room room = { &r->scratch, (uint64_t)&r->scratch, NULL };
    struct system_call call = wait_next(w, &probe, room);
    if (w->done + w->piece >= w->total)
        return call;
    room.vectors = r->vectors = r->vectors ?: map_memory(WAIT_MAX_VECTORS * sizeof *r->vectors);
    return wait_next(w, &probe, room);
}

struct resume_state *wait_hand_over(struct thread *t)
{
    struct wait *w = &t->wait;
    if (!wait_goes_on(w))
        return NULL;
    struct resume *r = w->kind == WAIT_AGAIN ? NULL : claim_resume(t->registers.flags);
    if (!r) {
        w->restartable = true;
        wait_signalled(t, SA_RESTART);
        return NULL;
    }
    r->wait = *w;
    fill_stub(&r->stub, t);
    if (w->kind == WAIT_RESTART)
        return &r->stub;
    struct system_call call = last_call(r);
    syscall_set_arguments(&t->registers, call.arguments);
    t->registers.general[RAX] = call.number;
    t->registers.general[RBX] = (uint64_t)r;
    t->registers.app_pc = (uint64_t)resume_call;
    return NULL;
}
