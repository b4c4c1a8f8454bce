/* gates.h - the offsets that gates.S needs, checked wherever C includes this. */
#ifndef RUNTIME_GATES_H
#define RUNTIME_GATES_H

#define THREAD_RSP 32
#define THREAD_FLAGS 128
#define THREAD_APP_PC 136
#define THREAD_HOST_SP 144
#define AREA_THREAD 8
#define AREA_APP_SP 16
#define AREA_NEXT 24
#define AREA_ATTENTION 35
#define CONTEXT_RSP 160
#define CONTEXT_RIP 168
#define RESUME_STATE 0
#define RESUME_FLAGS_AX 8
#define RESUME_MASK 16
#define RESUME_OUTCOMES 24
#define RESUME_OUTCOME_BYTES 24
#define RESUME_GENERAL 96
#define STACK_END 65536

#ifndef __ASSEMBLER__
#include <ucontext.h>

#include "agent/runtime/thread.h"

#define CHECK_OFFSET(type, field, offset) _Static_assert(offsetof(type, field) == (offset), #field)
CHECK_OFFSET(struct thread, registers.general[RSP], THREAD_RSP);
CHECK_OFFSET(struct thread, registers.flags, THREAD_FLAGS);
CHECK_OFFSET(struct thread, registers.app_pc, THREAD_APP_PC);
CHECK_OFFSET(struct thread, host_sp, THREAD_HOST_SP);
CHECK_OFFSET(struct arrival, registers, 0);
CHECK_OFFSET(struct thread_area, thread, AREA_THREAD);
CHECK_OFFSET(struct thread_area, app_sp, AREA_APP_SP);
CHECK_OFFSET(struct thread_area, next, AREA_NEXT);
CHECK_OFFSET(struct thread_area, attention, AREA_ATTENTION);
CHECK_OFFSET(struct thread_area, canary, 0x28);
CHECK_OFFSET(ucontext_t, uc_mcontext.gregs[REG_RSP], CONTEXT_RSP);
CHECK_OFFSET(ucontext_t, uc_mcontext.gregs[REG_RIP], CONTEXT_RIP);
CHECK_OFFSET(struct resume, state, RESUME_STATE);
CHECK_OFFSET(struct resume, flags_ax, RESUME_FLAGS_AX);
CHECK_OFFSET(struct resume, mask, RESUME_MASK);
CHECK_OFFSET(struct resume, outcomes, RESUME_OUTCOMES);
CHECK_OFFSET(struct resume, outcomes[1], RESUME_OUTCOMES + RESUME_OUTCOME_BYTES);
CHECK_OFFSET(struct resume, registers, RESUME_GENERAL);
_Static_assert(STACK_END == BLOCK_STACK_END, "STACK_END");
_Static_assert(BLOCK_THREAD + sizeof(struct thread) <= BLOCK_BYTES, "BLOCK_BYTES");
#endif

#endif
