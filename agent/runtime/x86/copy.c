#include "agent/runtime/x86/copy.h"

#include "agent/runtime/sys/string.h"
#include "agent/runtime/x86/guard.h"

static void compare_bytes(uint64_t app_pc, const uint8_t *bytes, unsigned size, uint64_t *base,
                          uint64_t changed)
{
    struct stream *a = emitter.out;
    enum width width = size < WORD ? BYTE : size < DWORD ? WORD : size < QWORD ? DWORD : QWORD;
    if (!*base || !fits_int32((int64_t)(app_pc - *base)))
        x86_move_value(a, R9, *base = app_pc + INT8_MAX);
    for (unsigned next = 0; next < size; next += width) {
        unsigned offset = next + width > size ? size - width : next;
        struct mem original = at(R9, (int32_t)(app_pc + offset - *base));
        uint64_t value = 0;
        memcpy(&value, bytes + offset, width);
        if (width == QWORD)
            x86_move_value(a, R8, value);
        if (next == 0 || (app_pc + offset + width - 1) % PAGE_BYTES < width)
            emit_point(REG_NONE);
        if (width == QWORD)
            x86_alu_load(a, ALU_CMP, QWORD, R8, original);
        else
            x86_alu_memory(a, ALU_CMP, width, original,
                           width == WORD ? (int16_t)value : (int32_t)value);
        x86_jump(a, CC_NE, changed);
    }
}

/* Blocks that follow each other are compared as one. */
void copy_check(const struct graph_block *head)
{
    static uint8_t bytes[2 * (MAX_BLOCK_INSNS + SLACK_INSNS) * sizeof draft.insns->bytes];
    uint64_t start = head->app_pc, base = 0;
    unsigned size = 0;
    emit_borrow(1 << R8 | 1 << R9);
    emit_park_flags(emitter.out, R8);
    emitter.now.flags_parked = emitter.now.checking = true;
    uint64_t changed = emit_point_exit(EXIT_CHANGED, emit_point(REG_NONE));
    for (unsigned number = head - graph.blocks; number != NO_BLOCK;
         number = draft.blocks[number].next_checked) {
        const struct graph_block *block = &graph.blocks[number];
        if (block->is_step)
            continue;
        if (block->app_pc != start + size) {
            compare_bytes(start, bytes, size, &base, changed);
            start = block->app_pc, size = 0;
        }
        size += draft_bytes(block, bytes + size);
    }
    compare_bytes(start, bytes, size, &base, changed);
    emitter.now.flags_parked = emitter.now.checking = false;
}

/* Copies an instruction with another ModRM byte, an optional SIB byte, and a displacement. */
static void copy_readdressed(const struct insn *insn, uint8_t mode, int sib, int32_t displacement)
{
    struct stream *a = emitter.out;
    unsigned rest = insn->shape->modrm_at + 1 + sizeof displacement;
    x86_bytes(a, insn->bytes, insn->shape->modrm_at);
    x86_byte(a, (insn->bytes[insn->shape->modrm_at] & 0x38) | mode);
    if (sib >= 0)
        x86_byte(a, sib);
    x86_bytes(a, &displacement, sizeof displacement);
    x86_bytes(a, insn->bytes + rest, insn->length - rest);
}

static void copy_verbatim(const struct insn *insn)
{
    enum { FROM_RIP = 0x05, WITH_SIB = 0x04, ABSOLUTE = 0x25, FROM_REGISTER = 0x80, MARGIN = 1024 };
    struct stream *a = emitter.out;
    const struct shape *shape = insn->shape;
    int64_t distance = (int64_t)(insn->target - a->cache_pc);
    bool reached =
        !shape->rip_relative || (fits_int32(distance - MARGIN) && fits_int32(distance + MARGIN));
    bool absolute = shape->takes_absolute && fits_int32((int64_t)insn->target);
    enum reg parked = reached || absolute ? REG_NONE : shape->scratch;
    if (shape->lea_to != REG_NONE && !reached) {
        x86_move_value(a, shape->lea_to, insn->target);
        return;
    }
    if (parked != REG_NONE) {
        emit_park(parked);
        x86_move_value(a, parked, insn->target);
    } else if (shape->narrowed) {
        emit_park(parked = RAX);
        x86_move_byte(a, RAX, RAX);
    }
    struct guard guard = guard_begin(insn, parked);
    if (!shape->faultless)
        emit_point(parked);
    if (!shape->rip_relative)
        x86_insn(a, insn->bytes, insn->length);
    else if (reached)
        copy_readdressed(insn, FROM_RIP, -1,
                         (int32_t)(insn->target - (a->cache_pc + insn->length)));
    else if (absolute)
        copy_readdressed(insn, WITH_SIB, ABSOLUTE, (int32_t)insn->target);
    else
        copy_readdressed(insn, FROM_REGISTER | (parked & 7), -1, 0);
    guard_end(guard);
    if (parked != REG_NONE)
        emit_unpark(parked);
}

void copy_push(uint64_t value)
{
    if (fits_int32((int64_t)value)) {
        emit_point(REG_NONE);
        x86_push_value(emitter.out, (int32_t)value);
        return;
    }
    emit_borrow(1 << R8);
    x86_move_value(emitter.out, R8, value);
    emit_point(REG_NONE);
    x86_push(emitter.out, R8);
}

/* The instruction counts once with its block, and once more for each pass. */
static void copy_repeat(const struct insn *insn)
{
    struct stream *a = emitter.out;
    if (graph.function->variant == VARIANT_COUNT) {
        struct mem passes = gs(meter_at(emitter.now.block, emitter.now.completed, METER_RUNS));
        emit_borrow(1 << R8 | 1 << CLOCK);
        x86_lea(a, CLOCK, indexed(CLOCK, RCX, 1, 0));
        x86_load(a, R8, passes);
        x86_lea(a, R8, indexed(R8, RCX, 1, 0));
        x86_store(a, passes, R8);
    }
    emitter.now.repeats = true;
    copy_verbatim(insn);
    emitter.now.repeats = false;
}

static void copy_string_step(const struct insn *insn)
{
    struct stream *a = emitter.out;
    emit_point(REG_NONE);
    for (unsigned i = 0; i < insn->length; i++)
        if (insn->bytes[i] != 0xf2 && insn->bytes[i] != 0xf3)
            x86_byte(a, insn->bytes[i]);
    (insn->shape->address32 ? x86_lea32 : x86_lea)(a, RCX, at(RCX, -1));
}

/* A single step has had the flags in question hidden: see os/alignment.h. */
static void copy_pop_flags(const struct insn *insn)
{
    uint64_t stub = emit_point_exit(EXIT_TRAP_FLAG, emit_point(REG_NONE));
    x86_test32(emitter.out, at(RSP, 0), FLAG_TRAP | FLAG_ALIGNMENT);
    x86_jump(emitter.out, CC_NE, stub);
    copy_verbatim(insn);
}

void copy_insn(const struct insn *insn)
{
    switch (insn->kind) {
    case INSN_SKIPPED:
        break;
    case INSN_REPEAT:
        copy_repeat(insn);
        break;
    case INSN_STRING_STEP:
        copy_string_step(insn);
        break;
    case INSN_PUSH_PC:
        copy_push(insn->target);
        break;
    case INSN_POP_FLAGS:
        copy_pop_flags(insn);
        break;
    default:
        copy_verbatim(insn);
    }
}
