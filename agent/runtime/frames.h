/* frames.h - the shadow stack, wherever translated code's own handling of it stops: new call paths,
 * returns that do not match, signal handlers, stack switches and the callers found at an attach.
 * Each function runs on the thread itself, at a safe point, without the lock. */
#ifndef RUNTIME_FRAMES_H
#define RUNTIME_FRAMES_H

#include "agent/runtime/blocks.h"

/* A return that leaves rsp less than this above where the call had it is still that call's. */
enum { MAX_POPPED_BYTES = 512 };

/* Gives a thread an empty shadow stack. The accounts of an area that is reused are kept. */
void frames_open(struct thread *t);
void frames_close_all(struct thread *t);
/* Puts under the thread what root_wanted asks for. */
void frames_make_root(struct thread *t);

/* The frame that translated code had begun when it left the cache. */
struct frame *frames_half_built(const struct thread *t);
/* Completes it, once it has its arc. */
void frames_call(struct thread *t);
/* A jump from `site` to the function where the thread now stands. */
void frames_tail_call(struct thread *t, struct function *function, uint32_t site);
/* A stub or the resolver has jumped there: it is called in their place, from their caller. */
void frames_sibling_call(struct thread *t, struct function *function);
/* The thread has come to where it stands by a return that did not match, or by a jump that loaded
 * rsp. Closes the frames that it has left. */
void frames_land(struct thread *t, bool loaded_sp);

/* The registers are the handler's. */
void frames_enter_handler(struct thread *t, uint64_t interrupted_sp);
/* The registers are the interrupted code's again. */
void frames_leave_handler(struct thread *t, uint64_t context_address);
/* Makes every frame return through the runtime: the code that it came from must not run again. */
void frames_forget_landings(struct thread *t);
/* Settles the ledger, and sets the deadline for the next time. */
void frames_settle(struct thread *t);

/* paths.c. Paths are given by where they are in the area. */
void paths_open(struct thread *t);
/* The path that a function adds to another, or 0 if there is none yet. */
uint32_t paths_find(struct thread *t, uint32_t caller, uint32_t function);
/* Makes it. A folded one stands for its caller's. */
uint32_t paths_add(struct thread *t, uint32_t caller, uint32_t function, bool folded);

#endif
