#include "agent/model/wait.h"

#include <errno.h>
#include <linux/io_uring.h>
#include <stddef.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum { NS = 1000000000, NS_PER_MS = 1000000 };
enum { MAX_TRANSFER = 0x7ffff000 }; /* Linux moves no more in one call */
enum {
    FIRST_MEMORY_DEVICE = 1 << 8,
    LAST_MEMORY_DEVICE = 1 << 8 | 9
}; /* /dev/zero, /dev/urandom */

enum timeout_form { NO_TIMEOUT, MILLISECONDS, TIMESPEC, RING, SENDER, RECEIVER };
enum buffer_form { NO_BUFFER, FLAT, COUNTED, VECTORS, MESSAGE };

/* The calls that a stop disturbs: those that signal(7) lists, and those that stop half way. */
static const struct call_form {
    uint16_t number;
    uint8_t timeout, buffer;
    uint8_t argument; /* that has the buffer, or for COUNTED the count, or else the timeout */
    uint8_t flags;    /* the argument with MSG_ flags, or 0 */
} forms[] = {
    { SYS_epoll_wait, MILLISECONDS, NO_BUFFER, 3, 0 },
    { SYS_epoll_pwait, MILLISECONDS, NO_BUFFER, 3, 0 },
    { SYS_epoll_pwait2, TIMESPEC, NO_BUFFER, 3, 0 },
    { SYS_rt_sigtimedwait, TIMESPEC, NO_BUFFER, 2, 0 },
    { SYS_semop, NO_TIMEOUT, NO_BUFFER, 0, 0 },
    { SYS_semtimedop, TIMESPEC, NO_BUFFER, 3, 0 },
    { SYS_io_getevents, TIMESPEC, NO_BUFFER, 4, 0 },
    { SYS_io_pgetevents, TIMESPEC, NO_BUFFER, 4, 0 },
    { SYS_io_uring_enter, RING, NO_BUFFER, 4, 0 },
    { SYS_getrandom, NO_TIMEOUT, FLAT, 0, 0 },
    { SYS_write, SENDER, FLAT, 1, 0 },
    { SYS_writev, SENDER, VECTORS, 1, 0 },
    { SYS_sendto, SENDER, FLAT, 1, 3 },
    { SYS_sendmsg, SENDER, MESSAGE, 1, 2 },
    { SYS_sendfile, SENDER, COUNTED, 3, 0 },
    { SYS_sendmmsg, SENDER, NO_BUFFER, 0, 0 },
    { SYS_connect, SENDER, NO_BUFFER, 0, 0 },
    { SYS_read, RECEIVER, FLAT, 1, 0 },
    { SYS_readv, RECEIVER, VECTORS, 1, 0 },
    { SYS_recvfrom, RECEIVER, FLAT, 1, 3 },
    { SYS_recvmsg, RECEIVER, MESSAGE, 1, 2 },
    { SYS_recvmmsg, RECEIVER, NO_BUFFER, 0, 0 },
    { SYS_accept, RECEIVER, NO_BUFFER, 0, 0 },
    { SYS_accept4, RECEIVER, NO_BUFFER, 0, 0 },
};

/* Zeroes for any other. */
static struct call_form form_of(long number)
{
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++)
        if (forms[i].number == number)
            return forms[i];
    return (struct call_form){ 0 };
}

bool wait_is_interruption(long result)
{
    return result == -EINTR || wait_is_restart_code(result);
}

/* close() has released its descriptor all the same. */
bool wait_has_failed(long number, long result)
{
    return result == -EINTR && number != SYS_close;
}

bool wait_fails_when_stopped(long number)
{
    return form_of(number).timeout != NO_TIMEOUT || number == SYS_semop;
}

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static void finish(struct wait *w, long result)
{
    w->kind = WAIT_NONE;
    w->result = result;
}

/* Timeouts. */

static int64_t timespec_ns(const struct wait_probe *probe, uint64_t address)
{
    struct timespec timeout;
    if (!address || !probe->read(probe->context, &timeout, address, sizeof timeout) ||
        timeout.tv_sec > INT32_MAX)
        return 0;
    return timeout.tv_sec * NS + timeout.tv_nsec;
}

/* Later flags make the timeout absolute, or keep it in a registered region. */
static bool read_ring_arguments(const struct wait *w, const struct wait_probe *probe,
                                struct io_uring_getevents_arg *ring)
{
    const uint64_t *arguments = w->call.arguments;
    return arguments[3] & IORING_ENTER_EXT_ARG && arguments[3] < 2 * IORING_ENTER_REGISTERED_RING &&
           probe->read(probe->context, ring, arguments[4], sizeof *ring);
}

