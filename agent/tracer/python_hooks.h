/* python_hooks.h - what an engine needs to follow Python's frames from inside the process.
 *
 * The interpreter changes a thread's current frame by a store. A hook is the first jump, call or
 * return after such a store: by then the stores that belong with it have been made too. Just before
 * each, an engine reads the current frame, and in place of a shim takes the frame before it. If
 * that is none, or on the engine's own stack, it pops down to there; else it pushes it. So it sees
 * every call, return, yield, resumption and unwinding. */
#ifndef AGENT_TRACER_PYTHON_HOOKS_H
#define AGENT_TRACER_PYTHON_HOOKS_H

#include "agent/symbols/languages/cpython.h"
#include "agent/symbols/symbols.h"

enum { PYTHON_MAX_HOOKS = 512 };

/* Addresses are those at run time. Plain data, so that it can be copied into the process. */
struct python_hooks {
    struct cpython_frames frames;
    uint64_t entry; /* of _PyEval_EvalFrameDefault, where rdi is the thread's state */
    const struct object *object;
    uint64_t bias;
    uint32_t count;
    /* Rising. Some of their stores are to other things, so the frame may be the same as before. */
    uint64_t addresses[PYTHON_MAX_HOOKS];
};

/* The object that holds the process's CPython, or NULL. */
const struct object *symbols_python_object(struct symbols *s, pid_t tid);
/* False if the process has no CPython whose frames can be followed. Takes milliseconds. */
bool symbols_python_hooks(struct symbols *s, pid_t tid, struct python_hooks *out);
/* For a thread that is inside the interpreter already, and stands still: its state, or 0. One that
 * has just been forked still goes by the id of the thread that forked, which may be given. */
uint64_t symbols_python_thread(struct symbols *s, pid_t tid, uint32_t forked_by);
/* The frames of that state, as symbols_heap_frames() lists them. */
size_t symbols_python_frames(struct symbols *s, pid_t tid, uint64_t state, struct heap_frame *out);
/* The place of the function of a code object that is alive. False for the interpreter's own code
 * objects, which should get no frame. */
bool symbols_python_code(struct symbols *s, pid_t tid, uint64_t code, struct place *out);

#endif
