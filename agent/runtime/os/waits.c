#include "agent/runtime/os/waits.h"
#include "agent/runtime/os/syscalls.h"
#include "agent/runtime/sys/app_memory.h"
#include "agent/runtime/sys/kernel.h"
#include "agent/runtime/sys/string.h"

#include <linux/io_uring.h>
#include <sys/time.h>

enum { SYSCALL_BYTES = 2, NS = 1000000000, MAX_TRANSFER = 0x7ffff000, MAX_RESUMES = 2048 };

/* Records outlive the stay, since a thread may wait in the stub for as long as it likes. */
static struct resume resumes[MAX_RESUMES];

/* Where each call keeps its timeout. */
static const struct timed_call {
    uint16_t number;
    uint8_t argument;
    bool milliseconds; /* else a pointer to a timespec */
} timed_calls[] = {
    { SYS_epoll_wait, 3, true },       { SYS_epoll_pwait, 3, true }, { SYS_epoll_pwait2, 3, false },
    { SYS_rt_sigtimedwait, 2, false }, { SYS_semtimedop, 3, false }, { SYS_io_getevents, 4, false },
    { SYS_io_pgetevents, 4, false },
};

enum buffer_shape { FLAT, VECTORS, MESSAGE, COUNTED, NO_BUFFER };

/* Calls that may stop half way, or wait for a socket's timeout. */
static const struct transfer_call {
    uint16_t number;
    uint8_t shape;
    uint8_t buffer; /* the argument that points to it; for COUNTED, that holds the count */
    uint8_t flags;  /* the argument with MSG_ flags, or 0 */
    bool sends;
} transfer_calls[] = {
    { SYS_write, FLAT, 1, 0, true },          { SYS_writev, VECTORS, 1, 0, true },
    { SYS_sendto, FLAT, 1, 3, true },         { SYS_sendmsg, MESSAGE, 1, 2, true },
    { SYS_sendfile, COUNTED, 3, 0, true },    { SYS_getrandom, FLAT, 0, 0, true },
    { SYS_connect, NO_BUFFER, 0, 0, true },   { SYS_sendmmsg, NO_BUFFER, 0, 0, true },
    { SYS_recvfrom, FLAT, 1, 3, false },      { SYS_recvmsg, MESSAGE, 1, 2, false },
    { SYS_read, NO_BUFFER, 0, 0, false },     { SYS_readv, NO_BUFFER, 0, 0, false },
    { SYS_accept, NO_BUFFER, 0, 0, false },   { SYS_accept4, NO_BUFFER, 0, 0, false },
    { SYS_recvmmsg, NO_BUFFER, 0, 0, false },
};

#define FIND_CALL(table, wanted)                                      \
    ({                                                                \
        const __typeof__((table)[0]) *found = NULL;                   \
        for (size_t i = 0; i < sizeof(table) / sizeof(*(table)); i++) \
            if ((table)[i].number == (wanted))                        \
                found = &(table)[i];                                  \
        found;                                                        \
    })

static int64_t timespec_ns(uint64_t address)
{
    struct timespec timeout;
    if (!app_read(&timeout, address, sizeof timeout) || timeout.tv_sec > INT32_MAX)
        return -1;
    return timeout.tv_sec * NS + timeout.tv_nsec;
}

static bool socket_option(uint64_t fd, int name, void *value, socklen_t size)
{
    return !control.extras_denied && kernel(getsockopt, fd, SOL_SOCKET, name, value, &size) == 0;
}

static bool ring_has_arguments(long number, const uint64_t arguments[6])
{
    /* Later flags make the timeout absolute, or keep it in a registered region. */
    return number == SYS_io_uring_enter && arguments[3] & IORING_ENTER_EXT_ARG &&
           arguments[3] < 2 * IORING_ENTER_REGISTERED_RING &&
           app_readable(arguments[4], sizeof(struct io_uring_getevents_arg));
}