/* The timeout that the call itself carries; not above 0 without one. */
static int64_t own_timeout_ns(const struct wait *w, const struct wait_probe *probe)
{
    struct call_form form = form_of(w->call.number);
    uint64_t value = w->call.arguments[form.argument];
    struct io_uring_getevents_arg ring;
    if (form.timeout == RING && read_ring_arguments(w, probe, &ring))
        return timespec_ns(probe, ring.ts);
    if (form.timeout == MILLISECONDS)
        return (int64_t)(int32_t)value * NS_PER_MS;
    return form.timeout == TIMESPEC ? timespec_ns(probe, value) : 0;
}

static int64_t socket_timeout_ns(const struct wait *w, const struct wait_probe *probe)
{
    enum timeout_form form = form_of(w->call.number).timeout;
    if (form != SENDER && form != RECEIVER)
        return 0;
    struct wait_descriptor socket = probe->describe(probe->context, (int)w->call.arguments[0]);
    return form == SENDER ? socket.send_timeout_ns : socket.receive_timeout_ns;
}

static bool set_deadline(struct wait *w, const struct wait_probe *probe, int64_t timeout_ns)
{
    if (timeout_ns > 0)
        w->deadline_ns = probe->now_ns() + timeout_ns;
    return timeout_ns > 0;
}

static void shorten_timeout(const struct wait *w, const struct wait_probe *probe,
                            struct wait_room room, struct system_call *call)
{
    struct call_form form = form_of(call->number);
    struct io_uring_getevents_arg ring;
    uint64_t timeout = room.address + offsetof(union wait_scratch, timeout);
    int64_t left_ns = w->deadline_ns - probe->now_ns();
    left_ns = left_ns < 0 ? 0 : left_ns;
    room.scratch->timeout = (struct timespec){ left_ns / NS, left_ns % NS };

    if (w->kind == WAIT_SOCKET) {
        short event = form.timeout == SENDER ? POLLOUT : POLLIN;
        room.scratch->poll = (struct pollfd){ (int)call->arguments[0], event, 0 };
        uint64_t poll = room.address + offsetof(union wait_scratch, poll);
        *call = (struct system_call){ SYS_ppoll, { poll, 1, timeout } };
    } else if (form.timeout == MILLISECONDS) {
        call->arguments[form.argument] = (left_ns + NS_PER_MS - 1) / NS_PER_MS;
    } else if (form.timeout == TIMESPEC) {
        call->arguments[form.argument] = timeout;
    } else if (read_ring_arguments(w, probe, &ring)) {
        _Static_assert(sizeof ring == sizeof room.scratch->ring_arguments, "ring_arguments");
        ring.ts = timeout;
        __builtin_memcpy(room.scratch->ring_arguments, &ring, sizeof ring);
        call->arguments[form.argument] =
            room.address + offsetof(union wait_scratch, ring_arguments);
    }
}

long wait_timeout_result(const struct wait *w)
{
    return w->call.number == SYS_connect ? -EINPROGRESS : -EAGAIN;
}

/* Transfers. */

enum { BATCH = 16 };

/* Goes through the buffers of a transfer. Set the first two, and leave the rest zeroes. */
struct buffers {
    const struct wait *wait;
    const struct wait_probe *probe;
    uint64_t taken;
    struct iovec batch[BATCH];
};

/* NULL after the last, or where the list cannot be read. */
static const struct iovec *next_buffer(struct buffers *b)
{
    const struct wait *w = b->wait;
    if (b->taken == w->vector_count)
        return NULL;
    if (b->taken % BATCH == 0 &&
        !b->probe->read(b->probe->context, b->batch, w->vectors + b->taken * sizeof *b->batch,
                        least(BATCH, w->vector_count - b->taken) * sizeof *b->batch))
        return NULL;
    return &b->batch[b->taken++ % BATCH];
}

/* A receive overwrites the size of its room for descriptors, and one without that room would lose
 * those that come. So it ends here, as it does whenever it has brought some. */
static void find_message_vectors(struct wait *w, const struct wait_probe *probe, uint64_t address)
{
    struct msghdr message;
    if (!probe->read(probe->context, &message, address, sizeof message) ||
        (w->call.number == SYS_recvmsg && message.msg_control))
        return;
    w->vectors = (uint64_t)message.msg_iov;
    w->vector_count = message.msg_iovlen;
}

