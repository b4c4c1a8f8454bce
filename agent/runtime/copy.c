/* Copying the instructions that a block goes on from. */
#include "agent/runtime/alignment.h"
#include "agent/runtime/draft.h"

/* The flags that the block may read before it writes them. */
static unsigned flags_needed(void)
{
    unsigned live = 0, unknown = ARITHMETIC_FLAGS;
    for (unsigned i = 0; i < draft.count && draft.insns[i].kind == INSN_PLAIN; i++) {
        live |= draft.insns[i].flags_read & unknown;
        unknown &= ~draft.insns[i].flags_written;
    }
    return process.header->debugging ? ARITHMETIC_FLAGS : live | unknown;
}

static void restore_flags(struct x86 *a, unsigned live_flags)
{
    if (live_flags)
        emit_unspill(a, RAX);
    emit_unpark_flags(a, live_flags);
}

/* Compares the original with what was translated. The flags wait in rax's spill slot. */
void copy_check(struct block *block)
{
    struct x86 *a = &code.hot, *cold = &code.cold;
    uint8_t bytes[sizeof draft.insns[0].bytes * (MAX_INSNS + SLACK)];
    uint32_t size = 0;
    for (const struct insn *insn = draft.insns; insn < draft.insns + draft.count; insn++) {
        size = insn->app_pc - block->app_pc + insn->length;
        memcpy(bytes + size - insn->length, insn->bytes, insn->length);
    }
    block->checked->size = size;

    uint64_t changed = cold->cache_pc;
    restore_flags(cold, ARITHMETIC_FLAGS);
    emit_exit(&(struct exit){ .kind = EXIT_CHANGED, .block = block, .target = block->app_pc },
              NULL);

    emit_park_flags();
    emit_spill(a, RAX);
    x86_move_value(a, R9, block->app_pc);
    enum width width = size < DWORD ? BYTE : size < QWORD ? DWORD : QWORD;
    for (uint32_t next = 0; next < size; next += width) {
        uint32_t offset = next + width > size ? size - width : next;
        uint64_t value = 0;
        memcpy(&value, bytes + offset, width);
        x86_move_value(a, RAX, value);
        if (next == 0 || (block->app_pc + offset + width - 1) % PAGE_BYTES < width)
            translate_mark(RAX);
        x86_alu_load(a, ALU_CMP, width, RAX, at(R9, (int32_t)offset));
        x86_jump(a, CC_NE, changed);
    }
    restore_flags(a, flags_needed());
}

/* Copies an instruction with another ModRM byte, an optional SIB byte, and a displacement. */
static void copy_readdressed(const struct insn *insn, uint8_t mode, int sib, int32_t displacement)
{
    struct x86 *a = &code.hot;
    unsigned rest = insn->modrm_at + 1 + sizeof displacement;
    x86_bytes(a, insn->bytes, insn->modrm_at);
    x86_byte(a, (insn->bytes[insn->modrm_at] & 0x38) | mode);
    if (sib >= 0)
        x86_byte(a, sib);
    x86_bytes(a, &displacement, sizeof displacement);
    x86_bytes(a, insn->bytes + rest, insn->length - rest);
}

void copy_verbatim(const struct insn *insn)
{
    enum { FROM_RIP = 0x05, WITH_SIB = 0x04, ABSOLUTE = 0x25, FROM_REGISTER = 0x80 };
    struct x86 *a = &code.hot;
    int64_t distance = (int64_t)(insn->target - (a->cache_pc + insn->length));
    bool absolute = insn->takes_absolute && fits_int32((int64_t)insn->target);
    if (insn->lea_to != REG_NONE && !fits_int32(distance)) {
        x86_move_value(a, insn->lea_to, insn->target);
    } else if (insn->rip_relative && !fits_int32(distance) && !absolute) {
        emit_park(insn->scratch);
        x86_move_value(a, insn->scratch, insn->target);
        translate_mark(insn->scratch);
        copy_readdressed(insn, FROM_REGISTER | (insn->scratch & 7), -1, 0);
        emit_unpark(insn->scratch);
    } else {
        if (!insn->faultless)
            translate_mark(REG_NONE);
        if (!insn->rip_relative)
            x86_bytes(a, insn->bytes, insn->length);
        else if (fits_int32(distance))
            copy_readdressed(insn, FROM_RIP, -1, (int32_t)distance);
        else
            copy_readdressed(insn, WITH_SIB, ABSOLUTE, (int32_t)insn->target);
    }
}