/* The timeout that the call itself carries, or -1. */
static int64_t call_timeout_ns(long number, const uint64_t arguments[6])
{
    if (ring_has_arguments(number, arguments))
        return timespec_ns(((const struct io_uring_getevents_arg *)arguments[4])->ts);
    const struct timed_call *call = FIND_CALL(timed_calls, number);
    if (!call)
        return -1;
    uint64_t value = arguments[call->argument];
    return call->milliseconds ? (int32_t)value * 1000000ll : timespec_ns(value);
}

static int64_t socket_timeout_ns(long number, uint64_t fd)
{
    const struct transfer_call *call = FIND_CALL(transfer_calls, number);
    struct timeval timeout = { 0 };
    if (!call ||
        !socket_option(fd, call->sends ? SO_SNDTIMEO : SO_RCVTIMEO, &timeout, sizeof timeout) ||
        timeout.tv_sec > INT32_MAX)
        return 0;
    return timeout.tv_sec * NS + timeout.tv_usec * 1000;
}

/* Fills w->vectors with what is left of the program's. Returns how many that takes. */
static size_t remaining_vectors(struct wait *w, uint64_t address, uint64_t count)
{
    if (count > 1024 || !app_readable(address, count * sizeof(struct iovec)))
        return 0;
    const struct iovec *all = (const struct iovec *)address;
    size_t kept = 0;
    for (uint64_t i = 0, skip = w->done; i < count && kept < WAIT_VECTORS; i++) {
        uint64_t used = skip < all[i].iov_len ? skip : all[i].iov_len;
        skip -= used;
        if (used < all[i].iov_len)
            w->vectors[kept++] =
                (struct iovec){ (char *)all[i].iov_base + used, all[i].iov_len - used };
    }
    return kept;
}

/* Points the arguments past the bytes that are done. False if none remain. */
static bool advance_transfer(struct wait *w)
{
    uint64_t *arguments = w->arguments;
    if (w->number == SYS_io_uring_enter) {
        arguments[1] = 0; /* all was submitted; only the wait remains */
        return true;
    }
    const struct transfer_call *call = FIND_CALL(transfer_calls, w->number);
    uint64_t *buffer = &arguments[call->buffer];
    switch (call->shape) {
    case FLAT:
        buffer[0] += w->done;
        return (int64_t)(buffer[1] -= w->done) > 0;
    case COUNTED:
        return (int64_t)(buffer[0] -= w->done) > 0;
    case VECTORS:
        buffer[1] = remaining_vectors(w, buffer[0], buffer[1]);
        buffer[0] = (uint64_t)w->vectors;
        return buffer[1] > 0;
    case MESSAGE: {
        struct msghdr whole;
        if (!app_read(&whole, buffer[0], sizeof whole))
            return false;
        /* A receive that brought descriptors ends there by itself; those sent are not sent again.
         */
        if (!call->sends && whole.msg_controllen)
            return false;
        size_t count = remaining_vectors(w, (uint64_t)whole.msg_iov, whole.msg_iovlen);
        w->message = (struct msghdr){ .msg_iov = w->vectors, .msg_iovlen = count };
        buffer[0] = (uint64_t)&w->message;
        return count > 0;
    }
    default:
        return false;
    }
}

static void shorten_timeout(struct wait *w)
{
    int64_t left_ns = w->deadline_ns - clock_ns(CLOCK_MONOTONIC);
    left_ns = left_ns < 0 ? 0 : left_ns;
    w->timeout = (struct timespec){ left_ns / NS, left_ns % NS };

    const struct timed_call *call = FIND_CALL(timed_calls, w->number);
    if (call) {
        w->arguments[call->argument] =
            call->milliseconds ? (uint64_t)(left_ns + 999999) / 1000000 : (uint64_t)&w->timeout;
    } else if (ring_has_arguments(w->number, w->arguments)) {
        memcpy(w->ring_arguments, (const void *)w->arguments[4], sizeof w->ring_arguments);
        ((struct io_uring_getevents_arg *)w->ring_arguments)->ts = (uint64_t)&w->timeout;
        w->arguments[4] = (uint64_t)w->ring_arguments;
    }
}