/* All that the call was asked to move. */
static uint64_t measure_transfer(struct wait *w, const struct wait_probe *probe)
{
    struct call_form form = form_of(w->call.number);
    const uint64_t *argument = &w->call.arguments[form.argument];
    if (form.buffer == FLAT || form.buffer == COUNTED)
        return argument[form.buffer == FLAT];
    if (form.buffer == MESSAGE) {
        find_message_vectors(w, probe, argument[0]);
    } else if (form.buffer == VECTORS) {
        w->vectors = argument[0];
        w->vector_count = (uint32_t)argument[1];
    }
    w->vector_count = least(w->vector_count, WAIT_MAX_VECTORS);
    uint64_t total = 0;
    struct buffers all = { .wait = w, .probe = probe };
    for (const struct iovec *buffer; (buffer = next_buffer(&all));)
        total += least(buffer->iov_len, MAX_TRANSFER);
    return total;
}

/* Whether, left alone, the call would have gone on to the end. A write to a file falls short only
 * for a reason, and another might raise SIGXFSZ. */
static bool waits_for_all(const struct wait *w, const struct wait_probe *probe)
{
    enum { OF_NOTE = MSG_WAITALL | MSG_DONTWAIT | MSG_PEEK | MSG_OOB };
    if (w->call.number == SYS_getrandom)
        return true;
    struct call_form form = form_of(w->call.number);
    uint64_t flags = form.flags ? w->call.arguments[form.flags] : 0;
    if (form.flags &&
        (form.timeout == SENDER ? flags & MSG_DONTWAIT : (flags & OF_NOTE) != MSG_WAITALL))
        return false;
    struct wait_descriptor d = probe->describe(probe->context, (int)w->call.arguments[0]);
    if (form.timeout == RECEIVER && form.flags)
        return d.stream_socket && !d.nonblocking;
    if (form.timeout == RECEIVER)
        return S_ISCHR(d.mode) && d.device >= FIRST_MEMORY_DEVICE && d.device <= LAST_MEMORY_DEVICE;
    if (form.buffer == COUNTED)
        return !S_ISFIFO(d.mode) && !d.nonblocking;
    return !S_ISREG(d.mode) && !S_ISBLK(d.mode) && !d.nonblocking;
}

/* io_uring_enter() returns how many requests it has submitted, even if its wait was cut short. */
static bool ring_may_have_waited(const struct wait *w)
{
    const uint64_t *arguments = w->call.arguments;
    return arguments[3] & IORING_ENTER_GETEVENTS && (uint32_t)arguments[2] > 0 &&
           w->done == (uint32_t)arguments[1];
}

static bool falls_short(struct wait *w, const struct wait_probe *probe)
{
    if (w->call.number == SYS_io_uring_enter)
        return ring_may_have_waited(w);
    w->total = least(measure_transfer(w, probe), MAX_TRANSFER);
    return w->done < w->total && waits_for_all(w, probe);
}

/* Where the last piece ended between two buffers, the program's own list serves for the rest. */
static struct msghdr list_rest(struct wait *w, const struct wait_probe *probe,
                               struct wait_room room)
{
    struct iovec *list = room.vectors ?: &room.scratch->piece;
    size_t count = 0, capacity = room.vectors ? WAIT_MAX_VECTORS : 1;
    uint64_t skip = w->done, left = w->total - w->done;
    struct buffers all = { .wait = w, .probe = probe };
    for (const struct iovec *buffer; left && count < capacity && (buffer = next_buffer(&all));) {
        if (!skip && !count && w->total < MAX_TRANSFER) {
            uint64_t first = all.taken - 1;
            return (struct msghdr){ .msg_iov = (void *)(w->vectors + first * sizeof *list),
                                    .msg_iovlen = w->vector_count - first };
        }
        uint64_t used = least(skip, buffer->iov_len), size = least(buffer->iov_len - used, left);
        skip -= used;
        left -= size;
        if (size)
            list[count++] = (struct iovec){ (void *)((uint64_t)buffer->iov_base + used), size };
    }
    w->piece -= left;
    uint64_t piece = room.address + offsetof(union wait_scratch, piece);
    return (struct msghdr){ .msg_iov = room.vectors ?: (void *)piece, .msg_iovlen = count };
}

