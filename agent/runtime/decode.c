#include "agent/runtime/decode.h"

#include <linux/rseq.h>

#include "agent/runtime/map.h"

enum { CACHED_INSNS = 1024, LOOK_AHEAD = 16, FLAG_ADJUST = 0x10 };

static ZydisDecoder decoder;
/* Looking ahead decodes what is translated next, and overlapping blocks share instructions. */
static struct insn *cached;

static const uint8_t client_request[19] = {
    0x48, 0xc1, 0xc7, 0x03, 0x48, 0xc1, 0xc7, 0x0d, 0x48, 0xc1,
    0xc7, 0x3d, 0x48, 0xc1, 0xc7, 0x33, 0x48, 0x87, 0xdb,
};

void decode_open(void)
{
    cached = heap_alloc(CACHED_INSNS * sizeof *cached);
    decoder = (ZydisDecoder){ 0 };
}

void decode_begin(struct thread *t)
{
    gate_save_xmm(t->xsave);
    if (!decoder.stack_width)
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
}

void decode_end(struct thread *t)
{
    gate_restore_xmm(t->xsave);
}

void decode_forget(void)
{
    for (int i = 0; i < CACHED_INSNS; i++)
        cached[i].app_pc = 0;
}

void decode_fully(const uint8_t *bytes, ZydisDecodedInstruction *decoded,
                  ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT])
{
    ZydisDecoderContext context;
    ZydisDecoderDecodeInstruction(&decoder, &context, bytes, ZYDIS_MAX_INSTRUCTION_LENGTH, decoded);
    ZydisDecoderDecodeOperands(&decoder, &context, decoded, operands, decoded->operand_count);
}

/* The fields that name registers, with their extension bits. */
struct fields {
    uint8_t reg, rm, base, index, vvvv;
};

static struct fields fields_of(const ZydisDecodedInstruction *d, const ZydisDecoderContext *context)
{
    const __typeof__(context->vector_unified) *x = &context->vector_unified;
    struct fields f = { REG_NONE, REG_NONE, REG_NONE, REG_NONE, REG_NONE };
    if (d->attributes & ZYDIS_ATTRIB_HAS_MODRM) {
        f.reg = x->R << 3 | d->raw.modrm.reg;
        f.rm = x->B << 3 | d->raw.modrm.rm;
    } else {
        f.rm = x->B << 3 | (d->opcode & 7);
    }
    if (d->attributes & ZYDIS_ATTRIB_HAS_SIB) {
        f.base = x->B << 3 | d->raw.sib.base;
        f.index = x->X << 3 | d->raw.sib.index;
    }
    if (d->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY)
        f.vvvv = x->vvvv;
    return f;
}

/* Decoding operands is slow, so xmm8 passes for r8. No instruction that is copied uses a borrowed
 * register without naming it. */
static uint16_t borrowed_in(struct fields f)
{
    const uint8_t named[] = { f.reg, f.rm, f.base, f.index, f.vvvv };
    unsigned registers = 0;
    for (size_t i = 0; i < sizeof named; i++)
        registers |= named[i] <= R15 ? 1u << named[i] : 0;
    return registers & BORROWED;
}

static void describe_rip_operand(const ZydisDecodedInstruction *d,
                                 const ZydisDecoderContext *context, struct fields f,
                                 struct insn *insn)
{
    insn->rip_relative = true;
    insn->target = insn->app_pc + d->length + d->raw.disp.value;
    insn->modrm_at = d->raw.modrm.offset;
    insn->takes_absolute = !context->vector_unified.X && d->length < ZYDIS_MAX_INSTRUCTION_LENGTH;
    if (d->mnemonic == ZYDIS_MNEMONIC_LEA && d->operand_width == 64)
        insn->lea_to = f.reg;
    /* No instruction with a memory operand uses these three implicitly, and it can name only two.
     */
    insn->scratch = RBP;
    while ((insn->scratch & 7) == (f.reg & 7) ||
           (f.vvvv != REG_NONE && (insn->scratch & 7) == (f.vvvv & 7)))
        insn->scratch++;
    insn->scratch |= f.rm & 8;
}

static void describe_branch_operand(const ZydisDecodedInstruction *d, struct fields f,
                                    struct insn *insn)
{
    struct mem *m = &insn->operand;
    *m = at(f.rm, (int32_t)d->raw.disp.value);
    m->address32 = d->address_width == 32;
    m->segment = d->attributes & ZYDIS_ATTRIB_HAS_SEGMENT_FS ? SEGMENT_FS : SEGMENT_NONE;
    insn->in_memory = d->raw.modrm.mod != 3;
    if (d->attributes & ZYDIS_ATTRIB_HAS_SIB) {
        m->base = d->raw.modrm.mod == 0 && d->raw.sib.base == 5 ? REG_NONE : f.base;
        m->index = f.index == RSP ? REG_NONE : f.index;
        m->scale = 1 << d->raw.sib.scale;
    }
}

