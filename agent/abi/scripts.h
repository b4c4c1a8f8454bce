/* scripts.h - following Python's frames. A script function has frames and contexts as any other,
 * but no code: its frame lies above that of the interpreter's function, and runs that one's code.
 *
 * The interpreter changes a thread's current frame by a few stores, which the agent finds. After
 * each, the runtime brings its call stack in line. */
#ifndef AGENT_ABI_SCRIPTS_H
#define AGENT_ABI_SCRIPTS_H

#include <stdint.h>

enum { SCRIPT_MAX_HOOKS = 512, SCRIPT_STATES = 8, SCRIPT_MARKS = 2 };
enum { SCRIPT_PAGE_BITS = 10, SCRIPT_PAGES = 1 << SCRIPT_PAGE_BITS };

/* Addresses are places. The offsets are those of struct cpython_frames. */
struct script_hooks {
    _Atomic uint64_t entry; /* of the interpreter's function, or 0; it publishes the rest */
    uint32_t cframe, current_frame, previous, code, owner, stamp, marks[SCRIPT_MARKS];
    uint32_t count;
    uint64_t places[SCRIPT_MAX_HOOKS]; /* rising: of the instruction after each store's block */
};

/* A part of struct thread_area. */
struct script_state {
    /* The interpreter's state of this thread, for each activation that has had another than its
     * caller. Without one, the innermost is zeroes. */
    struct script_activation {
        uint64_t sp, state;
    } innermost, outer[SCRIPT_STATES];
    uint32_t outer_count;
    uint32_t mapping_changes; /* as of which the area's script_pages are readable */
    uint64_t salt;            /* of the identities of code objects */
};

#endif
