/* decode.h - what the translator needs to know about one instruction. Under the lock, and between
 * decode_begin() and decode_end(), since Zydis uses the program's vector registers. */
#ifndef RUNTIME_DECODE_H
#define RUNTIME_DECODE_H

#include <Zydis/Zydis.h>

#include "agent/runtime/regions.h"
#include "agent/runtime/x86.h"

enum insn_kind {
    INSN_PLAIN,          /* copied */
    INSN_REPEAT,         /* rep movs, stos or lods; copied, or split into the next three */
    INSN_REPEAT_COMPARE, /* always split */
    INSN_STRING_TEST,
    INSN_STRING_STEP,
    INSN_SKIPPED, /* counted, but there is nothing to run: a jump that the block follows */
    INSN_PUSH_PC, /* a call to the next instruction */
    INSN_POP_FLAGS,
    INSN_BRANCH,
    INSN_LOOP, /* loop, loope, loopne, jrcxz */
    /* The rest end a block. */
    INSN_JUMP,
    INSN_ABORT, /* xbegin: a transaction may always abort at once, and does */
    INSN_CALL,
    INSN_CALL_INDIRECT,
    INSN_JUMP_INDIRECT,
    INSN_RETURN,
    INSN_SYSCALL,
    INSN_CLIENT_REQUEST,
    INSN_TRAP, /* copied; it never gets further */
    INSN_UNSUPPORTED,
    INSN_TRUNCATED, /* runs on into memory that is not known */
};

enum { BORROWED = 1 << R8 | 1 << R9 | 1 << R10 | 1 << R11 }; /* see emit.h */
enum { FLAG_CARRY = 1, ARITHMETIC_FLAGS = 0x8d5, CLIENT_PREAMBLE_BYTES = 16 };

struct insn {
    uint64_t app_pc;
    uint64_t target;    /* of a direct branch or a RIP-relative operand */
    struct mem operand; /* of an indirect branch; `base` alone if it is a register */
    uint16_t flags_read, flags_written;
    uint16_t popped; /* by ret imm16 */
    uint8_t bytes[24];
    uint8_t length, kind;
    uint8_t condition;
    uint8_t reason; /* enum leave_reason, if unsupported */
    uint8_t modrm_at;
    uint8_t scratch; /* a register that can stand in for RIP */
    uint8_t lea_to;  /* the destination of a 64-bit lea from RIP, or REG_NONE */
    bool rip_relative : 1, takes_absolute : 1, in_memory : 1, address32 : 1;
    bool loads_sp : 1, faultless : 1;
    bool phantom : 1; /* a later step of a string instruction */
    /* Sets of registers, which may hold more than they need. Only the borrowed ones are sure. */
    uint16_t uses, writes;
};

void decode_begin(struct thread *t);
void decode_end(struct thread *t);

void decode(const struct region *region, uint64_t app_pc, struct insn *insn);
/* Takes the lock, at a safe point. Returns false unless app_pc is in the region of `near`. */
bool decode_at(struct thread *t, uint64_t near, uint64_t app_pc, struct insn *insn);
/* The whole story, for the model. */
void decode_fully(const uint8_t *bytes, ZydisDecodedInstruction *decoded,
                  ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT]);
/* The arithmetic flags that code at app_pc may read before it writes them, as far as code in the
 * region `from` may know. */
unsigned decode_live_flags(const struct region *from, uint64_t app_pc);

#endif