/* Whether rsp gets a value that may lie in another frame or stack; rbp's is the frame's own. */
static bool loads_sp(const ZydisDecodedInstruction *d, struct fields f)
{
    if (d->mnemonic == ZYDIS_MNEMONIC_POP)
        return d->opcode == 0x5c && f.rm == RSP;
    if (d->mnemonic != ZYDIS_MNEMONIC_MOV && d->mnemonic != ZYDIS_MNEMONIC_XCHG)
        return false;
    bool between_registers = d->raw.modrm.mod == 3;
    if (d->opcode == 0x8b || d->opcode == 0x87)
        return f.reg == RSP && !(between_registers && f.rm == RBP);
    return d->opcode == 0x89 && between_registers && f.rm == RSP && f.reg != RBP;
}

/* A restartable sequence begins by storing the address of its descriptor, which points back at
 * code close by. */
static bool arms_rseq(const ZydisDecodedInstruction *d, const struct insn *insn)
{
    uint64_t address = insn->lea_to != REG_NONE ? insn->target : 0;
    if (d->mnemonic == ZYDIS_MNEMONIC_MOV && d->raw.imm[0].size == 32 &&
        insn->app_pc <= INT32_MAX && d->raw.imm[0].value.u > insn->app_pc)
        address = d->raw.imm[0].value.u;
    struct rseq_cs descriptor;
    return address && address % sizeof descriptor == 0 &&
           app_read(&descriptor, address, sizeof descriptor) && descriptor.version == 0 &&
           descriptor.start_ip - insn->app_pc < 256 &&
           descriptor.post_commit_offset - 1 < PAGE_BYTES && descriptor.abort_ip > PAGE_BYTES;
}

static enum leave_reason obstacle(const ZydisDecodedInstruction *d, const struct insn *insn)
{
    enum { SEGMENT_REGISTER_GS = 5 };
    bool addresses_nothing = d->mnemonic == ZYDIS_MNEMONIC_NOP || d->mnemonic == ZYDIS_MNEMONIC_LEA;
    if ((d->attributes & ZYDIS_ATTRIB_HAS_SEGMENT_GS && !addresses_nothing) ||
        d->mnemonic == ZYDIS_MNEMONIC_RDGSBASE || d->mnemonic == ZYDIS_MNEMONIC_WRGSBASE ||
        d->mnemonic == ZYDIS_MNEMONIC_LGS ||
        (d->mnemonic == ZYDIS_MNEMONIC_POP && d->opcode == 0xa9) ||
        (d->mnemonic == ZYDIS_MNEMONIC_MOV && d->opcode == 0x8e &&
         d->raw.modrm.reg == SEGMENT_REGISTER_GS))
        return LEAVE_GS;
    if (d->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR || d->mnemonic == ZYDIS_MNEMONIC_IRET ||
        d->mnemonic == ZYDIS_MNEMONIC_IRETD || d->mnemonic == ZYDIS_MNEMONIC_IRETQ ||
        d->mnemonic == ZYDIS_MNEMONIC_SYSENTER || d->mnemonic == ZYDIS_MNEMONIC_POPF ||
        (d->mnemonic == ZYDIS_MNEMONIC_INT && d->raw.imm[0].value.u != 3) ||
        (insn->rip_relative && d->address_width == 32))
        return LEAVE_INSTRUCTION;
    return arms_rseq(d, insn) ? LEAVE_RSEQ : LEAVE_NONE;
}

static enum insn_kind kind_of(const ZydisDecodedInstruction *d)
{
    bool relative = d->raw.imm[0].is_relative;
    switch (d->mnemonic) {
    case ZYDIS_MNEMONIC_CALL:
        return !relative ? INSN_CALL_INDIRECT : d->raw.imm[0].value.s ? INSN_CALL : INSN_PUSH_PC;
    case ZYDIS_MNEMONIC_JMP:
        return relative ? INSN_JUMP : INSN_JUMP_INDIRECT;
    case ZYDIS_MNEMONIC_RET:
        return INSN_RETURN;
    case ZYDIS_MNEMONIC_XBEGIN:
        return INSN_ABORT;
    case ZYDIS_MNEMONIC_SYSCALL:
        return INSN_SYSCALL;
    case ZYDIS_MNEMONIC_POPFQ:
        return INSN_POP_FLAGS;
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
        return INSN_TRAP;
    default:
        break;
    }
    if (relative)
        return d->opcode >= 0xe0 ? INSN_LOOP : INSN_BRANCH;
    if (d->meta.category != ZYDIS_CATEGORY_STRINGOP ||
        !(d->attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE)))
        return INSN_PLAIN;
    return (d->opcode & 0xf6) == 0xa6 ? INSN_REPEAT_COMPARE : INSN_REPEAT; /* cmps, scas */
}

