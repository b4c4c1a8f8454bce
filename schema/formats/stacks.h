/* stacks.h - a profile as whole stacks with a cost each, for the formats that know nothing else.
 * Even where the paths are estimated or were cut, each function's stacks add up to its self cost.
 */
#ifndef SCHEMA_FORMATS_STACKS_H
#define SCHEMA_FORMATS_STACKS_H

#include "schema/profile/profile.h"

/* Stacks are written out in full, so deeper frames hang directly from the frame at this depth. */
enum { STACKS_MAX_DEPTH = 1024 };

/* Frame 0 is the root, which is no function. Parents come before their children. */
struct stack_frame {
    uint32_t function, parent, depth;
    uint32_t next; /* of the same function; 0 ends the list */
};

struct stacks {
    VECTOR(struct stack_frame) frames;
    uint32_t *first; /* the first frame of each function */
    int64_t *self;   /* event_count for each frame */
    bool estimated;
};

struct stacks stacks_new(const struct profile *p);
void stacks_free(struct stacks *s);

#endif
