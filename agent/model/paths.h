/* paths.h - the limits in the rules by which both engines turn jumps, calls and returns into call
 * paths. docs/internals/calls.md has the rules. */
#ifndef AGENT_MODEL_PATHS_H
#define AGENT_MODEL_PATHS_H

enum {
    PATHS_UNFOLDED_DEPTH = 256, /* below this, recursion shows every level */
    PATHS_MAX_HOPS = 2,         /* indirect tail calls that nest; a further one replaces the last */
    PATHS_POPPED_BYTES = 512,   /* of arguments, that a return may take off the stack */
    PATHS_NEAR_BYTES = 1024,    /* less than this from a frame is on the same stack */
    PATHS_FRAME_BYTES = 8 << 20,
};

#endif
