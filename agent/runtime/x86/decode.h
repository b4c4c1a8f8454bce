/* decode.h - what the translator needs to know about one instruction. Under the lock. */
#ifndef AGENT_RUNTIME_X86_DECODE_H
#define AGENT_RUNTIME_X86_DECODE_H

#include "agent/model/insn.h"
#include "agent/runtime/cache/functions.h"
#include "agent/runtime/x86/encode.h"

enum insn_kind {
    INSN_PLAIN,  /* copied */
    INSN_REPEAT, /* rep movs, stos or lods; copied, or split into a test, a step and a jump */
    INSN_REPEAT_COMPARE, /* always split */
    INSN_STRING_STEP,
    INSN_SKIPPED, /* counted, but there is nothing to run: on the way to a stub that is run in place
                   */
    INSN_PUSH_PC, /* a call to the next instruction */
    INSN_POP_FLAGS,
    /* The rest end a block. */
    INSN_STRING_TEST,
    INSN_BRANCH,
    INSN_LOOP, /* loop, loope, loopne, jrcxz */
    INSN_JUMP,
    INSN_ABORT, /* xbegin: a transaction may always abort at once, and does */
    INSN_CALL,
    INSN_CALL_INDIRECT,
    INSN_JUMP_INDIRECT,
    INSN_RETURN,
    INSN_RESTORE, /* iretq, by which .NET and Wine go on from a saved context */
    INSN_SYSCALL,
    INSN_CLIENT_REQUEST,
    INSN_SCRIPT,    /* no instruction: the runtime looks at an interpreter's frames */
    INSN_KEY_PROBE, /* the nop of a static probe that --key names */
    INSN_EMULATED,  /* by the runtime, for repeatable counts */
    INSN_TRAP,      /* copied; it never gets further */
    INSN_UNSUPPORTED,
    INSN_TRUNCATED, /* runs on into memory that is not known */
};

enum { BORROWED = 1 << R8 | 1 << R9 | 1 << R10 | 1 << R11 }; /* see emit.h */
enum { FLAG_CARRY = 1, FLAG_TRAP = 0x100, FLAG_ALIGNMENT = 0x40000, ARITHMETIC_FLAGS = 0x8d5 };
enum { CLIENT_PREAMBLE_BYTES = 16 };

struct insn {
    uint64_t app_pc;
    uint64_t target; /* of a direct branch or a RIP-relative operand */
    const struct shape *shape;
    uint8_t bytes[24];
    int32_t displacement, immediate;
    uint16_t flags_written;
    uint16_t live; /* the flags that are, before it */
    uint8_t length, kind;
    bool phantom; /* a later step of a string instruction */
};

/* It is truncated if it does not lie wholly in known regions. */
void decode(uint64_t app_pc, struct insn *insn);
/* Why it is unsupported. */
enum leave_reason insn_obstacle(const struct insn *insn);
/* The accesses and branches that it counts as. Only where the process is wide. */
void insn_model(const struct insn *insn, struct model_insn *model);
/* Whether the code of a function at app_pc can be seen to read flags that it has not written. */
bool decode_reads_flags(const struct function *function, uint64_t app_pc);

/* These take the lock, at a safe point. The first returns false if there is no code at app_pc. */
bool decode_at(struct thread_area *area, uint64_t app_pc, struct insn *insn);
/* The accesses of a dynamic instruction that is about to run. */
unsigned decode_dynamic(struct thread_area *area, uint64_t app_pc, const void *xsave,
                        struct model_touch touches[MODEL_MAX_DYNAMIC_ACCESSES]);

#endif