/* Works out the call to make now. False if nothing is left to do. */
static bool prepare(struct wait *w, const struct registers *registers)
{
    w->number = (long)registers->general[RAX];
    syscall_arguments(registers, w->arguments);
    if (w->deadline_ns)
        shorten_timeout(w);
    if (w->kind == WAIT_RESTART)
        w->number = SYS_restart_syscall;
    if (w->kind == WAIT_SOCKET) {
        bool sends = FIND_CALL(transfer_calls, w->number)->sends;
        w->poll = (struct pollfd){ (int)w->arguments[0], sends ? POLLOUT : POLLIN, 0 };
        w->number = SYS_ppoll;
        memcpy(w->arguments, (uint64_t[6]){ (uint64_t)&w->poll, 1, (uint64_t)&w->timeout },
               sizeof w->arguments);
    }
    return w->kind != WAIT_TRANSFER || advance_transfer(w);
}

/* Whether a call that gave this positive result would have gone on, but for our stop. */
static bool may_be_short(long number, const uint64_t arguments[6], long result)
{
    if (number == SYS_io_uring_enter)
        return arguments[3] & IORING_ENTER_GETEVENTS && (uint32_t)arguments[2] > 0 &&
               result == (uint32_t)arguments[1];
    const struct transfer_call *call = FIND_CALL(transfer_calls, number);
    if (!call || call->shape == NO_BUFFER || result >= MAX_TRANSFER)
        return false;
    uint64_t flags = call->flags ? arguments[call->flags] : 0;
    if (call->sends)
        return !(flags & MSG_DONTWAIT);
    int type = 0;
    return (flags & (MSG_WAITALL | MSG_DONTWAIT | MSG_PEEK | MSG_OOB)) == MSG_WAITALL &&
           socket_option(arguments[0], SO_TYPE, &type, sizeof type) && type == SOCK_STREAM;
}

static void finish(struct thread *t, long result)
{
    t->registers.general[RAX] = result;
    t->wait.kind = WAIT_NONE;
}

static void issue_afresh(struct thread *t, long number)
{
    finish(t, number);
    t->registers.app_pc -= SYSCALL_BYTES;
}

static void set_deadline(struct wait *w, int64_t timeout_ns)
{
    if (timeout_ns > 0)
        w->deadline_ns = clock_ns(CLOCK_MONOTONIC) + timeout_ns;
}

static bool is_interruption(long result)
{
    return result == -EINTR || result == -ERESTARTSYS || result == -ERESTARTNOINTR ||
           result == -ERESTARTNOHAND || result == -ERESTART_RESTARTBLOCK;
}

void wait_interrupted(struct thread *t, long number, long result)
{
    struct wait *w = &t->wait;
    uint64_t arguments[6];
    syscall_arguments(&t->registers, arguments);
    t->registers.general[RAX] = number;
    w->restartable = result == -ERESTARTSYS;
    w->done = w->deadline_ns = 0;

    if (result == -ERESTARTNOINTR || (is_interruption(result) && syscall_is_special(number))) {
        issue_afresh(t, number);
    } else if (result == -ERESTART_RESTARTBLOCK) {
        w->kind = WAIT_RESTART;
    } else if (is_interruption(result) && number != SYS_close) {
        set_deadline(w, call_timeout_ns(number, arguments));
        w->kind = w->deadline_ns ? WAIT_TIMED : WAIT_AGAIN;
        if (result == -EINTR && !w->deadline_ns) {
            set_deadline(w, socket_timeout_ns(number, arguments[0]));
            w->kind = w->deadline_ns ? WAIT_SOCKET : WAIT_AGAIN;
        }
    } else if (result > 0 && may_be_short(number, arguments, result)) {
        w->kind = WAIT_TRANSFER;
        w->done = result;
        set_deadline(w, call_timeout_ns(number, arguments));
        if (!prepare(w, &t->registers))
            finish(t, result);
    } else {
        finish(t, result);
    }
}

static long socket_timeout_result(long number)
{
    return number == SYS_connect ? -EINPROGRESS : -EAGAIN;
}

