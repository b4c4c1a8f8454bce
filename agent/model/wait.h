/* wait.h - finishing a system call that our own ptrace stop has cut short.
 *
 * The kernel restarts most calls by itself. Some fail with EINTR instead, and some return the part
 * of a transfer that was done. This works out the calls that remain, for the time or the bytes that
 * are left; the caller has the thread make them:
 *
 *     wait_begin(); while (wait_goes_on()) { make the call of wait_next(); wait_conclude(); }
 *
 * A deadline is fixed at the first interruption and kept through all later ones, so a timeout is
 * never shortened and at most doubled. Freestanding: no libc, and no memory but the caller's. */
#ifndef AGENT_MODEL_WAIT_H
#define AGENT_MODEL_WAIT_H

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>

/* What an interrupted call holds in rax, negated, until the kernel decides whether to restart it.
 */
enum restart_code {
    RESTART_IF_ACTION_SAYS = 512, /* ERESTARTSYS */
    RESTART_ALWAYS = 513,         /* ERESTARTNOINTR */
    RESTART_UNLESS_HANDLED = 514, /* ERESTARTNOHAND */
    RESTART_BY_RECORD = 516,      /* ERESTART_RESTARTBLOCK */
};

enum { WAIT_MAX_VECTORS = 1024 }; /* the kernel takes no more */

struct system_call {
    long number;
    uint64_t arguments[6];
};

/* Zeroes for one of which nothing can be learnt. */
struct wait_descriptor {
    uint32_t mode; /* these two are as stat() has them */
    uint64_t device;
    bool nonblocking, stream_socket;
    int64_t send_timeout_ns, receive_timeout_ns;
};

/* The way to the target. */
struct wait_probe {
    void *context;
    bool (*read)(void *context, void *into, uint64_t address, size_t size);
    struct wait_descriptor (*describe)(void *context, int fd);
    int64_t (*now_ns)(void);
};

enum wait_course {
    WAIT_NONE,     /* it is over, with `result` */
    WAIT_AFRESH,   /* it is over, and the program is to run its instruction again */
    WAIT_AGAIN,    /* the program's own call, unchanged */
    WAIT_RESTART,  /* restart_syscall, for which the kernel keeps the deadline */
    WAIT_TIMED,    /* the call with a shorter timeout */
    WAIT_SOCKET,   /* ppoll until the socket's own timeout is up, then the call */
    WAIT_TRANSFER, /* the call for the bytes that remain, perhaps in pieces */
};

struct wait {
    enum wait_course kind;
    bool restartable; /* a handler with SA_RESTART does not end it */
    struct system_call call;
    long result;
    int64_t deadline_ns;
    uint64_t done, total, piece;    /* bytes; the last is what wait_next() has asked for */
    uint64_t vectors, vector_count; /* the program's list of buffers, if it gave one */
};

/* What the arguments of the next call point to. */
union wait_scratch {
    struct {
        struct iovec piece;
        struct msghdr message;
    };
    struct {
        struct timespec timeout;
        struct pollfd poll;
        uint64_t ring_arguments[3];
    };
};

struct wait_room {
    union wait_scratch *scratch;
    uint64_t address; /* at which the target will find it */
    /* NULL, or WAIT_MAX_VECTORS in the target's own memory, with which the rest is one piece. */
    struct iovec *vectors;
};

static inline bool wait_is_restart_code(long result)
{
    return result <= -RESTART_IF_ACTION_SAYS && result >= -RESTART_BY_RECORD;
}

bool wait_is_interruption(long result);
/* Whether the call has failed with EINTR, and may be made again. */
bool wait_has_failed(long number, long result);
/* Whether a mere stop is known to make this call fail with EINTR. Under a tracer, so does a signal
 * that the program ignores. */
bool wait_fails_when_stopped(long number);

/* A stop may have cut short this call, which gave `result`. */
void wait_begin(struct wait *w, const struct wait_probe *probe, struct system_call call,
                long result);

static inline bool wait_goes_on(const struct wait *w)
{
    return w->kind > WAIT_AFRESH;
}

/* The call to make now. */
struct system_call wait_next(struct wait *w, const struct wait_probe *probe, struct wait_room room);
/* Takes its result. `stopped` if we may have cut that short too. */
void wait_conclude(struct wait *w, const struct wait_probe *probe, long result, bool stopped);
/* Ends it as a signal handler would, whose action has SA_RESTART or not. */
void wait_end(struct wait *w, bool restart);

/* What a WAIT_SOCKET ends with once its time is up. */
long wait_timeout_result(const struct wait *w);
/* Whether a transfer's buffers, or their list, lie partly in this range. */
bool wait_overlaps(const struct wait *w, const struct wait_probe *probe, uint64_t start,
                   uint64_t size);

#endif
