#include "agent/symbols/wire.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

union descriptors {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(FILE_COUNT * sizeof(int))];
};

struct transfer {
    int socket;
    short direction; /* POLLIN or POLLOUT */
    int64_t deadline_ms;
};

void wire_put(struct buffer *run, struct wire_item item)
{
    buffer_append(run, &(uint64_t){ item.size }, sizeof(uint64_t));
    buffer_append(run, item.bytes, item.size);
    buffer_append(run, &(uint64_t){ 0 }, -item.size % sizeof(uint64_t));
}

const void *wire_take_bytes(struct wire_item *rest, size_t count, size_t size)
{
    const char *bytes = rest->bytes;
    size_t total;
    if (!bytes || __builtin_mul_overflow(count, size, &total) || total > rest->size)
        return NULL;
    *rest = (struct wire_item){ bytes + total, rest->size - total };
    return bytes;
}

bool wire_take(struct wire_item *rest, struct wire_item *item)
{
    const uint64_t *size = wire_take_bytes(rest, 1, sizeof *size);
    if (!size)
        return false;
    *item = (struct wire_item){ wire_take_bytes(rest, *size, 1), *size };
    return item->bytes && wire_take_bytes(rest, -*size % sizeof *size, 1);
}

const char *wire_take_text(struct wire_item *rest)
{
    return rest->bytes ? wire_take_bytes(rest, strnlen(rest->bytes, rest->size) + 1, 1) : NULL;
}

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static struct transfer transfer_start(int socket, short direction, int timeout_ms)
{
    return (struct transfer){ socket, direction, timeout_ms < 0 ? -1 : now_ms() + timeout_ms };
}

static bool transfer_wait(const struct transfer *t)
{
    int64_t left_ms = t->deadline_ms < 0 ? -1 : t->deadline_ms - now_ms();
    if (t->deadline_ms >= 0 && left_ms < 0)
        return false;
    return poll(&(struct pollfd){ t->socket, t->direction, 0 }, 1, (int)left_ms) != 0;
}

static void message_advance(struct msghdr *message, size_t done)
{
    message->msg_control = NULL;
    message->msg_controllen = 0;
    for (; message->msg_iovlen && done >= message->msg_iov->iov_len; message->msg_iovlen--)
        done -= message->msg_iov++->iov_len;
    if (message->msg_iovlen) {
        message->msg_iov->iov_base = (char *)message->msg_iov->iov_base + done;
        message->msg_iov->iov_len -= done;
    }
}

static bool transfer_all(const struct transfer *t, struct msghdr message)
{
    while (message.msg_iovlen) {
        struct msghdr attempt = message;
        ssize_t done = t->direction == POLLOUT
                           ? sendmsg(t->socket, &attempt, MSG_DONTWAIT | MSG_NOSIGNAL)
                           : recvmsg(t->socket, &attempt, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
        if (attempt.msg_flags & MSG_CTRUNC) /* a descriptor was refused, or found no room */
            return false;
        if (done > 0)
            message_advance(&message, done);
        else if (done == 0 || (errno != EAGAIN && errno != EINTR) || !transfer_wait(t))
            return false;
    }
    return true;
}

bool wire_send(int socket, struct wire_header header, const void *body, const int *fds,
               int fd_count, int timeout_ms)
{
    struct iovec pieces[] = { { &header, sizeof header }, { (void *)body, header.size } };
    struct msghdr message = { .msg_iov = pieces, .msg_iovlen = 2 };
    union descriptors control = { .bytes = { 0 } };
    if (fd_count) {
        control.header.cmsg_len = CMSG_LEN(fd_count * sizeof *fds);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), fds, fd_count * sizeof *fds);
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(fd_count * sizeof *fds);
    }
    struct transfer t = transfer_start(socket, POLLOUT, timeout_ms);
    return transfer_all(&t, message);
}

bool wire_receive(int socket, struct wire_header *header, struct buffer *body, int *fds,
                  int timeout_ms)
{
    struct transfer t = transfer_start(socket, POLLIN, timeout_ms);
    union descriptors control = { .bytes = { 0 } };
    struct iovec piece = { header, sizeof *header };
    struct msghdr message = { .msg_iov = &piece, .msg_iovlen = 1 };
    if (fds) {
        message.msg_control = &control;
        message.msg_controllen = CMSG_LEN(FILE_COUNT * sizeof *fds);
        memset(fds, -1, FILE_COUNT * sizeof *fds);
    }
    if (!transfer_all(&t, message) || header->size > WIRE_MAX_SIZE)
        return false;
    if (fds && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(fds, CMSG_DATA(&control.header), control.header.cmsg_len - CMSG_LEN(0));

    body->size = 0;
    piece = (struct iovec){ buffer_reserve(body, header->size), header->size };
    if (header->size && !transfer_all(&t, (struct msghdr){ .msg_iov = &piece, .msg_iovlen = 1 }))
        return false;
    buffer_commit(body, header->size);
    return true;
}
