/* unwind.h - the call stack of a thread that stands still: by .eh_frame, else by frame pointers. */
#ifndef AGENT_UNWIND_H
#define AGENT_UNWIND_H

#include <sys/user.h>

#include "agent/tracer/symbols/symbols.h"

struct unwinder;

struct unwound_frame {
    uint64_t pc;      /* the innermost frame's, or an interrupted one's; else a return address */
    uint64_t cfa;     /* the stack pointer after this frame has returned; 0 if unknown */
    bool interrupted; /* the next inner frame is a signal handler; its trampoline is left out */
};

/* Opens every executable mapping in maps, so that unwinding itself is quick: tens of microseconds
 * for an ordinary stack. Use it on one thread at a time. */
struct unwinder *unwinder_new(struct symbols *symbols, pid_t tid, const struct maps *maps);
/* Accepts NULL. */
void unwinder_free(struct unwinder *u);

/* Fills frames, innermost first, and returns how many: at least one. Reads the stack from the
 * process, which need not be traced. */
size_t unwinder_walk(struct unwinder *u, const struct user_regs_struct *regs,
                     struct unwound_frame *frames, size_t capacity);

#endif
