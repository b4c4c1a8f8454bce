/* delay PORT COMMAND... pings the Redis on that loopback port without a break while COMMAND runs,
 * and prints the longest wait for an answer, in milliseconds. */
#include "tests/targets/check.h"

#include <arpa/inet.h>
#include <spawn.h>
#include <sys/wait.h>

static int redis;
static _Atomic int done;
static double longest;

static void *ping(void *unused)
{
    char answer[sizeof "+PONG\r\n" - 1];
    while (!done) {
        double start = now();
        CHECK_EQ(write(redis, "PING\r\n", 6), 6);
        CHECK_EQ(recv(redis, answer, sizeof answer, MSG_WAITALL), sizeof answer);
        double waited = now() - start;
        longest = waited > longest ? waited : longest;
        usleep(100); /* leaves the other core to the command */
    }
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(argc > 2);
    struct sockaddr_in address = { .sin_family = AF_INET,
                                   .sin_port = htons(strtol(argv[1], NULL, 10)),
                                   .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    redis = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK(connect(redis, (struct sockaddr *)&address, sizeof address) == 0);
    pthread_t pinger = start_thread(ping, 0);

    pid_t command;
    int status = 1;
    CHECK_EQ(posix_spawnp(&command, argv[2], NULL, NULL, argv + 2, environ), 0);
    CHECK_EQ(waitpid(command, &status, 0), command);
    usleep(50000); /* translation goes on after "on" has returned */
    done = 1;
    join_thread(pinger);
    printf("%.3f\n", longest * 1000);
    return status != 0;
}
