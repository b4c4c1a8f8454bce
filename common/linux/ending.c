/* ending.c - a zombie shows its status in /proc, and a reaped process leaves it with its pidfd. */
#include "common/linux/ending.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/linux/process.h"

/* The first version of the kernel's struct pidfd_info, which older headers lack. */
struct exit_query {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t wait_status;
};
#define QUERY_PIDFD _IOWR(0xff, 11, struct exit_query)
enum { QUERY_EXIT = 1 << 3 };

bool ending_await(pid_t pid, int pidfd, int timeout_ms, int *wait_status)
{
    struct pollfd ended = { .fd = pidfd, .events = POLLIN };
    if (pidfd < 0 || TEMP_FAILURE_RETRY(poll(&ended, 1, timeout_ms)) <= 0)
        return false;
    /* If it can still be signalled after the read, the pid had not gone to another. */
    struct process_stat zombie;
    if (process_stat(pid, &zombie) && zombie.state == 'Z' &&
        syscall(SYS_pidfd_send_signal, pidfd, 0, NULL, 0) == 0) {
        *wait_status = zombie.wait_status;
        return true;
    }
    struct exit_query query = { .mask = QUERY_EXIT };
    if (ioctl(pidfd, QUERY_PIDFD, &query) < 0 || !(query.mask & QUERY_EXIT))
        return false;
    *wait_status = query.wait_status;
    return true;
}