/* A piece goes by the program's own system call, which its seccomp filter is known to allow. */
static void aim_at_rest(struct wait *w, const struct wait_probe *probe, struct wait_room room,
                        struct system_call *call)
{
    struct call_form form = form_of(call->number);
    uint64_t *argument = &call->arguments[form.argument];
    if (form.timeout == RING) {
        call->arguments[1] = 0;
        return;
    }
    w->piece = w->total - w->done;
    if (form.buffer == COUNTED) {
        argument[0] = w->piece;
    } else if (form.buffer == FLAT) {
        argument[0] += w->done;
        argument[1] = w->piece;
    } else if (form.buffer == VECTORS) {
        struct msghdr rest = list_rest(w, probe, room);
        argument[0] = (uint64_t)rest.msg_iov;
        argument[1] = rest.msg_iovlen;
    } else { /* descriptors that were sent are not sent again */
        room.scratch->message = list_rest(w, probe, room);
        argument[0] = room.address + offsetof(union wait_scratch, message);
    }
}

static bool overlap(uint64_t start, uint64_t size, uint64_t other, uint64_t other_size)
{
    return start - other < other_size || other - start < size;
}

bool wait_overlaps(const struct wait *w, const struct wait_probe *probe, uint64_t start,
                   uint64_t size)
{
    struct buffers all = { .wait = w, .probe = probe };
    for (const struct iovec *buffer; (buffer = next_buffer(&all));)
        if (overlap(start, size, (uint64_t)buffer->iov_base, buffer->iov_len))
            return true;
    return w->vector_count && overlap(start, size, w->vectors, w->vector_count * sizeof *all.batch);
}

/* The course of a wait. */

static enum wait_course kind_after_interruption(struct wait *w, const struct wait_probe *probe)
{
    if (w->result == -RESTART_ALWAYS)
        return WAIT_AFRESH;
    if (w->result == -RESTART_BY_RECORD)
        return WAIT_RESTART;
    if (w->result == -EINTR && !wait_has_failed(w->call.number, w->result))
        return WAIT_NONE;
    if (set_deadline(w, probe, own_timeout_ns(w, probe)))
        return WAIT_TIMED;
    if (w->result == -EINTR && set_deadline(w, probe, socket_timeout_ns(w, probe)))
        return WAIT_SOCKET;
    return WAIT_AGAIN;
}

void wait_begin(struct wait *w, const struct wait_probe *probe, struct system_call call,
                long result)
{
    *w = (struct wait){
        .restartable = result == -RESTART_IF_ACTION_SAYS,
        .call = call,
        .result = result,
        .done = result > 0 ? result : 0,
    };
    if (wait_is_interruption(result)) {
        w->kind = kind_after_interruption(w, probe);
    } else if (result > 0 && falls_short(w, probe)) {
        w->kind = WAIT_TRANSFER;
        set_deadline(w, probe, own_timeout_ns(w, probe));
    }
}

struct system_call wait_next(struct wait *w, const struct wait_probe *probe, struct wait_room room)
{
    struct system_call call = w->call;
    if (w->deadline_ns)
        shorten_timeout(w, probe, room, &call);
    if (w->kind == WAIT_RESTART)
        call.number = SYS_restart_syscall;
    if (w->kind == WAIT_TRANSFER)
        aim_at_rest(w, probe, room, &call);
    return call;
}

void wait_conclude(struct wait *w, const struct wait_probe *probe, long result, bool stopped)
{
    if (stopped && w->kind == WAIT_AGAIN) {
        wait_begin(w, probe, w->call, result);
    } else if (stopped && wait_is_interruption(result)) {
        return;
    } else if (w->kind == WAIT_TRANSFER) {
        w->done += result > 0 ? result : 0;
        if (result <= 0 || w->done >= w->total || (!stopped && (uint64_t)result < w->piece))
            finish(w, (long)w->done);
    } else if (w->kind == WAIT_SOCKET && result > 0) {
        w->kind = WAIT_AFRESH;
    } else {
        finish(w, w->kind == WAIT_SOCKET && result == 0 ? wait_timeout_result(w) : result);
    }
}

void wait_end(struct wait *w, bool restart)
{
    if (w->kind == WAIT_TRANSFER)
        finish(w, (long)w->done);
    else if (wait_goes_on(w) && w->restartable && restart)
        w->kind = WAIT_AFRESH;
    else if (wait_goes_on(w))
        finish(w, -EINTR);
}
