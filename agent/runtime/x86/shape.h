/* shape.h - all that follows from an instruction's bytes up to its displacement or immediate.
 * Programs use few shapes, so Zydis is asked once for each. Under the lock. */
#ifndef AGENT_RUNTIME_X86_SHAPE_H
#define AGENT_RUNTIME_X86_SHAPE_H

#include "agent/runtime/x86/decode.h"

/* A number within an instruction. Its size is 0 if there is none. */
struct field {
    uint8_t at, size;
};

/* What the immediate is, where that matters. */
enum meaning {
    MEANS_NOTHING,
    MEANS_DISTANCE,
    MEANS_SHIFT,
    MEANS_VECTOR,
    MEANS_SP_UP,
    MEANS_SP_DOWN
};

struct shape {
    struct mem operand; /* of an indirect branch; `base` alone if it is a register */
    uint16_t flags_read, flags_written;
    uint16_t uses, writes; /* sets of general registers */
    uint16_t sets;         /* those that it overwrites whole, and does not read */
    struct field displacement, immediate;
    uint8_t length, kind, meaning;
    uint8_t condition;
    uint8_t reason; /* enum leave_reason, if unsupported */
    uint8_t modrm_at;
    uint8_t scratch; /* a register that can stand in for RIP */
    uint8_t lea_to;  /* the destination of a 64-bit lea from RIP, or REG_NONE */
    int8_t sp_step;  /* of a push or a pop */
    bool rip_relative : 1, takes_absolute : 1, in_memory : 1, address32 : 1;
    bool loads_sp : 1; /* with a value that may lie in another frame or stack */
    bool faultless : 1;
    bool fences : 1;      /* code that follows it may have been changed by then */
    bool stores_word : 1; /* a whole register or constant, anywhere but on the stack */
    bool from_fs : 1;
    bool restores_flags : 1;
    bool only_compares : 1; /* it writes flags, and nothing else */
    bool is_64_bit : 1;
    bool narrowed : 1; /* this and the next: see struct insn_pins */
    uint8_t tells;
    /* Only where the process is wide. */
    struct shape_model {
        struct model_insn insn;             /* with a displacement of 0, at address 0 */
        uint8_t scales[MODEL_MAX_ACCESSES]; /* by which each access multiplies the displacement */
    } model[];
};

void shapes_open(void);
/* At least 16 bytes are read, so the shape may be longer than `available`. */
const struct shape *shape_of(const uint8_t *bytes, size_t available);
/* The accesses of a dynamic instruction. */
unsigned shape_touches(const uint8_t *bytes, uint64_t app_pc, const struct model_cpu *cpu,
                       struct model_touch touches[MODEL_MAX_DYNAMIC_ACCESSES]);

#endif
