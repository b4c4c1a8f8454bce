/* Threads that are nearly always on a processor inside system calls which a stop would cut short:
 * large transfers of every shape, and waits that are soon over. Each must give its whole result. */
#include "tests/targets/check.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>

enum { TOTAL = 4 << 20, SHAPES = 5 };
static char original[TOTAL], copy[TOTAL];
static int sockets[2], file, wakeup, epoll_fd;

static void split(char *bytes, struct iovec pieces[3])
{
    pieces[0] = (struct iovec){ bytes, TOTAL / 3 };
    pieces[1] = (struct iovec){ NULL, 0 };
    pieces[2] = (struct iovec){ bytes + TOTAL / 3, TOTAL - TOTAL / 3 };
}

static void *sender(void *unused)
{
    struct iovec pieces[3];
    split(original, pieces);
    CHECK_EQ(write(sockets[0], original, TOTAL), TOTAL);
    CHECK_EQ(send(sockets[0], original, TOTAL, 0), TOTAL);
    CHECK_EQ(writev(sockets[0], pieces, 3), TOTAL);
    CHECK_EQ(sendmsg(sockets[0], &(struct msghdr){ .msg_iov = pieces, .msg_iovlen = 3 }, 0), TOTAL);
    CHECK_EQ(sendfile(sockets[0], file, &(off_t){ 0 }, TOTAL), TOTAL);
    for (int i = 0; i < 1000; i++)
        eventfd_write(wakeup, 1);
    return unused;
}

static void receive(void)
{
    struct iovec pieces[3];
    split(copy, pieces);
    struct msghdr message = { .msg_iov = pieces, .msg_iovlen = 3 };
    for (int shape = 0; shape < SHAPES; shape++) {
        memset(copy, 0, TOTAL);
        CHECK_EQ(shape % 2 ? recvmsg(sockets[1], &message, MSG_WAITALL)
                           : recv(sockets[1], copy, TOTAL, MSG_WAITALL),
                 TOTAL);
        CHECK(memcmp(copy, original, TOTAL) == 0);
    }
    for (eventfd_t seen = 0, count; seen < 1000; seen += count) {
        CHECK_EQ(epoll_wait(epoll_fd, &(struct epoll_event){ 0 }, 1, -1), 1);
        CHECK_EQ(eventfd_read(wakeup, &count), 0);
    }
}

static void one_round(void)
{
    pthread_t thread = start_thread(sender, 0);
    receive();
    join_thread(thread);
    int zero = open("/dev/zero", O_RDONLY);
    CHECK_EQ(read(zero, copy, TOTAL), TOTAL);
    close(zero);
    CHECK_EQ(getrandom(copy, TOTAL / 8, 0), TOTAL / 8);
}

int main(int argc, char **argv)
{
    uint64_t seed = 0;
    for (int i = 0; i < TOTAL; i++)
        original[i] = (char)next_pattern(&seed);
    CHECK((file = memfd_create("original", 0)) >= 0 && write(file, original, TOTAL) == TOTAL);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    CHECK((wakeup = eventfd(0, 0)) >= 0 && (epoll_fd = epoll_create1(0)) >= 0);
    CHECK(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, wakeup, &(struct epoll_event){ .events = EPOLLIN }) ==
          0);
    return run(argc, argv, one_round);
}
