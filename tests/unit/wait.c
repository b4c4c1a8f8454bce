/* Interrupted system calls, against a kernel that is played here, on this process's own memory. */
#include "agent/model/wait.h"

#include <errno.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "tests/lib/unit.h"

enum { MS = 1000000, MAX_BUFFER = 9 };

static struct wait_descriptor descriptor;
static int64_t clock_now_ns;
static union wait_scratch scratch;

static bool read_memory(void *context, void *into, uint64_t address, size_t size)
{
    (void)context;
    return memcpy(into, (const void *)address, size);
}

static struct wait_descriptor describe(void *context, int fd)
{
    (void)context, (void)fd;
    return descriptor;
}

static int64_t now_ns(void)
{
    return clock_now_ns;
}

static const struct wait_probe probe = { NULL, read_memory, describe, now_ns };

static struct system_call next(struct wait *w, struct iovec *vectors)
{
    return wait_next(w, &probe, (struct wait_room){ &scratch, (uint64_t)&scratch, vectors });
}

/* Appends up to `limit` bytes of a writev or sendmsg to what has been sent. */
static long send_some(struct system_call call, size_t limit, char *sent, size_t *size)
{
    struct msghdr message = { .msg_iov = (void *)call.arguments[1],
                              .msg_iovlen = call.arguments[2] };
    if (call.number == SYS_sendmsg)
        message = *(const struct msghdr *)call.arguments[1];
    size_t before = *size;
    for (size_t i = 0; i < message.msg_iovlen; i++)
        for (size_t at = 0; at < message.msg_iov[i].iov_len && *size - before < limit; at++)
            sent[(*size)++] = ((const char *)message.msg_iov[i].iov_base)[at];
    return *size > before ? (long)(*size - before) : -RESTART_IF_ACTION_SAYS;
}

static void every_byte_is_sent_once_wherever_the_stops_fall(void **state)
{
    static char bytes[WAIT_MAX_VECTORS * MAX_BUFFER], sent[2 * sizeof bytes];
    static struct iovec list[WAIT_MAX_VECTORS], room[WAIT_MAX_VECTORS];
    (void)state;
    descriptor = (struct wait_descriptor){ .mode = S_IFSOCK };
    for (uint64_t round = 0, seed = 1; round < 500; round++) {
        size_t count = 1 + random_below(&seed, round % 4 ? 40 : WAIT_MAX_VECTORS), total = 0,
               size = 0;
        for (size_t i = 0; i < count; i++) {
            list[i] = (struct iovec){ bytes + total, random_below(&seed, MAX_BUFFER) + (i == 0) };
            while (bytes + total < (char *)list[i].iov_base + list[i].iov_len)
                bytes[total++] = (char)random_below(&seed, 256);
        }
        struct msghdr message = { .msg_iov = list, .msg_iovlen = count };
        struct system_call call = { SYS_writev, { 1, (uint64_t)list, count } };
        if (round % 3 == 0)
            call = (struct system_call){ SYS_sendmsg, { 1, (uint64_t)&message } };
        struct wait w;
        wait_begin(&w, &probe, call, send_some(call, 1 + random_below(&seed, total), sent, &size));
        while (wait_goes_on(&w)) {
            bool stopped = random_below(&seed, 2), at_once = random_below(&seed, 4) == 0;
            size_t limit = stopped ? random_below(&seed, total) : SIZE_MAX;
            long result = send_some(next(&w, at_once ? room : NULL), limit, sent, &size);
            wait_conclude(&w, &probe, result, stopped);
            assert_true(stopped || !at_once || !wait_goes_on(&w));
        }
        assert_int_equal(w.result, total);
        assert_int_equal(size, total);
        assert_memory_equal(sent, bytes, total);
    }
}

static bool is_continued(long number, uint64_t flags, struct wait_descriptor of)
{
    struct wait w;
    descriptor = of;
    wait_begin(&w, &probe, (struct system_call){ number, { 1, 4096, 100, flags } }, 10);
    return wait_goes_on(&w);
}

static void only_what_would_have_gone_on_is_continued(void **state)
{
    const struct wait_descriptor pipe = { .mode = S_IFIFO }, packets = { .mode = S_IFSOCK },
                                 stream = { .mode = S_IFSOCK, .stream_socket = true };
    (void)state;
    assert_true(is_continued(SYS_write, 0, pipe));
    assert_false(is_continued(SYS_write, 0, (struct wait_descriptor){ .mode = S_IFREG }));
    assert_false(
        is_continued(SYS_write, 0, (struct wait_descriptor){ S_IFIFO, .nonblocking = true }));
    assert_false(is_continued(SYS_sendto, MSG_DONTWAIT, stream));
    assert_true(is_continued(SYS_recvfrom, MSG_WAITALL, stream));
    assert_false(is_continued(SYS_recvfrom, MSG_WAITALL, packets));
    assert_false(is_continued(SYS_recvfrom, MSG_WAITALL | MSG_PEEK, stream));
    assert_false(is_continued(SYS_read, 0, pipe));
    assert_true(
        is_continued(SYS_read, 0, (struct wait_descriptor){ S_IFCHR, .device = makedev(1, 9) }));
    assert_false(
        is_continued(SYS_read, 0, (struct wait_descriptor){ S_IFCHR, .device = makedev(1, 11) }));
}

static void a_deadline_is_fixed_at_the_first_stop(void **state)
{
    struct wait w;
    (void)state;
    wait_begin(&w, &probe, (struct system_call){ SYS_epoll_wait, { 3, 4096, 1, 100 } }, -EINTR);
    for (int left_ms = 100; left_ms > -60; left_ms -= 30, clock_now_ns += (int64_t)30 * MS) {
        assert_int_equal(next(&w, NULL).arguments[3], left_ms > 0 ? left_ms : 0);
        wait_conclude(&w, &probe, -EINTR, true);
    }
    wait_end(&w, true);
    assert_true(w.kind == WAIT_NONE && w.result == -EINTR);
}

static void a_sockets_timeout_ends_as_the_kernel_ends_it(void **state)
{
    struct wait w;
    (void)state;
    descriptor = (struct wait_descriptor){ .mode = S_IFSOCK, .receive_timeout_ns = MS };
    wait_begin(&w, &probe, (struct system_call){ SYS_accept, { 3 } }, -EINTR);
    assert_int_equal(next(&w, NULL).number, SYS_ppoll);
    assert_true(scratch.poll.fd == 3 && scratch.poll.events == POLLIN &&
                scratch.timeout.tv_nsec == MS);
    wait_conclude(&w, &probe, 0, false);
    assert_true(w.kind == WAIT_NONE && w.result == -EAGAIN);
    wait_begin(&w, &probe, (struct system_call){ SYS_close, { 3 } }, -EINTR);
    assert_false(wait_goes_on(&w));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_byte_is_sent_once_wherever_the_stops_fall),
        cmocka_unit_test(only_what_would_have_gone_on_is_continued),
        cmocka_unit_test(a_deadline_is_fixed_at_the_first_stop),
        cmocka_unit_test(a_sockets_timeout_ends_as_the_kernel_ends_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
