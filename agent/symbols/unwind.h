/* unwind.h - the call stack of a thread that stands still: by call-frame information or Go's
 * tables, else by frame pointers. */
#ifndef AGENT_UNWIND_H
#define AGENT_UNWIND_H

#include <sys/user.h>

#include "agent/symbols/symbols.h"

struct unwinder;

struct unwound_frame {
    uint64_t pc;      /* the innermost frame's, or an interrupted one's; else a return address */
    uint64_t cfa;     /* the stack pointer after this frame has returned; 0 if unknown */
    bool interrupted; /* the next inner frame is a signal handler; its trampoline is left out */
};

/* Opens every executable mapping in maps, so that unwinding itself is quick: tens of microseconds
 * for an ordinary stack. Use it on one thread at a time. */
struct unwinder *unwinder_new(struct symbols *symbols, pid_t tid, const struct maps *maps);
/* The same for a process that has just been forked from u's. */
struct unwinder *unwinder_fork(const struct unwinder *u, pid_t child);
/* For a process whose memory could not be opened then. The descriptor stays the caller's. */
void unwinder_offer_memory(struct unwinder *u, int memory_fd);
/* Takes note of a new mapping, which replaces what it overlaps. */
void unwinder_add(struct unwinder *u, pid_t tid, const struct mapping *mapping);
/* Accepts NULL. */
void unwinder_free(struct unwinder *u);

/* Fills frames, innermost first, and returns how many: at least one. Reads the stack from the
 * process, which need not be traced. */
size_t unwinder_walk(struct unwinder *u, const struct user_regs_struct *regs,
                     struct unwound_frame *frames, size_t capacity);

/* What else may be known of a thread than all its registers and its live stack. */
struct thread_snapshot {
    const struct user_regs_struct *regs;
    bool only_rip_and_rsp; /* all that /proc/TID/syscall gives */
    const void *stack;     /* a copy from rsp upwards, or NULL */
    size_t stack_size;
    bool moved_on; /* the thread has run since, so the copy is all that can be trusted */
};

/* Like unwinder_walk(). Sets *complete to whether it got to the outermost frame. */
size_t unwinder_walk_snapshot(struct unwinder *u, const struct thread_snapshot *snapshot,
                              struct unwound_frame *frames, size_t capacity, bool *complete);

/* The same, and fills in what each frame means to the runtime of a language. */
struct frame_meaning;
size_t unwinder_walk_explained(struct unwinder *u, const struct thread_snapshot *snapshot,
                               struct unwound_frame *frames, struct frame_meaning *meanings,
                               size_t capacity, bool *complete);
/* Whether one of its objects holds such a runtime. */
bool unwinder_has_runtime(const struct unwinder *u);

/* The place of a run-time address. False outside the executable mappings that u was made with. */
bool unwinder_place(const struct unwinder *u, uint64_t address, const struct object **object,
                    struct place *place);
/* The same for an address in the data of one of those objects, as symbols_variable() takes it. */
bool unwinder_data_place(const struct unwinder *u, uint64_t address, const struct object **object,
                         struct place *place);

#endif
