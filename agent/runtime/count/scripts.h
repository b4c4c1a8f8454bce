/* scripts.h - the frames of Python's functions: see agent/abi/scripts.h. Such a frame has the
 * address of the interpreter's own record of it in place of a stack pointer. */
#ifndef AGENT_RUNTIME_COUNT_SCRIPTS_H
#define AGENT_RUNTIME_COUNT_SCRIPTS_H

#include "agent/runtime/count/calls.h"

enum {
    SCRIPT_OWNER_SHIM = 3, /* a frame with this owner, or a higher one, is the interpreter's own */
    SCRIPT_CODE_TAGS = 3,
    SCRIPT_OWNER_AFTER_SLOTS = 1, /* in the index, a context's calls have that as their owner */
};
#define SCRIPT_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

/* Among the area's script_pages. Pages that are used together often lie a power of two apart. */
static inline unsigned script_page_place(uint32_t address)
{
    return address / PAGE_BYTES * (uint32_t)(SCRIPT_MULTIPLIER >> 32) >> (32 - SCRIPT_PAGE_BITS);
}

/* Under the lock. Forgets which function each code object is. */
void scripts_open(void);
/* Whether the runtime is to look at the thread between an instruction and the next. */
bool scripts_follow_after(const struct function *function, uint64_t app_pc, unsigned length);

/* These run on the thread itself, at a safe point, without the lock. */

/* For a thread that has just been given the area. */
void scripts_begin(struct thread_area *area);
/* `entered` is true after the first instruction of the interpreter's function. */
void scripts_follow(struct thread_area *area, bool entered);
/* The same for the usual cases; false if scripts_follow() must do the rest. It needs no safe point,
 * and never waits. */
bool scripts_follow_quickly(struct thread_area *area, bool entered, uint64_t sp, uint64_t rdi);
/* For a thread that is in the interpreter already, with a stack that has just been unwound. */
void scripts_adopt(struct thread_area *area, uint64_t state, uint64_t outermost_sp);

#endif
