#include "agent/runtime/shape.h"

#include "agent/runtime/map.h"

enum { MAX_SHAPES = 1 << 14, MAX_KEY_BYTES = 7, FLAG_ADJUST = 0x10 };

static ZydisDecoder decoder;
static struct map shapes;

void shapes_open(void)
{
    shapes = (struct map){ 0 };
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
    *m = at(f.rm, 0);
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
        (insn->rip_relative && d->address_width == 32))
        return LEAVE_INSTRUCTION;
    return LEAVE_NONE;
}

static enum insn_kind kind_of(const ZydisDecodedInstruction *d)
{
    bool relative = d->raw.imm[0].is_relative;
    switch (d->mnemonic) {
    case ZYDIS_MNEMONIC_CALL:
        return relative ? INSN_CALL : INSN_CALL_INDIRECT;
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
    /* "Undefined" flags stay as they were on some processors. */
    if (insn->kind != INSN_REPEAT_COMPARE)
        insn->flags_written =
            (flags->modified | flags->set_0 | flags->set_1 | (flags->undefined & FLAG_ADJUST)) &
            ARITHMETIC_FLAGS;
}

static enum meaning meaning_of(const ZydisDecodedInstruction *d)
{
    if (d->raw.imm[0].is_relative)
        return MEANS_DISTANCE;
    if (d->meta.category == ZYDIS_CATEGORY_SHIFT || d->meta.category == ZYDIS_CATEGORY_ROTATE)
        return MEANS_SHIFT;
    if (d->mnemonic == ZYDIS_MNEMONIC_MOV && d->raw.imm[0].size == 32)
        return MEANS_MOVED;
    return d->mnemonic == ZYDIS_MNEMONIC_RET   ? MEANS_POPPED
           : d->mnemonic == ZYDIS_MNEMONIC_INT ? MEANS_VECTOR
                                               : MEANS_NOTHING;
}

/* Only the commonest of those that cannot. */
static bool is_faultless(const ZydisDecodedInstruction *d)
{
    bool in_registers =
        d->attributes & ZYDIS_ATTRIB_HAS_MODRM ? d->raw.modrm.mod == 3 : !d->raw.disp.size;
    switch (d->mnemonic) {
    case ZYDIS_MNEMONIC_LEA:
    case ZYDIS_MNEMONIC_NOP:
        return true;
    case ZYDIS_MNEMONIC_MOV: /* but not to a segment register, or with a system register */
        return in_registers && d->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && d->opcode != 0x8e;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_MOVZX:
    case ZYDIS_MNEMONIC_OR:
    case ZYDIS_MNEMONIC_SAR:
    case ZYDIS_MNEMONIC_SHL:
    case ZYDIS_MNEMONIC_SHR:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_TEST:
    case ZYDIS_MNEMONIC_XOR:
        return in_registers;
    default:
        return false;
    }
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
    if (d->attributes & ZYDIS_ATTRIB_HAS_MODRM && d->attributes & ZYDIS_ATTRIB_IS_RELATIVE &&
        !d->raw.imm[0].is_relative)
        describe_rip_operand(d, context, f, insn);
    if (insn->kind == INSN_CALL_INDIRECT || insn->kind == INSN_JUMP_INDIRECT)
        describe_branch_operand(d, f, insn);
    insn->uses = insn->writes = borrowed_in(f);
    insn->loads_sp = loads_sp(d, f);
    insn->faultless = is_faultless(d);
    describe_flags(d, insn);
    insn->reason = obstacle(d, insn);
    if (insn->reason != LEAVE_NONE)
        insn->kind = INSN_UNSUPPORTED;
}

/* Returns how many bytes decide it, or 0 if it is no instruction. */
static unsigned make_shape(const uint8_t *bytes, size_t available, struct shape *shape)
{
    ZydisDecodedInstruction d;
    ZydisDecoderContext context;
    *shape = (struct shape){ .insn = { .lea_to = REG_NONE, .length = 1 } };
    ZyanStatus status = ZydisDecoderDecodeInstruction(&decoder, &context, bytes, available, &d);
    if (!ZYAN_SUCCESS(status)) {
        shape->insn.kind = status == ZYDIS_STATUS_NO_MORE_DATA ? INSN_TRUNCATED : INSN_UNSUPPORTED;
        shape->insn.reason = LEAVE_INSTRUCTION;
        return 0;
    }
    describe(&d, &context, &shape->insn);
    shape->displacement = (struct field){ d.raw.disp.offset, d.raw.disp.size / 8 };
    shape->immediate = (struct field){ d.raw.imm[0].offset, d.raw.imm[0].size / 8 };
    shape->meaning = meaning_of(&d);
    return d.raw.disp.size ? d.raw.disp.offset : d.raw.imm[0].size ? d.raw.imm[0].offset : d.length;
}

static uint64_t key_of(const uint8_t *bytes, unsigned count)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word << (64 - 8 * count) | count;
}

/* No shape's bytes are the beginning of another's. */
const struct shape *shape_of(const uint8_t *bytes, size_t available)
{
    for (unsigned count = 1; count <= MAX_KEY_BYTES; count++) {
        const struct shape *known = map_get(&shapes, key_of(bytes, count));
        if (known)
            return known;
    }
    static struct shape made;
    unsigned count = make_shape(bytes, available, &made);
    if (count > 0 && count <= MAX_KEY_BYTES && shapes.count < MAX_SHAPES)
        *map_at(&shapes, key_of(bytes, count)) =
            memcpy(heap_alloc(sizeof made), &made, sizeof made);
    return &made;
}
