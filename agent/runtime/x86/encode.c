/* Instruction encoding: ModRM, SIB and REX go no further than this file. */
#include "agent/runtime/x86/encode.h"
#include "agent/runtime/sys/string.h"

typedef uint32_t __attribute__((may_alias, aligned(1))) any_dword;

static void *writable(const struct stream *a, uint64_t cache_pc)
{
    return (void *)(cache_pc + a->write_offset);
}

void x86_bytes(struct stream *a, const void *bytes, size_t size)
{
    memcpy(writable(a, a->cache_pc), bytes, size);
    a->cache_pc += size;
}

void x86_insn(struct stream *a, const void *bytes, size_t size)
{
    __builtin_memcpy(writable(a, a->cache_pc), bytes, 16);
    a->cache_pc += size;
}

void x86_byte(struct stream *a, uint8_t byte)
{
    *(uint8_t *)writable(a, a->cache_pc++) = byte;
}

static void dword(struct stream *a, uint32_t value)
{
    *(any_dword *)writable(a, a->cache_pc) = value;
    a->cache_pc += 4;
}

void x86_nop(struct stream *a, unsigned size)
{
    static const char *const nops[] = {
        "", "\x90", "\x66\x90", "\x0f\x1f\x00", "\x0f\x1f\x40\x00", "\x0f\x1f\x44\x00\x00",
    };
    for (unsigned part; size; size -= part) {
        part = size < 5 ? size : 5;
        x86_bytes(a, nops[part], part);
    }
}

/* The operand-size prefix, REX and an opcode of one or two bytes. */
static void opcode(struct stream *a, enum width width, unsigned op, unsigned reg, unsigned index,
                   unsigned base)
{
    unsigned rex = (width == QWORD) << 3 | (reg >> 3 & 1) << 2;
    if (index != REG_NONE)
        rex |= (index >> 3) << 1;
    if (base != REG_NONE)
        rex |= base >> 3;
    if (width == WORD)
        x86_byte(a, 0x66);
    if (rex)
        x86_byte(a, 0x40 | rex);
    if (op > 0xff)
        x86_byte(a, op >> 8);
    x86_byte(a, op);
}

static void with_register(struct stream *a, enum width width, unsigned op, unsigned reg,
                          unsigned rm)
{
    opcode(a, width, op, reg, REG_NONE, rm);
    x86_byte(a, 0xc0 | (reg & 7) << 3 | (rm & 7));
}

static void with_memory(struct stream *a, enum width width, unsigned op, unsigned reg, struct mem m)
{
    if (m.segment)
        x86_byte(a, m.segment);
    if (m.address32)
        x86_byte(a, 0x67);
    opcode(a, width, op, reg, m.index, m.base);

    bool has_base = m.base != REG_NONE;
    unsigned base = has_base ? m.base & 7 : 5, index = m.index == REG_NONE ? 4 : m.index & 7;
    unsigned mod = 2;
    if (!has_base || (m.displacement == 0 && base != 5))
        mod = 0;
    else if (m.displacement == (int8_t)m.displacement)
        mod = 1;
    bool sib = !has_base || m.index != REG_NONE || base == 4;
    x86_byte(a, mod << 6 | (reg & 7) << 3 | (sib ? 4 : base));
    if (sib)
        x86_byte(a, __builtin_ctz(m.scale) << 6 | index << 3 | base);
    if (mod == 1)
        x86_byte(a, m.displacement);
    else if (mod == 2 || !has_base)
        dword(a, m.displacement);
}

void x86_load(struct stream *a, enum reg to, struct mem from)
{
    with_memory(a, QWORD, 0x8b, to, from);
}

void x86_load_narrow(struct stream *a, enum width width, enum reg to, struct mem from)
{
    with_memory(a, DWORD, width == BYTE ? 0x0fb6 : width == WORD ? 0x0fb7 : 0x8b, to, from);
}

void x86_load_signed(struct stream *a, enum reg to, struct mem from)
{
    with_memory(a, QWORD, 0x63, to, from);
}

void x86_store(struct stream *a, struct mem to, enum reg from)
{
    with_memory(a, QWORD, 0x89, from, to);
}

void x86_store32(struct stream *a, struct mem to, enum reg from)
{
    with_memory(a, DWORD, 0x89, from, to);
}

void x86_store32_value(struct stream *a, struct mem to, uint32_t value)
{
    with_memory(a, DWORD, 0xc7, 0, to);
    dword(a, value);
}

void x86_store_value(struct stream *a, struct mem to, int32_t value)
{
    with_memory(a, QWORD, 0xc7, 0, to);
    dword(a, value);
}

