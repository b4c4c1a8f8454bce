#include "agent/runtime/os/syscalls.h"

#include "agent/abi/filter.h"
#include "agent/runtime/cache/regions.h"
#include "agent/runtime/cache/sequences.h"
#include "agent/runtime/count/stale.h"
#include "agent/runtime/os/actions.h"
#include "agent/runtime/os/pinning.h"
#include "agent/runtime/os/signals.h"
#include "agent/runtime/os/spawn.h"
#include "agent/runtime/sys/app_memory.h"
#include "agent/runtime/sys/kernel.h"

#include <asm/prctl.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/shm.h>

enum { ENABLE_SHADOW_STACK = 0x5001, RSEQ_UNREGISTER = 1 }; /* older headers lack the first */

struct gate_result syscall_refuse(struct thread *t, enum leave_reason reason)
{
    process_leave(reason, t->registers.app_pc - 2);
    return (struct gate_result){ 0, GATE_REFUSED };
}

/* The address of the mask that a call waits under, or 0. */
static uint64_t wait_mask_address(long number, const uint64_t arguments[6])
{
    uint64_t address = 0;
    switch (number) {
    case SYS_rt_sigsuspend:
        return arguments[0];
    case SYS_ppoll:
        return arguments[3];
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
        return arguments[4];
    case SYS_pselect6:
    case SYS_io_pgetevents:
        app_read(&address, arguments[5], sizeof address);
        return address;
    case SYS_io_uring_enter:
        if (arguments[5] == sizeof(uint64_t))
            return arguments[4];
        app_read(&address, arguments[4], sizeof address);
        return address;
    default:
        return 0;
    }
}

struct gate_result syscall_pass(struct thread *t, long number, const uint64_t arguments[6])
{
    area_set_state(t->area, THREAD_IN_SYSCALL);
    struct gate_result result = gate_syscall(number, arguments);
    area_set_state(t->area, THREAD_RUNNING);
    if (result.outcome != GATE_DONE || !t->area->attention)
        return result;
    if (t->pending_count && result.value == -EINTR) {
        uint64_t address = wait_mask_address(number, arguments);
        t->has_wait_mask = app_read(&t->wait_mask, address, sizeof t->wait_mask);
    } else if (!t->pending_count && process_is_leaving()) {
        result.outcome = GATE_KICKED; /* perhaps, by a tracer that died before it could say so */
    }
    return result;
}

static struct span pages_of(uint64_t start, uint64_t size)
{
    uint64_t end = (start + size + PAGE_BYTES - 1) & -(uint64_t)PAGE_BYTES;
    return (struct span){ start, end < start ? UINT64_MAX : end };
}

static bool discards_pages(int advice)
{
    enum { DONTNEED_LOCKED = 24, GUARD_INSTALL = 102 };
    return advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE ||
           advice == DONTNEED_LOCKED || advice == GUARD_INSTALL;
}

/* A segment's size is not among the arguments. */
static uint64_t segment_size(struct thread_area *area, uint64_t start)
{
    process_lock(area);
    const struct region *region = regions_find(start);
    uint64_t size = region ? region->end - start : 0;
    process_unlock();
    return size;
}

/* The ranges whose code a call may change. */
static void find_changes(struct thread *t, long number, const uint64_t a[6], struct span ranges[2])
{
    if (number == SYS_shmdt || (number == SYS_shmat && a[2] & SHM_REMAP))
        ranges[0] = pages_of(a[number == SYS_shmat], segment_size(t->area, a[number == SYS_shmat]));
    else if (number == SYS_mmap      ? a[3] & MAP_FIXED
             : number == SYS_madvise ? discards_pages((int)a[2])
                                     : number != SYS_shmat)
        ranges[0] = pages_of(a[0], a[1]);
    if (number == SYS_mremap && a[3] & MREMAP_FIXED)
        ranges[1] = pages_of(a[4], a[2]);
}

/* The attention byte may have been set meanwhile, but these calls never block. */
static struct gate_result change_mappings(struct thread *t, long number, const uint64_t a[6])
{
    struct span ranges[2] = { 0 };
    find_changes(t, number, a, ranges);
    if (ranges[0].start >= ranges[0].end && ranges[1].start >= ranges[1].end)
        return syscall_pass(t, number, a);
    stale_begin_change(t->area, ranges);
    area_set_state(t->area, THREAD_IN_SYSCALL);
    long result =
        kernel_call(number, (long)a[0], (long)a[1], (long)a[2], (long)a[3], (long)a[4], (long)a[5]);
    area_set_state(t->area, THREAD_RUNNING);
    stale_end_change(t->area);
    return syscall_result(result);
}

