#include "agent/runtime/syscalls.h"

#include <asm/prctl.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>

#include "agent/runtime/filter.h"
#include "agent/runtime/regions.h"
#include "agent/runtime/signals.h"

#ifndef ARCH_SHSTK_ENABLE /* before Linux 6.6 */
#define ARCH_SHSTK_ENABLE 0x5001
#endif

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
    thread_set_state(t, THREAD_IN_SYSCALL);
    struct gate_result result = gate_syscall(number, arguments);
    thread_set_state(t, THREAD_RUNNING);
    if (result.outcome != GATE_DONE || !t->area->attention)
        return result;
    if (t->pending_count && result.value == -EINTR) {
        uint64_t address = wait_mask_address(number, arguments);
        t->has_wait_mask = app_read(&t->wait_mask, address, sizeof t->wait_mask);
    } else if (!t->pending_count && process.header->mode == MODE_LEAVE) {
        result.outcome = GATE_KICKED; /* perhaps, by a tracer that died before it could say so */
    }
    return result;
}

/* Other threads must stop running the old code before it goes, and the runtime may have learnt of
 * the range again while the call was under way. */
static struct gate_result change_mappings(struct thread *t, long number, const uint64_t a[6])
{
    uint64_t start = a[0], size = a[1];
    if (number == SYS_shmat || number == SYS_shmdt) {
        start = number == SYS_shmat ? a[1] : a[0];
        size = regions_size_from(start);
    }
    bool replaces = number != SYS_mmap || a[3] & MAP_FIXED;
    if (!replaces || (number == SYS_madvise && a[2] != MADV_DONTNEED))
        return syscall_pass(t, number, a);

    bool moves_onto = number == SYS_mremap && a[3] & MREMAP_FIXED;
    struct gate_result result;
    for (int pass = 0; pass < 2; pass++) {
        regions_forget(start, size);
        if (moves_onto)
            regions_forget(a[4], a[2]);
        if (pass == 0) {
            /* regions_forget() may have set the attention byte, and these calls never block. */
            thread_set_state(t, THREAD_IN_SYSCALL);
            result = syscall_result(kernel_call(number, (long)a[0], (long)a[1], (long)a[2],
                                                (long)a[3], (long)a[4], (long)a[5]));
            thread_set_state(t, THREAD_RUNNING);
        }
    }
    return result;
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
        control.extras_denied |= verdict.extras_denied;
    }
    return syscall_pass(t, number, a);
}

static struct gate_result control_process(struct thread *t, long number, const uint64_t a[6])
{
    if ((int)a[0] == PR_SET_SECCOMP)
        return install_filter(t, number, a);
    if ((int)a[0] == PR_SET_SYSCALL_USER_DISPATCH)
        return syscall_refuse(t, LEAVE_SYSCALL);
    return syscall_pass(t, number, a);
}

static struct gate_result control_thread(struct thread *t, long number, const uint64_t a[6])
{
    switch ((int)a[0]) {
    case ARCH_SET_GS:
        return syscall_refuse(t, LEAVE_GS);
    case ARCH_GET_GS:
        return syscall_result(app_write(a[1], &(uint64_t){ 0 }, 8) ? 0 : -EFAULT);
    case ARCH_SHSTK_ENABLE:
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
        t->area->attention = 0x80;
        return (struct gate_result){ 0, GATE_REFUSED };
    }
    if (t->area->vfork_child)
        thread_set_state(t, THREAD_PARKED);
    else if (number == SYS_exit)
        thread_exit(t, (long)a[0]);
    else
        agent_announce_exit(t, (uint8_t)a[0] << 8);
    return syscall_result(kernel_call(number, (long)a[0], 0, 0, 0, 0, 0));
}

static struct gate_result set_action(struct thread *t, long number, const uint64_t a[6])
{
    (void)number;
    return syscall_result(signals_set_action(t, (int)a[0], a[1], a[2], a[3]));
}

static struct gate_result set_altstack(struct thread *t, long number, const uint64_t a[6])
{
    (void)number;
    return syscall_result(signals_set_altstack(t, a[0], a[1]));
}

static struct gate_result return_from_signal(struct thread *t, long number, const uint64_t a[6])
{
    (void)number, (void)a;
    if (!signals_return(t))
        return (struct gate_result){ 0, GATE_REFUSED };
    return syscall_result((long)t->registers.general[RAX]);
}

typedef struct gate_result special_call(struct thread *t, long number, const uint64_t a[6]);

static special_call *special(long number)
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

    special_call *make = special(number);
    struct gate_result result = (make ? make : syscall_pass)(t, number, arguments);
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
