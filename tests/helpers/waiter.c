/* waiter writev|sendmsg|recvmsg|crowd blocks in system calls that a switch interrupts, prints
 * "ready" just before, and "ok" if they end as they do natively.
 *
 * The first three move 1,024 buffers in one call, whose other end stalls until the file "go"
 * exists. "crowd" has 2,300 threads wait for a timeout of two seconds. */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

enum { BUFFERS = 1024, BUFFER_BYTES = 1021, TOTAL = BUFFERS * BUFFER_BYTES, HEAD_START = 5000 };
enum { CROWD = 2300, CROWD_STACK_BYTES = 65536, TIMEOUT_MS = 2000 };

static char original[TOTAL], copy[TOTAL];
static int ends[2], epoll_fd;
static bool receives;
static pthread_barrier_t gathered;

static void announce(void)
{
    puts("ready");
    fflush(stdout);
}

static void *other_end(void *unused)
{
    for (ssize_t done = 0, moved; done < TOTAL; done += moved) {
        size_t size = done < HEAD_START ? HEAD_START - done : TOTAL - done;
        while (done == HEAD_START && access("go", F_OK) != 0)
            usleep(10000);
        moved = receives ? write(ends[0], original + done, size) : read(ends[0], copy + done, size);
        if (moved <= 0)
            exit(1);
    }
    return unused;
}

static bool transfer(const char *call)
{
    static struct iovec buffers[BUFFERS];
    struct msghdr message = { .msg_iov = buffers, .msg_iovlen = BUFFERS };
    bool piped = strcmp(call, "writev") == 0;
    receives = strcmp(call, "recvmsg") == 0;
    for (int i = 0; i < TOTAL; i++)
        original[i] = (char)(i ^ i >> 8 ^ i >> 16);
    for (size_t i = 0; i < BUFFERS; i++)
        buffers[i] =
            (struct iovec){ (receives ? copy : original) + i * BUFFER_BYTES, BUFFER_BYTES };
    pthread_t thread;
    if ((piped ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) != 0 ||
        pthread_create(&thread, NULL, other_end, NULL) != 0)
        return false;
    announce();
    ssize_t moved = piped      ? writev(ends[1], buffers, BUFFERS)
                    : receives ? recvmsg(ends[1], &message, MSG_WAITALL)
                               : sendmsg(ends[1], &message, 0);
    printf("moved %zd of %d bytes\n", moved, TOTAL);
    return moved == TOTAL && pthread_join(thread, NULL) == 0 && memcmp(copy, original, TOTAL) == 0;
}

static void *time_out(void *failure)
{
    struct epoll_event event;
    pthread_barrier_wait(&gathered);
    return epoll_wait(epoll_fd, &event, 1, TIMEOUT_MS) == 0 ? NULL : failure;
}

static bool crowd(void)
{
    static pthread_t threads[CROWD];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, CROWD_STACK_BYTES);
    pthread_barrier_init(&gathered, NULL, CROWD + 1);
    epoll_fd = epoll_create1(0);
    for (int i = 0; i < CROWD; i++)
        if (pthread_create(&threads[i], &attributes, time_out, threads) != 0)
            return false;
    pthread_barrier_wait(&gathered);
    announce();
    void *failure = NULL;
    for (int i = 0; i < CROWD && !failure; i++)
        pthread_join(threads[i], &failure);
    return !failure;
}

int main(int argc, char **argv)
{
    if (argc != 2 || !(strcmp(argv[1], "crowd") == 0 ? crowd() : transfer(argv[1])))
        return 1;
    return puts("ok") < 0;
}
