/* encode.h - the few instructions that the translator adds, one function for each shape. Operands
 * are 64 bits wide unless the name says otherwise, and the destination comes first. Nothing here
 * checks for room: see code_is_low(). */
#ifndef AGENT_RUNTIME_X86_ENCODE_H
#define AGENT_RUNTIME_X86_ENCODE_H

#include <stddef.h>

#include "agent/runtime/cache/code.h"

enum { SEGMENT_NONE = 0, SEGMENT_FS = 0x64, SEGMENT_GS = 0x65 };

struct mem {
    int32_t displacement;
    uint8_t base, index, scale, segment;
    bool address32;
};

static inline struct mem at(enum reg base, int32_t displacement)
{
    return (struct mem){ displacement, base, REG_NONE, 1, SEGMENT_NONE, false };
}

static inline struct mem indexed(enum reg base, enum reg index, int scale, int32_t displacement)
{
    return (struct mem){ displacement, base, index, scale, SEGMENT_NONE, false };
}

static inline struct mem in_gs(struct mem m)
{
    m.segment = SEGMENT_GS;
    return m;
}

/* gs:[offset] and gs:[base + offset]. */
static inline struct mem gs(size_t offset)
{
    return in_gs(at(REG_NONE, (int32_t)offset));
}

static inline struct mem gs_at(enum reg base, size_t offset)
{
    return in_gs(at(base, (int32_t)offset));
}

static inline bool fits_int32(int64_t value)
{
    return value == (int32_t)value;
}

enum condition { CC_B = 2, CC_AE = 3, CC_E = 4, CC_NE = 5, CC_BE = 6, CC_A = 7, CC_ALWAYS = 16 };
enum alu { ALU_ADD = 0, ALU_OR = 1, ALU_AND = 4, ALU_SUB = 5, ALU_XOR = 6, ALU_CMP = 7 };
enum width { BYTE = 1, WORD = 2, DWORD = 4, QWORD = 8 };

void x86_bytes(struct stream *a, const void *bytes, size_t size);
/* The same for at most 16 bytes, of which all 16 may be read. */
void x86_insn(struct stream *a, const void *bytes, size_t size);
void x86_byte(struct stream *a, uint8_t byte);
void x86_nop(struct stream *a, unsigned size);

/* These leave the flags alone. */
void x86_load(struct stream *a, enum reg to, struct mem from);
void x86_load_narrow(struct stream *a, enum width width, enum reg to, struct mem from);
void x86_load_signed(struct stream *a, enum reg to, struct mem from); /* 32 bits */
void x86_store(struct stream *a, struct mem to, enum reg from);
void x86_store32(struct stream *a, struct mem to, enum reg from);
void x86_store32_value(struct stream *a, struct mem to, uint32_t value);
void x86_store_value(struct stream *a, struct mem to, int32_t value);
void x86_move(struct stream *a, enum reg to, enum reg from);
void x86_move_narrow(struct stream *a, enum width width, enum reg to, enum reg from);
void x86_move_value(struct stream *a, enum reg to, uint64_t value);
void x86_move_value64(struct stream *a, enum reg to, uint64_t value); /* always ten bytes */
void x86_lea(struct stream *a, enum reg to, struct mem address);
void x86_lea32(struct stream *a, enum reg to, struct mem address);
void x86_move_word(struct stream *a, enum reg to, enum reg from); /* and zeroes the rest */
void x86_move_byte(struct stream *a, enum reg to, enum reg from); /* not from rsp to rdi */
void x86_move_if(struct stream *a, enum condition cc, enum reg to, enum reg from);
void x86_load_if(struct stream *a, enum condition cc, enum reg to, struct mem from);
void x86_push(struct stream *a, enum reg r);
void x86_push_value(struct stream *a, int32_t value);
void x86_push_memory(struct stream *a, struct mem m);
void x86_pop(struct stream *a, enum reg r);
/* Pushes a list of registers, and pops the same list. */
void x86_push_all(struct stream *a, const uint8_t *registers, size_t count);
void x86_pop_all(struct stream *a, const uint8_t *registers, size_t count);
/* The arithmetic flags to ax, and back. */
void x86_flags_to_ax(struct stream *a);
void x86_flags_from_ax(struct stream *a);

/* These change them; inc and dec all but the carry. */
void x86_alu(struct stream *a, enum alu op, enum width width, enum reg to, enum reg from);
void x86_alu_value(struct stream *a, enum alu op, enum width width, enum reg to, int32_t value);
void x86_alu_load(struct stream *a, enum alu op, enum width width, enum reg to, struct mem from);
void x86_alu_store(struct stream *a, enum alu op, struct mem to, enum reg from);
void x86_alu_memory(struct stream *a, enum alu op, enum width width, struct mem to, int32_t value);
void x86_compare_exchange(struct stream *a, struct mem m, enum reg r); /* with no lock */
void x86_crc32(struct stream *a, enum reg sum, enum reg r);
void x86_test(struct stream *a, enum reg r);
void x86_test32(struct stream *a, struct mem m, uint32_t bits);
void x86_inc(struct stream *a, enum width width, struct mem m);
void x86_dec(struct stream *a, enum width width, struct mem m);
void x86_shr(struct stream *a, enum width width, enum reg r, uint8_t count);
void x86_multiply(struct stream *a, enum reg to, enum reg by);
void x86_multiply32(struct stream *a, enum reg to, enum reg from, int32_t factor);

/* To code that is there already. */
void x86_jump(struct stream *a, enum condition cc, uint64_t cache_pc);
void x86_call(struct stream *a, uint64_t cache_pc);
void x86_lea_code(struct stream *a, enum reg to, uint64_t cache_pc);
void x86_compare_constant(struct stream *a, enum reg r, uint64_t cache_pc);
/* To code that is not. Returns what x86_resolve() needs, which is called before either has run. */
uint64_t x86_jump_ahead(struct stream *a, enum condition cc);
void x86_resolve(const struct stream *a, uint64_t jump, uint64_t cache_pc);
void x86_jump_memory(struct stream *a, struct mem m);
void x86_call_far(struct stream *a, uint64_t address); /* by way of rax */
void x86_jump_far(struct stream *a, uint64_t address);
void x86_ret(struct stream *a, uint16_t popped);

/* A short jump forwards, to where x86_land() is given its result. */
enum { SHORT_JMP = 0xeb, SHORT_JRCXZ = 0xe3, SHORT_JE = 0x74, SHORT_JNE = 0x75 };
uint64_t x86_skip(struct stream *a, uint8_t opcode);
void x86_land(struct stream *a, uint64_t skip);
void x86_skip_back(struct stream *a, uint8_t opcode, uint64_t cache_pc);

#endif
