/* cpython.h - what is particular to CPython, for an engine that follows its frames from inside. */
#ifndef AGENT_LANGUAGES_CPYTHON_H
#define AGENT_LANGUAGES_CPYTHON_H

#include "agent/symbols/languages/runtime.h"

/* How to get from a thread's state to its frames. All are offsets in bytes.
 *
 *   3.11, 3.12   state --cframe--> C frame --current_frame--> frame --previous--> frame ...
 *   since 3.13   state -----------------current_frame-------> frame --previous--> frame ...
 *
 * A "C frame" is a local variable of _PyEval_EvalFrameDefault. Since 3.12, each call of that
 * function also puts a frame of its own into the chain, which lies on the machine's stack, has an
 * owner of at least CPYTHON_OWNER_SHIM and stands for no Python function. */
struct cpython_frames {
    uint32_t cframe; /* 0 since 3.13 */
    uint32_t current_frame;
    uint32_t previous, code, owner; /* of a frame; the owner is one byte */
    /* What tells a code object from others that have had its address: a uint32_t, and any words.
     * That is its version, or in 3.11 its first line, its file and its name. */
    uint32_t stamp, marks[2];
};

enum { CPYTHON_OWNER_SHIM = 3, CPYTHON_CODE_TAG_BITS = 3 };

struct cpython_frames cpython_frames(const struct runtime *rt);
/* The state of a thread that is running Python code, or 0. */
uint64_t cpython_thread_state(struct runtime *rt, pid_t tid);
/* The same by the id that the interpreter has for it, which is that of its own namespace. */
uint64_t cpython_state_with_id(struct runtime *rt, uint64_t id);
/* Lists the frames of a state, as heap_frames of struct runtime_kind does. */
size_t cpython_list_frames(struct runtime *rt, uint64_t thread, struct heap_frame *out);
/* The function of a code object; 0 if it is none, or the interpreter's own. */
uint32_t cpython_function(struct runtime *rt, uint64_t code);

#endif
