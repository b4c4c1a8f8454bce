/* scripts.h - following Python's frames. A script function has frames and contexts as any other,
 * but no code: its frame lies above that of the interpreter's function, and runs that one's code.
 *
 * The interpreter changes a thread's current frame by a few stores, which the agent finds. After
 * each, the runtime brings its call stack in line. */
#ifndef AGENT_ABI_SCRIPTS_H
#define AGENT_ABI_SCRIPTS_H

#include <stdint.h>

enum { SCRIPT_MAX_HOOKS = 512, SCRIPT_STATES = 8, SCRIPT_PAGES = 128 };

/* Addresses are places. The offsets are those of struct cpython_frames. */
struct script_hooks {
    _Atomic uint64_t entry; /* of the interpreter's function, or 0; it publishes the rest */
    uint32_t cframe, current_frame, previous, code, owner, code_version;
    uint32_t count;
    uint64_t places[SCRIPT_MAX_HOOKS]; /* rising: of the instruction after each store's block */
};

/* A part of struct thread_area. */
struct script_state {
    /* The interpreter's state of this thread, for each activation that has had another than its
     * caller. */
    struct {
        uint64_t sp, address;
    } states[SCRIPT_STATES];
    uint32_t state_count;
    uint32_t mapping_changes; /* as of which these pages are known to be readable */
    uint64_t pages[SCRIPT_PAGES];
};

#endif