static struct gate_result register_sequences(struct thread *t, long number, const uint64_t a[6])
{
    sequences_preempt(t->area, &t->registers.app_pc);
    struct gate_result result = syscall_pass(t, number, a);
    if (result.outcome != GATE_REFUSED && result.value == 0) {
        t->rseq_address = a[2] & RSEQ_UNREGISTER ? 0 : a[0];
        sequences_register(t->area, t->rseq_address);
    }
    return result;
}

/* A tracer would see our addresses and our signals. So a process that asks to be traced goes
 * native, and one that traces another first has the agent send that one native. */
static struct gate_result trace(struct thread *t, long number, const uint64_t a[6])
{
    if (a[0] == PTRACE_TRACEME)
        return syscall_refuse(t, LEAVE_TRACED);
    if (a[0] == PTRACE_ATTACH || a[0] == PTRACE_SEIZE)
        agent_ask(t->area, ASK_RELEASE, a[1]);
    return syscall_pass(t, number, a);
}

/* The agent hears of it first, while the process can still be trusted to say so. */
static struct gate_result change_privileges(struct thread *t, long number, const uint64_t a[6])
{
    if (!process.privileges_told && !t->area->vfork_child)
        agent_ask(t->area, ASK_PRIVILEGES, 0);
    process.privileges_told |= !t->area->vfork_child;
    return syscall_pass(t, number, a);
}

static struct gate_result install_filter(struct thread *t, long number, const uint64_t a[6])
{
    bool by_prctl = number == SYS_prctl;
    if (a[by_prctl] == (by_prctl ? SECCOMP_MODE_STRICT : SECCOMP_SET_MODE_STRICT))
        return syscall_refuse(t, LEAVE_SECCOMP);

    struct sock_fprog program;
    if (a[by_prctl] == (by_prctl ? SECCOMP_MODE_FILTER : SECCOMP_SET_MODE_FILTER) &&
        app_read(&program, a[2], sizeof program) &&
        app_readable((uint64_t)program.filter, program.len * sizeof *program.filter)) {
        struct filter_verdict verdict = { 0 };
        filter_judge(program.filter, program.len, &verdict);
        if (verdict.forbidden)
            return syscall_refuse(t, LEAVE_SECCOMP);
        control.extras_denied |=
            verdict.extras_denied || (verdict.pins_denied && process_is_pinned());
    }
    return change_privileges(t, number, a);
}

static struct gate_result control_process(struct thread *t, long number, const uint64_t a[6])
{
    if ((int)a[0] == PR_SET_SECCOMP)
        return install_filter(t, number, a);
    if ((int)a[0] == PR_SET_TSC && a[1] != PR_TSC_ENABLE && process.config.measure.on)
        return syscall_refuse(t, LEAVE_CLOCK);
    if ((int)a[0] == PR_SET_SYSCALL_USER_DISPATCH)
        return syscall_refuse(t, LEAVE_SYSCALL);
    bool harmless = (int)a[0] == PR_SET_NAME || (int)a[0] == PR_SET_PDEATHSIG;
    return (harmless ? syscall_pass : change_privileges)(t, number, a);
}

static struct gate_result control_thread(struct thread *t, long number, const uint64_t a[6])
{
    switch ((int)a[0]) {
    case ARCH_SET_GS:
        return syscall_refuse(t, LEAVE_GS);
    case ARCH_GET_GS:
        return syscall_result(app_write(a[1], &(uint64_t){ 0 }, 8) ? 0 : -EFAULT);
    case ENABLE_SHADOW_STACK:
        return syscall_refuse(t, LEAVE_SYSCALL);
    default:
        break;
    }
    struct gate_result result = syscall_pass(t, number, a);
    if ((int)a[0] == ARCH_SET_FS && result.outcome != GATE_REFUSED && result.value == 0)
        t->area->fs_base = a[1];
    return result;
}