/* The instruction counts once with its block, and once more for each pass. */
static void emit_repeat(unsigned index)
{
    struct x86 *a = &code.hot;
    if (draft.block->variant == VARIANT_COUNT) {
        struct mem passes = gs(edge_counter(record_edge(draft.block->first_insn + index, 1, 0, 0)));
        emit_borrow(1 << R8 | 1 << R11);
        x86_lea(a, R11, indexed(R11, RCX, 1, 0));
        x86_load(a, R8, passes);
        x86_lea(a, R8, indexed(R8, RCX, 1, 0));
        x86_store(a, passes, R8);
    }
    draft.now.repeats = true;
    copy_verbatim(&draft.insns[index]);
    draft.now.repeats = false;
}

static void emit_string_step(const struct insn *insn)
{
    struct x86 *a = &code.hot;
    translate_mark(REG_NONE);
    for (unsigned i = 0; i < insn->length; i++)
        if (insn->bytes[i] != 0xf2 && insn->bytes[i] != 0xf3)
            x86_byte(a, insn->bytes[i]);
    (insn->address32 ? x86_lea32 : x86_lea)(a, RCX, at(RCX, -1));
}

/* These branches exist only in a short form. */
static void emit_short_branch(const struct insn *insn, uint8_t opcode, const struct exit *exit)
{
    struct x86 *a = &code.hot;
    if (insn->address32)
        x86_byte(a, 0x67);
    uint64_t taken = x86_skip(a, opcode), not_taken = x86_skip(a, SHORT_JMP);
    x86_land(a, taken);
    emit_linkable(exit, CC_ALWAYS);
    x86_land(a, not_taken);
}

static void emit_pop_flags(unsigned index)
{
    struct x86 *a = &code.hot;
    translate_mark(REG_NONE);
    x86_test32(a, at(RSP, 0), FLAG_TRAP | FLAG_ALIGNMENT);
    struct exit exit = draft_exit(index, EXIT_UNSUPPORTED, ROUTE_FALL, draft.insns[index].app_pc);
    exit.at = draft.now;
    exit.detail = LEAVE_TRAP_FLAG;
    x86_jump(a, CC_NE, emit_exit(&exit, NULL));
    copy_verbatim(&draft.insns[index]);
}

void copy_insn(unsigned index)
{
    const struct insn *insn = &draft.insns[index];
    struct exit taken = draft_exit(index, EXIT_EDGE, ROUTE_BRANCH, insn->target);
    switch (insn->kind) {
    case INSN_SKIPPED:
        break;
    case INSN_REPEAT:
        emit_repeat(index);
        break;
    case INSN_STRING_TEST:
        taken.route = ROUTE_REPEAT;
        emit_short_branch(insn, SHORT_JRCXZ, &taken);
        break;
    case INSN_STRING_STEP:
        emit_string_step(insn);
        break;
    case INSN_PUSH_PC:
        emit_push_address(insn->target);
        break;
    case INSN_POP_FLAGS:
        emit_pop_flags(index);
        break;
    case INSN_BRANCH:
        emit_linkable(&taken, insn->condition);
        break;
    case INSN_LOOP:
        emit_short_branch(insn, 0xe0 | insn->condition, &taken);
        break;
    default:
        copy_verbatim(insn);
    }
}
