/* insn.h - what one instruction costs: its data accesses and the branches that it counts as.
 * Both engines take their counts from here. Freestanding: no libc, no floating point. */
#ifndef AGENT_MODEL_INSN_H
#define AGENT_MODEL_INSN_H

#include <Zydis/Zydis.h>
#include <stdbool.h>
#include <stdint.h>

/* General registers by their number in the encoding: rax 0, rcx 1, ... r15 15. */
#define MODEL_NO_REGISTER 0xff
#define MODEL_MAX_ACCESSES 4
#define MODEL_MAX_DYNAMIC_ACCESSES 64

/* address = base + index * scale + displacement, from the registers as they are before the
 * instruction; cut to 32 bits if address32; plus the FS base if fs. A RIP-relative operand has no
 * base, and its target as the displacement. */
struct model_access {
    int64_t displacement;
    uint8_t base, index, scale;
    uint8_t size; /* in bytes, at most 64 */
    bool write, address32, fs;
};

enum model_branch {
    MODEL_BRANCH_NONE,
    MODEL_BRANCH_CONDITIONAL,
    MODEL_BRANCH_INDIRECT,
    MODEL_BRANCH_LOCKED, /* counts as a conditional branch that is not taken */
};

/* A repeated string instruction runs as a loop. Each pass is one Ir and one fetch, and tests the
 * count: a Bc, whose direction is given below. If the count is not zero it then makes its accesses,
 * and MODEL_REPEAT_COMPARE adds a second Bc, taken if the comparison says to go on. */
enum model_repeat {
    MODEL_REPEAT_NONE,
    MODEL_REPEAT_COUNT,   /* the count test is taken if the count is not zero */
    MODEL_REPEAT_COMPARE, /* the count test is taken if the count is zero */
};

struct model_insn {
    struct model_access accesses[MODEL_MAX_ACCESSES]; /* in the order they are simulated */
    uint8_t access_count;
    uint8_t branch, repeat;
    bool atomic;  /* counts in Ge */
    bool dynamic; /* `accesses` is empty: ask model_dynamic_accesses() each time it runs */
};

/* The registers that dynamic accesses depend on. */
struct model_cpu {
    uint64_t general[16];
    uint64_t fs_base;
    const void *xsave; /* in the standard, uncompacted format; read only for lanes */
};

struct model_touch {
    uint64_t address;
    uint8_t size;
    bool write;
};

void model_describe(const ZydisDecodedInstruction *insn, const ZydisDecodedOperand *operands,
                    uint64_t app_pc, struct model_insn *out);

/* Where a described access goes. Reads only the general registers and the FS base. */
uint64_t model_address(const struct model_access *access, const struct model_cpu *cpu);

/* The accesses of a dynamic instruction that is about to run: a gather, a scatter, vmaskmov and
 * vpmaskmov (one for each active lane), the fxsave and xsave families, xlat, and a bit test of
 * memory by a register. Returns how many. An operand under an AVX-512 mask is not dynamic: it is
 * one access, whatever the mask. */
unsigned model_dynamic_accesses(const ZydisDecodedInstruction *insn,
                                const ZydisDecodedOperand *operands, uint64_t app_pc,
                                const struct model_cpu *cpu,
                                struct model_touch touches[MODEL_MAX_DYNAMIC_ACCESSES]);

#endif