/* Locking what is mapped would make all of the sparse arena resident. */
static struct gate_result lock_memory(struct thread *t, long number, const uint64_t a[6])
{
    if (a[0] & MCL_CURRENT)
        return syscall_refuse(t, LEAVE_SYSCALL);
    return syscall_pass(t, number, a);
}

static struct gate_result end(struct thread *t, long number, const uint64_t a[6])
{
    signals_block(t);
    if (t->pending_count) {
        t->area->attention = ATTENTION;
        return (struct gate_result){ 0, GATE_REFUSED };
    }
    if (t->area->vfork_child)
        area_set_state(t->area, THREAD_PARKED);
    else if (number == SYS_exit)
        thread_exit(t, (long)a[0]);
    else
        thread_announce_exit(t, (uint8_t)a[0] << 8);
    return syscall_result(kernel_call(number, (long)a[0], 0, 0, 0, 0, 0));
}

static struct gate_result set_action(struct thread *t, long number, const uint64_t a[6])
{
    (void)number;
    if (a[1]) {
        signals_block(t);
        t->area->attention = ATTENTION; /* the next safe point unblocks them */
        if (t->pending_count)
            return (struct gate_result){ 0, GATE_REFUSED };
    }
    return syscall_result(actions_set(t, (int)a[0], a[1], a[2], a[3]));
}

static struct gate_result set_altstack(struct thread *t, long number, const uint64_t a[6])
{
    (void)number;
    return syscall_result(altstack_set(t, a[0], a[1]));
}

static struct gate_result return_from_signal(struct thread *t, long number, const uint64_t a[6])
{
    (void)number, (void)a;
    if (!signals_return(t))
        return (struct gate_result){ 0, GATE_REFUSED };
    return syscall_result((long)t->registers.general[RAX]);
}

static syscall_maker *special(long number)
{
    switch (number) {
    case SYS_mmap:
    case SYS_mprotect:
    case SYS_pkey_mprotect:
    case SYS_munmap:
    case SYS_mremap:
    case SYS_madvise:
    case SYS_remap_file_pages:
    case SYS_shmat:
    case SYS_shmdt:
        return change_mappings;
    case SYS_clone:
    case SYS_clone3:
    case SYS_fork:
    case SYS_vfork:
        return spawn_clone;
    case SYS_execve:
    case SYS_execveat:
        return spawn_exec;
    case SYS_exit:
    case SYS_exit_group:
        return end;
    case SYS_rt_sigaction:
        return set_action;
    case SYS_sigaltstack:
        return set_altstack;
    case SYS_rt_sigreturn:
        return return_from_signal;
    case SYS_seccomp:
        return install_filter;
    case SYS_prctl:
        return control_process;
    case SYS_arch_prctl:
        return control_thread;
    case SYS_setuid:
    case SYS_setgid:
    case SYS_setreuid:
    case SYS_setregid:
    case SYS_setresuid:
    case SYS_setresgid:
    case SYS_setfsuid:
    case SYS_setfsgid:
    case SYS_setgroups:
    case SYS_capset:
    case SYS_chroot:
    case SYS_pivot_root:
    case SYS_unshare:
    case SYS_setns:
    case SYS_landlock_restrict_self:
        return change_privileges;
    case SYS_rseq:
        return register_sequences;
    case SYS_ptrace:
        return trace;
    case SYS_mlockall:
        return lock_memory;
    default:
        return NULL;
    }
}

bool syscall_is_special(long number)
{
    return special(number) != NULL;
}

bool syscall_make(struct thread *t)
{
    struct registers *registers = &t->registers;
    long number = (int32_t)registers->general[RAX];
    uint64_t arguments[6], rcx = registers->general[RCX], r11 = registers->general[R11];
    syscall_arguments(registers, arguments);
    registers->general[RCX] = registers->app_pc;
    registers->general[R11] = registers->flags;

    syscall_maker *make = special(number) ?: syscall_pass;
    struct gate_result result = process_is_pinned() ? pinning_syscall(t, number, arguments, make)
                                                    : make(t, number, arguments);
    if (result.outcome == GATE_REFUSED) {
        registers->general[RCX] = rcx;
        registers->general[R11] = r11;
        return false;
    }
    if (result.outcome == GATE_KICKED)
        wait_interrupted(t, number, result.value);
    else
        registers->general[RAX] = result.value;
    return true;
}
