/* shape.h - all that follows from an instruction's bytes up to its displacement or immediate.
 * Programs use few shapes, so Zydis is asked once for each. */
#ifndef RUNTIME_SHAPE_H
#define RUNTIME_SHAPE_H

#include "agent/runtime/decode.h"

/* A number within an instruction. Its size is 0 if there is none. */
struct field {
    uint8_t at, size;
};

/* What the immediate is, where that matters. */
enum meaning {
    MEANS_NOTHING,
    MEANS_DISTANCE,
    MEANS_SHIFT,
    MEANS_POPPED,
    MEANS_VECTOR,
    MEANS_MOVED
};

struct shape {
    struct insn insn; /* without its address, its bytes, or what depends on the two fields */
    struct field displacement, immediate;
    uint8_t meaning;
};

void shapes_open(void);
/* At least eight bytes are read, so the shape may be longer than `available`. Good until the next
 * call. */
const struct shape *shape_of(const uint8_t *bytes, size_t available);

#endif