/* Takes the result of the call that prepare() chose. `stopped` if we may have cut it short. */
static void conclude(struct thread *t, long result, bool stopped)
{
    struct wait *w = &t->wait;
    long number = (long)t->registers.general[RAX];
    if (stopped && w->kind == WAIT_AGAIN) {
        wait_interrupted(t, number, result);
    } else if (stopped && is_interruption(result)) {
        return;
    } else if (w->kind == WAIT_TRANSFER) {
        w->done += result > 0 ? result : 0;
        if (!stopped || result <= 0 || !prepare(w, &t->registers))
            finish(t, w->done);
    } else if (w->kind == WAIT_SOCKET && result > 0) {
        issue_afresh(t, number);
    } else if (w->kind == WAIT_SOCKET && result == 0) {
        finish(t, socket_timeout_result(number));
    } else {
        finish(t, result);
    }
}

void wait_continue(struct thread *t)
{
    struct wait *w = &t->wait;
    prepare(w, &t->registers);
    struct gate_result result = syscall_pass(t, w->number, w->arguments);
    if (result.outcome != GATE_REFUSED)
        conclude(t, result.value, result.outcome == GATE_KICKED);
}

void wait_signalled(struct thread *t, uint64_t action_flags)
{
    struct wait *w = &t->wait;
    if (w->kind == WAIT_TRANSFER)
        finish(t, w->done);
    else if (w->kind != WAIT_NONE && w->restartable && action_flags & SA_RESTART)
        issue_afresh(t, (long)t->registers.general[RAX]);
    else if (w->kind != WAIT_NONE)
        finish(t, -EINTR);
}

void wait_adopt(struct thread *t)
{
    struct resume *resume = (struct resume *)t->registers.general[RBX];
    long result = (long)t->registers.general[RAX];
    t->registers = resume->stub.registers;
    t->wait = resume->wait;
    resume->stub.state = 0;
    conclude(t, result, true);
}

static struct resume *claim_resume(const struct thread *t)
{
    const struct registers *registers = &t->registers;
    for (struct resume *r = resumes; r < resumes + MAX_RESUMES; r++) {
        uint64_t state = r->stub.state;
        if ((state != 0 && state != (uint64_t)r) ||
            !atomic_compare_exchange_strong(&r->stub.state, &state, registers->flags))
            continue;
        r->stub.flags_ax = (registers->flags & 0xff) << 8 | (registers->flags >> 11 & 1);
        r->stub.mask = t->app_mask;
        r->stub.registers = *registers;
        r->wait = t->wait;
        for (int i = 0; i < 3; i++)
            r->stub.outcomes[i] = (struct outcome){ ~0ull, 0, registers->app_pc };
        return r;
    }
    return NULL;
}

struct resume_state *wait_hand_over(struct thread *t)
{
    enum { NEGATIVE, ZERO, POSITIVE };
    enum wait_kind kind = t->wait.kind;
    long number = (long)t->registers.general[RAX];
    if (kind == WAIT_NONE)
        return NULL;
    struct resume *r = kind == WAIT_AGAIN ? NULL : claim_resume(t);
    if (!r) {
        if (kind == WAIT_TRANSFER)
            finish(t, t->wait.done);
        else
            issue_afresh(t, number);
        return NULL;
    }

    uint64_t call_pc = t->registers.app_pc - SYSCALL_BYTES;
    if (kind == WAIT_RESTART) {
        r->stub.outcomes[ZERO] = (struct outcome){ 0, SYS_restart_syscall, call_pc };
        return &r->stub;
    }
    if (kind == WAIT_SOCKET) {
        r->stub.outcomes[ZERO].add = socket_timeout_result(number);
        r->stub.outcomes[POSITIVE] = (struct outcome){ 0, number, call_pc };
    } else if (kind == WAIT_TRANSFER) {
        r->stub.outcomes[NEGATIVE].keep = 0;
        for (int i = NEGATIVE; i <= POSITIVE; i++)
            r->stub.outcomes[i].add = r->wait.done;
    }
    prepare(&r->wait, &r->stub.registers);
    syscall_set_arguments(&t->registers, r->wait.arguments);
    t->registers.general[RAX] = r->wait.number;
    t->registers.general[RBX] = (uint64_t)r;
    t->registers.app_pc = (uint64_t)resume_call;
    return NULL;
}