static void describe_flags(const ZydisDecodedInstruction *d, struct insn *insn)
{
    const ZydisAccessedFlags *flags = d->cpu_flags;
    /* The kernel gives back the flags that it was entered with, and shows them to a handler. */
    if (!flags || insn->kind == INSN_SYSCALL || insn->kind == INSN_TRAP)
        return;
    insn->flags_read = flags->tested & ARITHMETIC_FLAGS;
    /* A count of zero leaves the flags as they were. So may "undefined", on some processors. */
    bool counted =
        d->meta.category == ZYDIS_CATEGORY_SHIFT || d->meta.category == ZYDIS_CATEGORY_ROTATE;
    if ((!counted || d->raw.imm[0].value.u % 32) && insn->kind != INSN_REPEAT_COMPARE)
        insn->flags_written =
            (flags->modified | flags->set_0 | flags->set_1 | (flags->undefined & FLAG_ADJUST)) &
            ARITHMETIC_FLAGS;
}

static void describe(const ZydisDecodedInstruction *d, const ZydisDecoderContext *context,
                     struct insn *insn)
{
    struct fields f = fields_of(d, context);
    insn->length = d->length;
    insn->kind = kind_of(d);
    insn->address32 = d->address_width == 32;
    insn->condition = d->opcode & 15;
    if (insn->kind == INSN_REPEAT_COMPARE)
        insn->condition = d->attributes & ZYDIS_ATTRIB_HAS_REPNE ? CC_NE : CC_E;
    if (insn->kind == INSN_RETURN)
        insn->popped = d->raw.imm[0].value.u;
    if (d->raw.imm[0].is_relative)
        insn->target = insn->app_pc + d->length + d->raw.imm[0].value.s;
    if (d->attributes & ZYDIS_ATTRIB_HAS_MODRM && d->attributes & ZYDIS_ATTRIB_IS_RELATIVE &&
        !d->raw.imm[0].is_relative)
        describe_rip_operand(d, context, f, insn);
    if (insn->kind == INSN_CALL_INDIRECT || insn->kind == INSN_JUMP_INDIRECT)
        describe_branch_operand(d, f, insn);
    insn->uses = insn->writes = borrowed_in(f);
    insn->loads_sp = loads_sp(d, f);
    describe_flags(d, insn);
    insn->reason = obstacle(d, insn);
    if (insn->reason != LEAVE_NONE)
        insn->kind = INSN_UNSUPPORTED;
}

/* From a copy, since another thread may be rewriting the original. */
static void decode_afresh(const struct region *region, uint64_t app_pc, struct insn *insn)
{
    *insn = (struct insn){ .app_pc = app_pc, .lea_to = REG_NONE, .length = 1 };
    uint64_t available = region->end - app_pc;
    if (available > sizeof client_request || regions_find(region->end))
        available = sizeof client_request;
    memcpy(insn->bytes, (const void *)app_pc, available);

    ZydisDecodedInstruction decoded;
    ZydisDecoderContext context;
    ZyanStatus status =
        ZydisDecoderDecodeInstruction(&decoder, &context, insn->bytes, available, &decoded);
    if (memcmp(insn->bytes, client_request, sizeof client_request) == 0) {
        insn->kind = INSN_CLIENT_REQUEST;
        insn->length = sizeof client_request;
    } else if (ZYAN_SUCCESS(status)) {
        describe(&decoded, &context, insn);
    } else {
        insn->kind = status == ZYDIS_STATUS_NO_MORE_DATA ? INSN_TRUNCATED : INSN_UNSUPPORTED;
        insn->reason = LEAVE_INSTRUCTION;
    }
}

static const struct insn *decode_stable(const struct region *region, uint64_t app_pc)
{
    struct insn *insn = &cached[hash_word(app_pc) % CACHED_INSNS];
    if (insn->app_pc != app_pc || insn->kind == INSN_TRUNCATED)
        decode_afresh(region, app_pc, insn);
    return insn;
}

void decode(const struct region *region, uint64_t app_pc, struct insn *insn)
{
    if (region->unstable || region->end - app_pc < sizeof insn->bytes)
        decode_afresh(region, app_pc, insn);
    else
        *insn = *decode_stable(region, app_pc);
}

static unsigned live_flags(const struct region *region, uint64_t app_pc, unsigned unknown,
                           int steps)
{
    unsigned live = 0;
    while (unknown && steps-- > 0 && region_holds(region, app_pc)) {
        const struct insn *insn = decode_stable(region, app_pc);
        live |= insn->flags_read & unknown;
        unknown &= ~(insn->flags_written | live);
        app_pc += insn->length;
        if (insn->kind == INSN_JUMP || insn->kind == INSN_CALL)
            app_pc = insn->target;
        else if (insn->kind != INSN_PLAIN && insn->kind != INSN_REPEAT)
            break;
    }
    return live | unknown;
}

unsigned decode_live_flags(const struct region *from, uint64_t app_pc)
{
    if (from->unstable || from->withdrawn || process.header->debugging)
        return ARITHMETIC_FLAGS;
    return live_flags(from, app_pc, ARITHMETIC_FLAGS, LOOK_AHEAD);
}
