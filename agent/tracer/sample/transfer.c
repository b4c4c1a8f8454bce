#include "agent/tracer/sample/transfer.h"

#include <fcntl.h>
#include <limits.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/xattr.h>

#include "common/linux/proc.h"

enum { MEMORY_DEVICES_MAJOR = 1 };    /* /dev/zero and /dev/urandom */
#define MAX_TRANSFER_BYTES 0x7ffff000 /* Linux moves no more in one call */

/* A piece goes by the program's own system call, which its seccomp filter is known to allow. For
 * those that take their buffers from memory, this lies in the thread's red zone meanwhile. */
struct scratch {
    struct iovec piece;
    struct msghdr message;
};

struct transfer {
    pid_t tid;
    struct user_regs_struct original;
    bool borrowed;
    struct scratch saved;
    size_t done, piece_count;
    struct iovec pieces[IOV_MAX];
};

static bool read_memory(pid_t tid, uint64_t address, void *out, size_t size)
{
    struct iovec local = { out, size }, remote = { (void *)address, size };
    return process_vm_readv(tid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

static bool one_piece(struct transfer *t, uint64_t address, uint64_t size)
{
    t->pieces[0] = (struct iovec){ (void *)address, size };
    t->piece_count = 1;
    return true;
}

static uint64_t scratch_address(const struct transfer *t)
{
    return (t->original.rsp - sizeof(struct scratch)) & ~UINT64_C(7);
}

static bool write_scratch(const struct transfer *t, struct scratch *content)
{
    struct iovec local = { content, sizeof *content },
                 remote = { (void *)scratch_address(t), sizeof *content };
    return process_vm_writev(t->tid, &local, 1, &remote, 1, 0) == sizeof *content;
}

static bool many_pieces(struct transfer *t, uint64_t address, uint64_t count)
{
    t->piece_count = count;
    if (count > IOV_MAX || !read_memory(t->tid, address, t->pieces, count * sizeof *t->pieces))
        return false;
    for (const struct iovec *piece = t->pieces; piece < t->pieces + count; piece++)
        if ((uintptr_t)piece->iov_base < t->original.rsp &&
            (uintptr_t)piece->iov_base + piece->iov_len > scratch_address(t))
            return false;
    return true;
}

static bool message_pieces(struct transfer *t)
{
    struct msghdr message;
    return read_memory(t->tid, t->original.rsi, &message, sizeof message) &&
           (t->original.orig_rax == SYS_sendmsg || !message.msg_controllen) &&
           many_pieces(t, (uintptr_t)message.msg_iov, message.msg_iovlen);
}

static bool find_pieces(struct transfer *t)
{
    const struct user_regs_struct *r = &t->original;
    switch (r->orig_rax) {
    case SYS_read:
    case SYS_write:
    case SYS_sendto:
    case SYS_recvfrom:
        return one_piece(t, r->rsi, r->rdx);
    case SYS_getrandom:
        return one_piece(t, r->rdi, r->rsi);
    case SYS_sendfile:
        return one_piece(t, 0, r->r10);
    case SYS_writev:
        return many_pieces(t, r->rsi, r->rdx);
    case SYS_sendmsg:
    case SYS_recvmsg:
        return message_pieces(t);
    default:
        return false;
    }
}

static bool is_blocking(pid_t tid, int fd)
{
    char name[32];
    snprintf(name, sizeof name, "fdinfo/%d", fd);
    struct buffer info = { 0 };
    const char *flags = proc_read(tid, name, &info) == 0 ? strstr(info.data, "flags:") : NULL;
    bool blocking = flags && !(strtol(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK);
    buffer_free(&info);
    return blocking;
}

static bool is_stream_socket(const char *path)
{
    char protocol[32] = "";
    getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1);
    return strstr(protocol, "TCP") || strstr(protocol, "STREAM");
}

/* Whether, left alone, this call would have gone on to the end. */
static bool waits_for_all(pid_t tid, const struct user_regs_struct *call)
{
    if (call->orig_rax == SYS_getrandom)
        return true;
    bool is_message = call->orig_rax == SYS_sendmsg || call->orig_rax == SYS_recvmsg;
    int fd = (int)call->rdi, flags = (int)(is_message ? call->rdx : call->r10);
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, fd);
    struct stat file;
    if (stat(path, &file) < 0)
        return false;
    switch (call->orig_rax) {
    case SYS_read:
        return S_ISCHR(file.st_mode) && major(file.st_rdev) == MEMORY_DEVICES_MAJOR &&
               minor(file.st_rdev) < 10;
    case SYS_recvfrom:
    case SYS_recvmsg:
        return (flags & (MSG_WAITALL | MSG_PEEK | MSG_DONTWAIT)) == MSG_WAITALL &&
               is_stream_socket(path) && is_blocking(tid, fd);
    case SYS_sendto:
    case SYS_sendmsg:
        return !(flags & MSG_DONTWAIT) && is_blocking(tid, fd);
    case SYS_sendfile:
        return !S_ISFIFO(file.st_mode) && is_blocking(tid, fd);
    default:
        return !S_ISREG(file.st_mode) && !S_ISBLK(file.st_mode) && is_blocking(tid, fd);
    }
}

/* Empty when all is done. */
static struct iovec next_piece(const struct transfer *t)
{
    const struct iovec *piece = t->pieces, *end = piece + t->piece_count;
    size_t skipped = t->done, room = MAX_TRANSFER_BYTES - t->done;
    for (; piece < end && skipped >= piece->iov_len; piece++)
        skipped -= piece->iov_len;
    if (piece == end)
        return (struct iovec){ 0 };
    size_t left = piece->iov_len - skipped;
    return (struct iovec){ (void *)((uintptr_t)piece->iov_base + skipped),
                           left < room ? left : room };
}

struct transfer *transfer_new(pid_t tid, const struct user_regs_struct *regs)
{
    if ((int64_t)regs->orig_rax < 0 || (int64_t)regs->rax <= 0)
        return NULL;
    struct transfer *t = xrealloc(NULL, 1, sizeof *t);
    t->tid = tid;
    t->original = *regs;
    t->borrowed = false;
    t->done = regs->rax;
    if (find_pieces(t) && next_piece(t).iov_len && waits_for_all(tid, regs))
        return t;
    free(t);
    return NULL;
}

void transfer_free(struct transfer *t)
{
    free(t);
}

void transfer_advance(struct transfer *t, size_t bytes)
{
    t->done += bytes;
}

static bool describe_piece(struct transfer *t, struct iovec piece)
{
    uint64_t address = scratch_address(t);
    struct scratch scratch = { piece, { .msg_iov = (void *)address, .msg_iovlen = 1 } };
    if (!t->borrowed && !read_memory(t->tid, address, &t->saved, sizeof t->saved))
        return false;
    t->borrowed = true;
    return write_scratch(t, &scratch);
}

bool transfer_next(struct transfer *t, struct user_regs_struct *regs)
{
    struct iovec piece = next_piece(t);
    if (!piece.iov_len)
        return false;
    *regs = t->original;
    regs->rax = RESTART_UNLESS_HANDLED;
    switch (regs->orig_rax) {
    case SYS_sendfile:
        regs->r10 = piece.iov_len;
        return true;
    case SYS_getrandom:
        regs->rdi = (uintptr_t)piece.iov_base;
        regs->rsi = piece.iov_len;
        return true;
    case SYS_writev:
        regs->rsi = scratch_address(t);
        regs->rdx = 1;
        return describe_piece(t, piece);
    case SYS_sendmsg:
    case SYS_recvmsg:
        regs->rsi = scratch_address(t) + offsetof(struct scratch, message);
        return describe_piece(t, piece);
    default:
        regs->rsi = (uintptr_t)piece.iov_base;
        regs->rdx = piece.iov_len;
        return true;
    }
}

void transfer_end(struct transfer *t, struct user_regs_struct *regs)
{
    if (t->borrowed)
        write_scratch(t, &t->saved);
    *regs = t->original;
    regs->rax = t->done;
}
