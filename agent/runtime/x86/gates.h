/* gates.h - every switch between the program's registers and the runtime's. They are in gates.S. */
#ifndef AGENT_RUNTIME_X86_GATES_H
#define AGENT_RUNTIME_X86_GATES_H

#include <signal.h>
#include <ucontext.h>

#include "agent/abi/area.h"
#include "agent/runtime/x86/offsets.h"

/* The part of a wait that the resume stub reads: see os/waits.h. */
struct resume_state {
    _Atomic uint64_t state; /* free if 0 or its own address; else the value for r11 */
    uint64_t flags_ax, mask;
    /* For a negative, zero and positive result: rax = (result & keep) + add, and where to go. */
    struct outcome {
        uint64_t keep, add, app_pc;
    } outcomes[3];
    struct registers registers;
};

/* Runs translated code until it exits. The registers are as emit.h has them, both ways. */
void gate_run(struct registers *registers, uint64_t cache_pc);
void gate_serialise(void);
/* Makes the program's system call, unless the attention byte is set first. */
enum gate_outcome { GATE_DONE, GATE_REFUSED, GATE_KICKED };
struct gate_result {
    long value;
    long outcome;
};
struct gate_result gate_syscall(long number, const uint64_t arguments[6]);
/* Makes a clone call whose child starts at begin(child), on `stack`. If the program has given it a
 * stack, that goes into its registers. */
long gate_clone(long number, const uint64_t arguments[6], struct registers *child,
                void (*begin)(struct registers *), uint64_t stack);
/* Loads all of a signal frame, or all but its general registers. */
_Noreturn void gate_sigreturn(const ucontext_t *context);
void gate_sigreturn_here(ucontext_t *context);
/* Sets the signal mask from resume->mask, and goes on as the resume stub does. */
_Noreturn void gate_resume_directly(struct resume_state *resume, uint64_t app_sp, uint64_t flags);
_Noreturn void gate_enter_handler(uint64_t handler, siginfo_t *info, ucontext_t *context,
                                  uint64_t mask);
_Noreturn void gate_exit_thread(_Atomic bool *berth_taken, long status);
extern const char gate_exit[], gate_abandon[], gate_restorer[];
extern const char gate_check[], gate_done[], gate_refused[], resume_call[], resume_done[];

#define CHECK_OFFSET(type, field, offset) _Static_assert(offsetof(type, field) == (offset), #field)
CHECK_OFFSET(struct registers, general[RSP], REGISTERS_RSP);
CHECK_OFFSET(struct registers, flags, REGISTERS_FLAGS);
CHECK_OFFSET(struct registers, app_pc, REGISTERS_APP_PC);
CHECK_OFFSET(struct thread_arrival, registers, 0);
CHECK_OFFSET(struct thread_area, live, AREA_LIVE);
CHECK_OFFSET(struct thread_area, host_sp, AREA_HOST_SP);
CHECK_OFFSET(struct thread_area, app_sp, AREA_APP_SP);
CHECK_OFFSET(struct thread_area, next, AREA_NEXT);
CHECK_OFFSET(struct thread_area, attention, AREA_ATTENTION);
CHECK_OFFSET(struct thread_area, canary, 0x28);
CHECK_OFFSET(ucontext_t, uc_mcontext.gregs[REG_RSP], CONTEXT_RSP);
CHECK_OFFSET(ucontext_t, uc_mcontext.gregs[REG_RIP], CONTEXT_RIP);
CHECK_OFFSET(struct resume_state, state, RESUME_STATE);
CHECK_OFFSET(struct resume_state, flags_ax, RESUME_FLAGS_AX);
CHECK_OFFSET(struct resume_state, mask, RESUME_MASK);
CHECK_OFFSET(struct resume_state, outcomes, RESUME_OUTCOMES);
CHECK_OFFSET(struct resume_state, outcomes[1], RESUME_OUTCOMES + RESUME_OUTCOME_BYTES);
CHECK_OFFSET(struct resume_state, registers, RESUME_GENERAL);
_Static_assert(STACK_END == BERTH_STACK_END, "STACK_END");

#endif
