/* runtimes.h - the language runtimes in a target's processes, and the functions that they know of.
 * Such a function has a place in the object of its language, which keeps its name for good: after
 * the code has been moved or freed, and after the process has died. Every function is thread-safe,
 * and takes any live thread of the process. */
#ifndef AGENT_SYMBOLS_RUNTIMES_H
#define AGENT_SYMBOLS_RUNTIMES_H

#include "agent/symbols/languages/runtime.h"
#include "agent/symbols/symbols.h"
#include "schema/profile/profile.h"

struct generated_function {
    uint64_t start, size;
    struct place place; /* of its first byte; that of any other is as much further on */
};

/* Whether symbols_generated_at() may succeed in the object of a process's generated code. */
bool symbols_knows_bounds(struct symbols *s, pid_t tid, const struct object *generated);
/* The piece of generated code that holds an address now, if a runtime knows of it; then every
 * compilation of a function has the same place. In a process without one it is what a log says
 * (logged.h), and the place stays in `generated`. The hint is from the thread that has reached the
 * address, without which V8's baseline code has no name. */
bool symbols_generated_at(struct symbols *s, pid_t tid, const struct object *generated,
                          uint64_t address, struct entry_hint hint, struct generated_function *out);

/* Whether the process keeps frames apart from the machine's stack, so that a copy of that is not
 * enough to know its callers. */
bool symbols_has_heap_frames(struct symbols *s, pid_t tid);
/* Those of a thread that stands still, innermost first: at most MAX_HEAP_FRAMES. */
size_t symbols_heap_frames(struct symbols *s, pid_t tid, struct heap_frame *out);
/* The place of an offset in a function of a heap frame or of a frame's meaning. */
struct place symbols_function_place(struct symbols *s, uint32_t function, uint64_t offset);

/* Calls `tell` with a sentence about each runtime of the process. */
void symbols_describe_runtimes(struct symbols *s, pid_t tid,
                               void (*tell)(void *context, bool understood, const char *sentence),
                               void *context);

/* The rest is for those that work with a runtime directly. */

struct runtimes;
struct process_runtimes;

struct runtimes *runtimes_new(void);
void runtimes_free(struct runtimes *r);
/* Which runtime an object holds, or NULL. */
const struct runtime_kind *runtimes_recognize(struct symbols *s, const struct object *object);
/* Takes note that a process has mapped such an object. */
void runtimes_notice(struct symbols *s, pid_t tid, const struct object *object, uint64_t bias);

/* How fresh the answers of a visit must be. */
enum freshness {
    FRESH_EXACT,  /* all is worked out anew */
    FRESH_LIVE,   /* what is remembered is checked against memory as it is now */
    FRESH_RECENT, /* or as it was a moment ago */
};

/* Gives the caller the runtimes of a process to itself, until runtimes_leave(). Never NULL. */
struct process_runtimes *runtimes_enter(struct symbols *s, pid_t tid, enum freshness freshness);
void runtimes_leave(struct symbols *s);
/* One of them that is understood, or NULL; and the object that holds it. */
struct runtime *runtimes_find(struct process_runtimes *p, const struct runtime_kind *kind);
const struct object *runtime_object(const struct runtime *rt, uint64_t *bias);
/* As the operations of struct runtime_kind, by whichever runtime answers. */
bool runtimes_step(struct process_runtimes *p, struct machine_frame *frame);
void runtimes_explain(struct process_runtimes *p, const struct machine_frame *frame,
                      struct frame_meaning *out);

/* Adds the function at an address of a language's object to a profile, and returns its number. */
uint32_t runtimes_add_function(struct symbols *s, struct profile *p, uint32_t object,
                               uint64_t address);
/* Says which runtimes were not understood, and why. */
void runtimes_add_remarks(struct symbols *s, struct profile *p);

#endif
