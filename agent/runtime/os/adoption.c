#include "agent/runtime/os/adoption.h"

#include <linux/futex.h>
#include <linux/memfd.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "agent/runtime/os/pinning.h"
#include "agent/runtime/sys/kernel.h"
#include "agent/runtime/sys/string.h"

enum { ADOPTION_PATIENCE_US = 1000000, ADOPTION_POLL_US = 50, SPARE_POLL_US = 300 };

/* Grows a small mapping into a large one. Done in this order, the large one is never locked, even
 * after mlockall(MCL_FUTURE), which would make all of it resident. */
static long grow(long page, uint64_t size)
{
    if (kernel_failed(page))
        return page;
    if (!control.extras_denied)
        kernel(munlock, page, PAGE_BYTES);
    kernel(madvise, page, PAGE_BYTES, MADV_DONTFORK);
    kernel(madvise, page, PAGE_BYTES, MADV_DONTDUMP);
    long grown = pinning_remap(page, PAGE_BYTES, size);
    if (kernel_failed(grown))
        kernel(munmap, page, PAGE_BYTES);
    return grown;
}

static long map_header(long fd, uint64_t address)
{
    return kernel(mmap, address, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

static void unmap(long start, uint64_t size)
{
    if (!kernel_failed(start))
        kernel(munmap, start, size);
}

/* The arena's mapping goes one page further, to the first of the first area: see map_area(). */
static int map_arena(long fd, struct arena_home wanted)
{
    const struct arena_layout *l = &process.layout;
    long arena = grow(map_header(fd, wanted.arena), l->areas + PAGE_BYTES);
    long runnable =
        grow(kernel(mmap, wanted.code, PAGE_BYTES, PROT_READ | PROT_EXEC, MAP_SHARED, fd, l->code),
             l->areas - l->code);
    int result = kernel_failed(arena) ? (int)arena : kernel_failed(runnable) ? (int)runnable : 0;
    if (result == 0 && ((struct arena_header *)arena)->resumable &&
        ((uint64_t)arena != wanted.arena || (uint64_t)runnable != wanted.code))
        result = -EEXIST;
    if (result < 0) {
        unmap(arena, l->areas + PAGE_BYTES);
        unmap(runnable, l->areas - l->code);
        return result;
    }
    process.header = (struct arena_header *)arena;
    process.code = runnable;
    control.offer.home = process.header->home = (struct arena_home){ arena, runnable };
    return 0;
}

static bool is_vacant(uint64_t start, uint64_t size)
{
    long taken =
        kernel(mmap, start, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    unmap(taken, size);
    return (uint64_t)taken == start;
}

/* A used arena is full of addresses, so it must lie where it did. */
static bool offer_socket(int ends[2])
{
    const struct arena_layout *l = &process.layout;
    struct arena_home home = control.offer.home;
    if (control.extras_denied || !home.arena || !is_vacant(home.arena, l->areas + PAGE_BYTES) ||
        !is_vacant(home.code, l->areas - l->code) ||
        kernel(socketpair, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    control.offer.socket = ends[1] + 1;
    return true;
}

/* The descriptor that has come within the time, or -1. */
static int receive(int socket, long timeout_us)
{
    _Alignas(struct cmsghdr) char space[CMSG_SPACE(sizeof(int))];
    char byte;
    int fd = -1;
    struct msghdr message = { .msg_iov = &(struct iovec){ &byte, 1 },
                              .msg_iovlen = 1,
                              .msg_control = space,
                              .msg_controllen = sizeof space };
    if (kernel(ppoll, (&(struct pollfd){ socket, POLLIN, 0 }), 1,
               (&(struct timespec){ .tv_nsec = timeout_us * 1000 })) == 1 &&
        kernel(recvmsg, socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) == 1 &&
        message.msg_controllen)
        memcpy(&fd, CMSG_DATA((struct cmsghdr *)space), sizeof fd);
    return fd;
}

/* The first page of the file that is offered, or of the one that has come in its place. */
struct candidate {
    long fd, page;
};

static void drop(struct candidate candidate)
{
    unmap(candidate.page, PAGE_BYTES);
    kernel(close, candidate.fd);
}

/* The file is empty until the agent sizes it, since RLIMIT_FSIZE could kill the target for that.
 * Until then the futex is a bad address. */
static int await_agent(struct candidate *candidate, int socket, bool restarting)
{
    _Atomic uint32_t never = 0;
    for (long waited_us = 0; waited_us < ADOPTION_PATIENCE_US;) {
        struct arena_header *header = (struct arena_header *)candidate->page;
        if (kernel_failed(candidate->page))
            return (int)candidate->page;
        bool sized = kernel(futex, &header->ready, FUTEX_WAKE, 0) != -EFAULT;
        if (sized && header->ready)
            return header->mode != MODE_LEAVE ? 0 : -ETIMEDOUT;
        if (sized) {
            waited_us += sleep_while(&header->ready, 0, 10000, restarting);
        } else if (socket < 0) {
            waited_us += sleep_while(&never, 0, ADOPTION_POLL_US + waited_us / 16, restarting);
        } else {
            long pause_us = SPARE_POLL_US + waited_us / 16, spare = receive(socket, pause_us);
            waited_us += pause_us;
            if (spare >= 0) {
                drop(*candidate);
                *candidate = (struct candidate){ spare, map_header(spare, 0) };
            }
        }
    }
    return -ETIMEDOUT;
}

int adoption_await(struct announcement announcement, bool restarting)
{
    int ends[2] = { -1, -1 };
    long fd = kernel(memfd_create, ARENA_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return (int)fd;
    struct candidate candidate = { fd, map_header(fd, 0) };
    bool takes_spare = offer_socket(ends);
    control.arena_fd = (int32_t)fd + 1;
    if (announcement.announce && !kernel_failed(candidate.page))
        announcement.announce((int)fd, announcement.context);
    int result = await_agent(&candidate, ends[0], restarting);
    if (result == 0) {
        const struct arena_header *header = (const struct arena_header *)candidate.page;
        process.config = header->config;
        arena_lay_out(&process.config, &process.layout);
        result =
            map_arena(candidate.fd, header->resumable ? header->home : process.config.home_hint);
    }
    control.arena_fd = 0;
    control.offer.socket = 0;
    drop(candidate);
    for (int i = 0; takes_spare && i < 2; i++)
        kernel(close, ends[i]);
    return result;
}