void x86_move(struct stream *a, enum reg to, enum reg from)
{
    with_register(a, QWORD, 0x8b, to, from);
}

void x86_move_narrow(struct stream *a, enum width width, enum reg to, enum reg from)
{
    with_register(a, width, 0x8b, to, from);
}

void x86_move_value(struct stream *a, enum reg to, uint64_t value)
{
    if (value > UINT32_MAX) {
        x86_move_value64(a, to, value);
        return;
    }
    opcode(a, DWORD, 0xb8 | (to & 7), 0, REG_NONE, to);
    dword(a, value);
}

void x86_move_value64(struct stream *a, enum reg to, uint64_t value)
{
    opcode(a, QWORD, 0xb8 | (to & 7), 0, REG_NONE, to);
    dword(a, value);
    dword(a, value >> 32);
}

void x86_lea(struct stream *a, enum reg to, struct mem address)
{
    with_memory(a, QWORD, 0x8d, to, address);
}

void x86_lea32(struct stream *a, enum reg to, struct mem address)
{
    with_memory(a, DWORD, 0x8d, to, address);
}

void x86_move_word(struct stream *a, enum reg to, enum reg from)
{
    with_register(a, DWORD, 0x0fb7, to, from);
}

void x86_move_byte(struct stream *a, enum reg to, enum reg from)
{
    with_register(a, DWORD, 0x0fb6, to, from);
}

void x86_move_if(struct stream *a, enum condition cc, enum reg to, enum reg from)
{
    with_register(a, QWORD, 0x0f40 | cc, to, from);
}

void x86_load_if(struct stream *a, enum condition cc, enum reg to, struct mem from)
{
    with_memory(a, QWORD, 0x0f40 | cc, to, from);
}

void x86_push(struct stream *a, enum reg r)
{
    opcode(a, DWORD, 0x50 | (r & 7), 0, REG_NONE, r);
}

void x86_push_value(struct stream *a, int32_t value)
{
    x86_byte(a, 0x68);
    dword(a, value);
}

void x86_push_memory(struct stream *a, struct mem m)
{
    with_memory(a, DWORD, 0xff, 6, m);
}

void x86_pop(struct stream *a, enum reg r)
{
    opcode(a, DWORD, 0x58 | (r & 7), 0, REG_NONE, r);
}

void x86_push_all(struct stream *a, const uint8_t *registers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        x86_push(a, registers[i]);
}

void x86_pop_all(struct stream *a, const uint8_t *registers, size_t count)
{
    while (count-- > 0)
        x86_pop(a, registers[count]);
}

void x86_flags_to_ax(struct stream *a)
{
    x86_bytes(a, "\x9f\x0f\x90\xc0", 4); /* lahf; seto al */
}

void x86_flags_from_ax(struct stream *a)
{
    x86_bytes(a, "\x04\x7f\x9e", 3); /* add al, 127 overflows if al is 1; sahf */
}

void x86_alu(struct stream *a, enum alu op, enum width width, enum reg to, enum reg from)
{
    with_register(a, width, op << 3 | (width == BYTE ? 2 : 3), to, from);
}

static unsigned alu_immediate_opcode(enum width width, int32_t value)
{
    return width == BYTE ? 0x80 : value == (int8_t)value ? 0x83 : 0x81;
}

static void alu_immediate(struct stream *a, enum width width, int32_t value)
{
    if (alu_immediate_opcode(width, value) != 0x81)
        x86_byte(a, value);
    else
        x86_bytes(a, &value, width == WORD ? 2 : 4);
}

void x86_alu_value(struct stream *a, enum alu op, enum width width, enum reg to, int32_t value)
{
    with_register(a, width, alu_immediate_opcode(width, value), op, to);
    alu_immediate(a, width, value);
}

void x86_alu_load(struct stream *a, enum alu op, enum width width, enum reg to, struct mem from)
{
    with_memory(a, width, op << 3 | (width == BYTE ? 2 : 3), to, from);
}

void x86_alu_store(struct stream *a, enum alu op, struct mem to, enum reg from)
{
    with_memory(a, QWORD, op << 3 | 1, from, to);
}

void x86_alu_memory(struct stream *a, enum alu op, enum width width, struct mem to, int32_t value)
{
    with_memory(a, width, alu_immediate_opcode(width, value), op, to);
    alu_immediate(a, width, value);
}

void x86_compare_exchange(struct stream *a, struct mem m, enum reg r)
{
    with_memory(a, QWORD, 0x0fb1, r, m);
}

