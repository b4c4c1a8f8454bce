/* x86.h - the few instructions that the translator adds, one function for each shape. Operands are
 * 64 bits wide unless the name says otherwise, and the destination comes first. Nothing here
 * checks for room: see space_is_low(). */
#ifndef RUNTIME_X86_H
#define RUNTIME_X86_H

#include <stddef.h>

#include "agent/runtime/control.h"

/* Code runs at cache_pc and is written at cache_pc + write_offset, in a second mapping. */
struct x86 {
    uint64_t cache_pc;
    int64_t write_offset;
};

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

enum condition { CC_B = 2, CC_AE = 3, CC_E = 4, CC_NE = 5, CC_A = 7, CC_ALWAYS = 16 };
enum alu { ALU_ADD = 0, ALU_OR = 1, ALU_AND = 4, ALU_SUB = 5, ALU_CMP = 7 };
enum width { BYTE = 1, WORD = 2, DWORD = 4, QWORD = 8 };

void x86_bytes(struct x86 *a, const void *bytes, size_t size);
void x86_byte(struct x86 *a, uint8_t byte);
void x86_nop(struct x86 *a, unsigned size);

/* These leave the flags alone. */
void x86_load(struct x86 *a, enum reg to, struct mem from);
void x86_load_narrow(struct x86 *a, enum width width, enum reg to, struct mem from);
void x86_store(struct x86 *a, struct mem to, enum reg from);
void x86_store32(struct x86 *a, struct mem to, enum reg from);
void x86_store32_value(struct x86 *a, struct mem to, uint32_t value);
void x86_store_value(struct x86 *a, struct mem to, int32_t value);
void x86_exchange(struct x86 *a, enum reg r, enum reg other);
void x86_move(struct x86 *a, enum reg to, enum reg from);
void x86_move_narrow(struct x86 *a, enum width width, enum reg to, enum reg from);
void x86_move_value(struct x86 *a, enum reg to, uint64_t value);
void x86_move_value64(struct x86 *a, enum reg to, uint64_t value); /* always ten bytes */
void x86_lea(struct x86 *a, enum reg to, struct mem address);
void x86_lea32(struct x86 *a, enum reg to, struct mem address);
void x86_lea16(struct x86 *a, enum reg to, struct mem address); /* keeps the upper bits */
void x86_not(struct x86 *a, enum reg r);
void x86_push(struct x86 *a, enum reg r);
void x86_push_value(struct x86 *a, int32_t value);
void x86_pop(struct x86 *a, enum reg r);
/* The arithmetic flags to ax, and back. */
void x86_flags_to_ax(struct x86 *a);
void x86_flags_from_ax(struct x86 *a);

/* These change them; inc and dec all but the carry. */
void x86_alu(struct x86 *a, enum alu op, enum width width, enum reg to, enum reg from);
void x86_alu_value(struct x86 *a, enum alu op, enum width width, enum reg to, int32_t value);
void x86_alu_load(struct x86 *a, enum alu op, enum width width, enum reg to, struct mem from);
void x86_alu_store(struct x86 *a, enum alu op, struct mem to, enum reg from);
void x86_alu_memory(struct x86 *a, enum alu op, enum width width, struct mem to, int32_t value);
void x86_test32(struct x86 *a, struct mem m, uint32_t bits);
void x86_inc(struct x86 *a, enum width width, struct mem m);
void x86_dec(struct x86 *a, enum width width, struct mem m);
void x86_shr32(struct x86 *a, enum reg r, uint8_t count);

/* A jump or call returns the address of its displacement, for x86_patch(). That never straddles a
 * cache line, so another thread that runs it sees the old target or the new. */
uint64_t x86_jump(struct x86 *a, enum condition cc, uint64_t cache_pc);
uint64_t x86_call(struct x86 *a, uint64_t cache_pc);
uint64_t x86_lea_code(struct x86 *a, enum reg to); /* to be patched before it runs */
void x86_patch(const struct x86 *a, uint64_t displacement_at, uint64_t cache_pc);
uint64_t x86_jump_target(uint64_t displacement_at);
void x86_jump_memory(struct x86 *a, struct mem m);
void x86_call_register(struct x86 *a, enum reg r);
void x86_jump_far(struct x86 *a, uint64_t address);
void x86_ret(struct x86 *a, uint16_t popped);

/* A short jump forwards, to where x86_land() is given its result. */
enum { SHORT_JMP = 0xeb, SHORT_JRCXZ = 0xe3, SHORT_JE = 0x74, SHORT_JNE = 0x75 };
uint64_t x86_skip(struct x86 *a, uint8_t opcode);
void x86_land(struct x86 *a, uint64_t skip);
void x86_skip_back(struct x86 *a, uint8_t opcode, uint64_t cache_pc);

#endif
