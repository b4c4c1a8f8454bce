/* frames.h - the shadow stack, wherever translated code's own handling of it stops: new call paths,
 * returns that do not match, signal handlers, stack switches and the callers found at an attach.
 * Each function runs on the thread itself, at a safe point, without the lock. */
#ifndef RUNTIME_FRAMES_H
#define RUNTIME_FRAMES_H

#include "agent/runtime/blocks.h"

/* Gives a thread an empty shadow stack. The slots of an area that is reused are kept. */
void frames_open(struct thread *t);
void frames_close_all(struct thread *t);
/* Puts under the thread what root_wanted asks for. */
void frames_make_root(struct thread *t);

/* The frame that translated code had begun when it left the cache. */
struct frame *frames_half_built(const struct thread *t);
/* Completes it, as a call to the function where the thread now stands. */
void frames_call(struct thread *t, struct function *function);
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

/* slots.c */
void slots_open(struct thread *t);
/* The slot for a call, made if need be. With `fold`, the callee's path is its caller's. */
struct slot *slots_find(struct thread *t, uint32_t context, const struct function *function,
                        uint32_t site, bool fold);

#endif
