/* syscalls.h - the program's system calls. They pass through untouched, unknown ones too, except
 * those that concern signals, threads, mappings, exec, or the runtime's own right to be there. */
#ifndef AGENT_RUNTIME_OS_SYSCALLS_H
#define AGENT_RUNTIME_OS_SYSCALLS_H

#include "agent/runtime/os/thread.h"
#include "agent/runtime/x86/gates.h"

static const uint8_t syscall_registers[6] = { RDI, RSI, RDX, R10, R8, R9 };

static inline void syscall_arguments(const struct registers *registers, uint64_t arguments[6])
{
    for (int i = 0; i < 6; i++)
        arguments[i] = registers->general[syscall_registers[i]];
}

static inline void syscall_set_arguments(struct registers *registers, const uint64_t arguments[6])
{
    for (int i = 0; i < 6; i++)
        registers->general[syscall_registers[i]] = arguments[i];
}

typedef struct gate_result syscall_maker(struct thread *t, long number, const uint64_t a[6]);

/* Makes the call in the registers, whose app_pc is past the instruction. Returns false, with the
 * registers unchanged, if it was not made: the thread is wanted at a safe point first, or the
 * process must go native for it. */
bool syscall_make(struct thread *t);
/* Whether the runtime does more for this call than pass it on. */
bool syscall_is_special(long number);
/* Passes a call to the kernel, in a safe state. */
struct gate_result syscall_pass(struct thread *t, long number, const uint64_t arguments[6]);

/* Has the process go native before the call at the current instruction. */
struct gate_result syscall_refuse(struct thread *t, enum leave_reason reason);

static inline struct gate_result syscall_result(long value)
{
    return (struct gate_result){ value, GATE_DONE };
}

#endif