void x86_crc32(struct stream *a, enum reg sum, enum reg r)
{
    x86_byte(a, 0xf2);
    opcode(a, QWORD, 0x0f38, sum, REG_NONE, r);
    x86_byte(a, 0xf1);
    x86_byte(a, 0xc0 | (sum & 7) << 3 | (r & 7));
}

void x86_test(struct stream *a, enum reg r)
{
    with_register(a, QWORD, 0x85, r, r);
}

void x86_test32(struct stream *a, struct mem m, uint32_t bits)
{
    with_memory(a, DWORD, 0xf7, 0, m);
    dword(a, bits);
}

void x86_inc(struct stream *a, enum width width, struct mem m)
{
    with_memory(a, width, width == BYTE ? 0xfe : 0xff, 0, m);
}

void x86_dec(struct stream *a, enum width width, struct mem m)
{
    with_memory(a, width, width == BYTE ? 0xfe : 0xff, 1, m);
}

void x86_shr(struct stream *a, enum width width, enum reg r, uint8_t count)
{
    with_register(a, width, 0xc1, 5, r);
    x86_byte(a, count);
}

void x86_multiply(struct stream *a, enum reg to, enum reg by)
{
    with_register(a, QWORD, 0x0faf, to, by);
}

void x86_multiply32(struct stream *a, enum reg to, enum reg from, int32_t factor)
{
    with_register(a, DWORD, factor == (int8_t)factor ? 0x6b : 0x69, to, from);
    alu_immediate(a, DWORD, factor);
}

static void relative(struct stream *a, unsigned op, uint64_t cache_pc)
{
    opcode(a, DWORD, op, 0, REG_NONE, REG_NONE);
    dword(a, cache_pc - (a->cache_pc + 4));
}

static void from_rip(struct stream *a, unsigned op, enum reg r, uint64_t cache_pc)
{
    enum { FROM_RIP = 0x05 };
    opcode(a, QWORD, op, r, REG_NONE, REG_NONE);
    x86_byte(a, (r & 7) << 3 | FROM_RIP);
    dword(a, cache_pc - (a->cache_pc + 4));
}

uint64_t x86_jump_ahead(struct stream *a, enum condition cc)
{
    relative(a, cc == CC_ALWAYS ? 0xe9 : 0x0f80 | cc, 0);
    return a->cache_pc;
}

void x86_resolve(const struct stream *a, uint64_t jump, uint64_t cache_pc)
{
    *(any_dword *)writable(a, jump - 4) = cache_pc - jump;
}

void x86_jump(struct stream *a, enum condition cc, uint64_t cache_pc)
{
    int64_t distance = (int64_t)(cache_pc - (a->cache_pc + 2));
    if (distance == (int8_t)distance)
        x86_skip_back(a, cc == CC_ALWAYS ? SHORT_JMP : 0x70 | cc, cache_pc);
    else
        relative(a, cc == CC_ALWAYS ? 0xe9 : 0x0f80 | cc, cache_pc);
}

void x86_call(struct stream *a, uint64_t cache_pc)
{
    relative(a, 0xe8, cache_pc);
}

void x86_lea_code(struct stream *a, enum reg to, uint64_t cache_pc)
{
    from_rip(a, 0x8d, to, cache_pc);
}

void x86_compare_constant(struct stream *a, enum reg r, uint64_t cache_pc)
{
    from_rip(a, 0x3b, r, cache_pc);
}

void x86_jump_memory(struct stream *a, struct mem m)
{
    with_memory(a, DWORD, 0xff, 4, m);
}

void x86_call_far(struct stream *a, uint64_t address)
{
    x86_move_value(a, RAX, address);
    with_register(a, DWORD, 0xff, 2, RAX);
}

void x86_jump_far(struct stream *a, uint64_t address)
{
    x86_bytes(a, "\xff\x25\0\0\0\0", 6); /* jmp [rip] */
    x86_bytes(a, &address, 8);
}

void x86_ret(struct stream *a, uint16_t popped)
{
    x86_byte(a, popped ? 0xc2 : 0xc3);
    if (popped)
        x86_bytes(a, &popped, sizeof popped);
}

uint64_t x86_skip(struct stream *a, uint8_t op)
{
    x86_byte(a, op);
    x86_byte(a, 0);
    return a->cache_pc;
}

void x86_land(struct stream *a, uint64_t skip)
{
    *(uint8_t *)writable(a, skip - 1) = a->cache_pc - skip;
}

void x86_skip_back(struct stream *a, uint8_t op, uint64_t cache_pc)
{
    x86_byte(a, op);
    x86_byte(a, cache_pc - (a->cache_pc + 1));
}
