#include "agent/tracer/transfer.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "agent/model/wait.h"
#include "common/clock.h"
#include "common/linux/proc.h"

/* While a piece needs scratch memory, that lies in the thread's red zone. */
struct transfer {
    pid_t tid;
    struct user_regs_struct original;
    struct wait wait;
    bool borrowed;
    union wait_scratch saved;
};

static bool read_memory(void *transfer, void *into, uint64_t address, size_t size)
{
    const struct transfer *t = transfer;
    struct iovec local = { into, size }, remote = { (void *)address, size };
    return process_vm_readv(t->tid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

static bool is_nonblocking(pid_t tid, int fd)
{
    char name[32];
    snprintf(name, sizeof name, "fdinfo/%d", fd);
    struct buffer info = { 0 };
    const char *flags = proc_read(tid, name, &info) == 0 ? strstr(info.data, "flags:") : NULL;
    bool nonblocking = flags && strtol(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK;
    buffer_free(&info);
    return nonblocking;
}

static struct wait_descriptor describe(void *transfer, int fd)
{
    const struct transfer *t = transfer;
    char path[64], protocol[32] = "";
    struct stat file;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", t->tid, fd);
    if (stat(path, &file) < 0)
        return (struct wait_descriptor){ 0 };
    if (S_ISSOCK(file.st_mode))
        getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1);
    return (struct wait_descriptor){
        .mode = file.st_mode,
        .device = file.st_rdev,
        .nonblocking = is_nonblocking(t->tid, fd),
        .stream_socket = strstr(protocol, "TCP") || strstr(protocol, "STREAM"),
    };
}

static int64_t now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

static struct wait_probe probe_of(struct transfer *t)
{
    return (struct wait_probe){ t, read_memory, describe, now_ns };
}

static uint64_t scratch_address(const struct transfer *t)
{
    return (t->original.rsp - sizeof(union wait_scratch)) & ~UINT64_C(7);
}

static bool write_scratch(const struct transfer *t, union wait_scratch *content)
{
    struct iovec local = { content, sizeof *content },
                 remote = { (void *)scratch_address(t), sizeof *content };
    return process_vm_writev(t->tid, &local, 1, &remote, 1, 0) == sizeof *content;
}

static void give_back(struct transfer *t)
{
    if (t->borrowed)
        write_scratch(t, &t->saved);
    t->borrowed = false;
}

static bool borrow(struct transfer *t, union wait_scratch *content)
{
    struct wait_probe probe = probe_of(t);
    t->borrowed = !wait_overlaps(&t->wait, &probe, scratch_address(t), sizeof *content) &&
                  read_memory(t, &t->saved, scratch_address(t), sizeof t->saved);
    return t->borrowed && write_scratch(t, content);
}

static void issue(pid_t tid, struct user_regs_struct *regs)
{
    regs->rax = -(uint64_t)RESTART_UNLESS_HANDLED;
    ptrace(PTRACE_SETREGS, tid, NULL, regs);
}

static bool issue_piece(struct transfer *t, struct user_regs_struct *regs)
{
    union wait_scratch scratch = { 0 };
    struct wait_probe probe = probe_of(t);
    struct system_call piece =
        wait_next(&t->wait, &probe, (struct wait_room){ &scratch, scratch_address(t), NULL });
    if ((t->wait.vector_count || t->wait.deadline_ns) && !borrow(t, &scratch))
        return false;
    *regs = t->original;
    regs->rdi = piece.arguments[0];
    regs->rsi = piece.arguments[1];
    regs->rdx = piece.arguments[2];
    regs->r10 = piece.arguments[3];
    regs->r8 = piece.arguments[4];
    issue(t->tid, regs);
    return true;
}

static bool go_on(struct transfer *t, struct user_regs_struct *regs)
{
    if (wait_goes_on(&t->wait) && issue_piece(t, regs))
        return true;
    transfer_end(t, regs);
    return false;
}

struct transfer *transfer_begin(pid_t tid, struct user_regs_struct *regs)
{
    struct system_call call = {
        (long)regs->orig_rax, { regs->rdi, regs->rsi, regs->rdx, regs->r10, regs->r8, regs->r9 }
    };
    long result = (long)regs->rax;
    if (call.number >= 0 && wait_has_failed(call.number, result))
        issue(tid, regs);
    if (call.number < 0 || result <= 0)
        return NULL;
    struct transfer t = { .tid = tid, .original = *regs };
    struct wait_probe probe = probe_of(&t);
    wait_begin(&t.wait, &probe, call, result);
    if (t.wait.kind != WAIT_TRANSFER || !go_on(&t, regs))
        return NULL;
    return memcpy(xcalloc(1, sizeof t), &t, sizeof t);
}

bool transfer_continue(struct transfer *t, struct user_regs_struct *regs, bool stopped)
{
    struct wait_probe probe = probe_of(t);
    long result = (long)regs->rax;
    give_back(t);
    wait_conclude(&t->wait, &probe, result, stopped || wait_is_interruption(result));
    return go_on(t, regs);
}

void transfer_end(struct transfer *t, struct user_regs_struct *regs)
{
    give_back(t);
    wait_end(&t->wait, false);
    *regs = t->original;
    regs->rax = t->wait.result;
    ptrace(PTRACE_SETREGS, t->tid, NULL, regs);
}

void transfer_free(struct transfer *t)
{
    free(t);
}
