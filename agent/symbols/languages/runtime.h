/* runtime.h - the one interface to a language's runtime in a process. A runtime is only ever read:
 * its layouts come from what it publishes for debuggers, every pointer is checked by what it leads
 * to, and every walk has a bound. A question that cannot be answered soundly gets no answer.
 *
 * Functions are numbers of the catalog, and 0 is none. Nothing here is thread-safe. */
#ifndef AGENT_LANGUAGES_RUNTIME_H
#define AGENT_LANGUAGES_RUNTIME_H

#include "agent/symbols/languages/catalog.h"
#include "agent/symbols/languages/remote.h"
#include "common/error.h"

enum { MAX_INLINED = 14, MAX_HEAP_FRAMES = 1024 };

struct runtime {
    const struct runtime_kind *kind;
    struct remote *remote;
    struct catalog *catalog;
    /* The run-time address of a symbol of the object that holds the runtime, or 0. */
    uint64_t (*find)(struct runtime *rt, const char *symbol);
    char version[48];
    void *state; /* the kind's own: zeroes of its state_size at first */
};

/* A piece of generated code. */
struct code_span {
    uint64_t start, size;
    uint32_t function;
};

/* The registers of a thread that has just reached some code; 0 where they are not known. */
struct entry_hint {
    uint64_t rdi, rbp;
};

/* The walk of one stack. Beyond the copy, the live stack is read unless the thread has run on. */
struct walk {
    uint64_t start; /* of the copy */
    const void *bytes;
    size_t size;
    bool moved_on;
    /* Whether an address is in executable memory that shows no file. */
    bool (*is_generated)(const void *context, uint64_t address);
    const void *context;
};

struct machine_frame {
    uint64_t pc, sp, fp; /* fp is 0 if it is not known */
    bool exact_pc;       /* else pc is a return address */
    const struct walk *walk;
};

/* What a machine frame stands for: a function, and those inlined into it at its pc. */
struct frame_meaning {
    uint32_t functions[MAX_INLINED]; /* outermost first */
    uint32_t count;
    uint32_t offset; /* of the pc, in the code of the first */
    bool replaces;   /* else the machine frame stays, as what the last of them runs */
};

/* A frame that an interpreter keeps apart from the machine's stack. */
struct heap_frame {
    uint64_t anchor; /* an address in the machine frame that runs it; UINT64_MAX if unknown */
    uint32_t function;
    uint64_t address; /* of the interpreter's record of it */
};

/* Any operation but open() may be NULL. */
struct runtime_kind {
    const char *name;
    const char *mark;  /* a symbol that only such an object defines */
    const char *shows; /* what a profile of it will and will not show */
    size_t state_size;

    /* Sets the version and learns the layouts. -EAGAIN: the runtime has not started yet. */
    int (*open)(struct runtime *rt, struct error *err);
    void (*close)(struct runtime *rt);
    /* The code that holds an address now. */
    bool (*find_code)(struct runtime *rt, uint64_t address, struct entry_hint hint,
                      struct code_span *out);
    /* For a frame without unwind tables: replaces it by its caller's. False leaves it to be
     * followed by its frame pointer. */
    bool (*step)(struct runtime *rt, struct machine_frame *frame);
    /* For a frame without unwind tables; its fp is 0 if that is its caller's. Gets zeroes. */
    void (*explain)(struct runtime *rt, const struct machine_frame *frame,
                    struct frame_meaning *out);
    /* Those of a thread that stands still, innermost first: at most MAX_HEAP_FRAMES. */
    size_t (*heap_frames)(struct runtime *rt, pid_t tid, struct heap_frame *out);
};

extern const struct runtime_kind cpython_kind, v8_kind, hotspot_kind, go_kind;

static inline bool frame_is_generated(const struct machine_frame *frame, uint64_t address)
{
    return frame->walk->is_generated(frame->walk->context, address);
}

/* A word of the stack of a frame, or 0. */
uint64_t frame_word(struct runtime *rt, const struct machine_frame *frame, uint64_t address);
/* Makes the frame its caller's, given where its return address lies. */
bool frame_return(struct runtime *rt, struct machine_frame *frame, uint64_t slot);
/* Whether the instruction before an address may be a call. */
bool follows_call(struct runtime *rt, uint64_t address);
/* Adds a function outside those that the meaning has; the innermost make room for it. */
void meaning_add_outer(struct frame_meaning *m, uint32_t function);

#endif
