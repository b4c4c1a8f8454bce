#include "agent/runtime/x86/shape.h"

#include "agent/runtime/sys/heap.h"
#include "agent/runtime/sys/map.h"
#include "agent/runtime/sys/string.h"

enum { MAX_KEY_BYTES = 7, HINTS = 1 << 13, FLAG_ADJUST = 0x10 };

static KEPT struct {
    struct map shapes;
    uint8_t *hints; /* the length of the key that last began with the same three bytes */
} known;

void shapes_open(void)
{
    known = (__typeof__(known)){ .hints = heap_alloc(HINTS) };
}

/* The runtime leaves the program's vector registers where they are. Zydis uses them, and all of
 * them if it was built for AVX or AVX-512. */
enum { VECTOR_STATE = 0xe6 };
static _Alignas(64) uint8_t vector_state[PAGE_BYTES];

static void save_vectors(void)
{
    __asm__ volatile("xsave64 %0" : "+m"(vector_state) : "a"(VECTOR_STATE), "d"(0) : "memory");
}

static void restore_vectors(void)
{
    __asm__ volatile("xrstor64 %0" : : "m"(vector_state), "a"(VECTOR_STATE), "d"(0) : "memory");
}

static const ZydisDecoder *decoder(void)
{
    static ZydisDecoder made;
    if (!made.stack_width)
        ZydisDecoderInit(&made, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return &made;
}

static void decode_fully(const uint8_t *bytes, ZydisDecodedInstruction *decoded,
                         ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT])
{
    ZydisDecoderContext context;
    ZydisDecoderDecodeInstruction(decoder(), &context, bytes, ZYDIS_MAX_INSTRUCTION_LENGTH,
                                  decoded);
    ZydisDecoderDecodeOperands(decoder(), &context, decoded, operands, decoded->operand_count);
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

static void describe_rip_operand(const ZydisDecodedInstruction *d,
                                 const ZydisDecoderContext *context, struct fields f,
                                 struct shape *shape)
{
    shape->rip_relative = true;
    shape->modrm_at = d->raw.modrm.offset;
    shape->takes_absolute = !context->vector_unified.X && d->length < ZYDIS_MAX_INSTRUCTION_LENGTH;
    if (d->mnemonic == ZYDIS_MNEMONIC_LEA && d->operand_width == 64)
        shape->lea_to = f.reg;
    /* No instruction with a memory operand uses these three implicitly, and it can name only two.
     */
    shape->scratch = RBP;
    while ((shape->scratch & 7) == (f.reg & 7) ||
           (f.vvvv != REG_NONE && (shape->scratch & 7) == (f.vvvv & 7)))
        shape->scratch++;
    shape->scratch |= f.rm & 8;
}

static void describe_branch_operand(const ZydisDecodedInstruction *d, struct fields f,
                                    struct shape *shape)
{
    struct mem *m = &shape->operand;
    *m = at(f.rm, 0);
    m->address32 = d->address_width == 32;
    m->segment = d->attributes & ZYDIS_ATTRIB_HAS_SEGMENT_FS ? SEGMENT_FS : SEGMENT_NONE;
    shape->in_memory = d->raw.modrm.mod != 3;
    if (d->attributes & ZYDIS_ATTRIB_HAS_SIB) {
        m->base = d->raw.modrm.mod == 0 && d->raw.sib.base == 5 ? REG_NONE : f.base;
        m->index = f.index == RSP ? REG_NONE : f.index;
        m->scale = 1 << d->raw.sib.scale;
    }
}

/* Whether rsp gets a value that may lie in another frame or stack; rbp's is the frame's own. */
static bool loads_sp(const ZydisDecodedInstruction *d, struct fields f)
{
    if (d->mnemonic == ZYDIS_MNEMONIC_IRETQ)
        return true;
    if (d->mnemonic == ZYDIS_MNEMONIC_POP)
        return d->opcode == 0x5c && f.rm == RSP;
    if (d->mnemonic != ZYDIS_MNEMONIC_MOV && d->mnemonic != ZYDIS_MNEMONIC_XCHG)
        return false;
    bool between_registers = d->raw.modrm.mod == 3;
    if (d->opcode == 0x8b || d->opcode == 0x87)
        return f.reg == RSP && !(between_registers && f.rm == RBP);
    return d->opcode == 0x89 && between_registers && f.rm == RSP && f.reg != RBP;
}

static enum leave_reason obstacle(const ZydisDecodedInstruction *d, const struct shape *shape)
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
    if ((d->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR && shape->kind != INSN_RESTORE) ||
        d->mnemonic == ZYDIS_MNEMONIC_IRET || d->mnemonic == ZYDIS_MNEMONIC_IRETD ||
        d->mnemonic == ZYDIS_MNEMONIC_SYSENTER || d->mnemonic == ZYDIS_MNEMONIC_POPF ||
        (shape->rip_relative && d->address_width == 32))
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
    case ZYDIS_MNEMONIC_IRETQ:
        return INSN_RESTORE;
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

static void describe_flags(const ZydisDecodedInstruction *d, struct shape *shape)
{
    const ZydisAccessedFlags *flags = d->cpu_flags;
    /* The kernel gives back the flags that it was entered with, and shows them to a handler. */
    if (!flags || shape->kind == INSN_SYSCALL || shape->kind == INSN_TRAP ||
        shape->kind == INSN_RESTORE)
        return;
    shape->flags_read = flags->tested & ARITHMETIC_FLAGS;
    /* "Undefined" flags stay as they were on some processors. */
    if (shape->kind != INSN_REPEAT_COMPARE)
        shape->flags_written =
            (flags->modified | flags->set_0 | flags->set_1 | (flags->undefined & FLAG_ADJUST)) &
            ARITHMETIC_FLAGS;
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

static unsigned register_bit(ZydisRegister reg)
{
    unsigned r =
        ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg) - ZYDIS_REGISTER_RAX;
    return r <= R15 ? 1u << r : 0;
}

static bool only_sets(ZydisMnemonic mnemonic)
{
    return mnemonic == ZYDIS_MNEMONIC_MOV || mnemonic == ZYDIS_MNEMONIC_LEA ||
           mnemonic == ZYDIS_MNEMONIC_MOVZX || mnemonic == ZYDIS_MNEMONIC_MOVSX ||
           mnemonic == ZYDIS_MNEMONIC_MOVSXD || mnemonic == ZYDIS_MNEMONIC_POP;
}

static void describe_operands(const ZydisDecodedInstruction *d, const ZydisDecodedOperand *operands,
                              struct shape *shape)
{
    unsigned others = 0;
    for (const ZydisDecodedOperand *o = operands; o < operands + d->operand_count; o++) {
        bool writes = o->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
        unsigned named = 0;
        if (o->type == ZYDIS_OPERAND_TYPE_REGISTER) {
            named = register_bit(o->reg.value);
            shape->writes |= writes ? named : 0;
        } else if (o->type == ZYDIS_OPERAND_TYPE_MEMORY) {
            named = register_bit(o->mem.base) | register_bit(o->mem.index);
            shape->fences |= writes && o->mem.base != ZYDIS_REGISTER_RSP;
            shape->from_fs |= o->mem.segment == ZYDIS_REGISTER_FS;
        }
        shape->uses |= named;
        others |= o == operands ? 0 : named;
    }
    if (only_sets(d->mnemonic) && operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
        operands[0].size >= 32)
        shape->sets = register_bit(operands[0].reg.value) & ~others;
    /* Zydis does not list the pointers of every string instruction. */
    if (d->meta.category == ZYDIS_CATEGORY_STRINGOP)
        shape->writes |= 1 << RSI | 1 << RDI | 1 << RCX;
    shape->stores_word =
        shape->fences && d->mnemonic == ZYDIS_MNEMONIC_MOV && d->operand_width == 64;
    shape->fences |= d->mnemonic == ZYDIS_MNEMONIC_CPUID ||
                     d->mnemonic == ZYDIS_MNEMONIC_SERIALIZE ||
                     d->mnemonic == ZYDIS_MNEMONIC_MFENCE || d->mnemonic == ZYDIS_MNEMONIC_LFENCE ||
                     d->attributes & ZYDIS_ATTRIB_HAS_LOCK;
}

static void describe_stack(const ZydisDecodedInstruction *d, const ZydisDecodedOperand *operands,
                           struct shape *shape)
{
    bool whole = d->operand_width == 64;
    bool to_sp = d->operand_count && operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                 register_bit(operands[0].reg.value) == 1 << RSP;
    if (d->mnemonic == ZYDIS_MNEMONIC_CALL || (d->mnemonic == ZYDIS_MNEMONIC_PUSH && whole))
        shape->sp_step = -8;
    else if (d->mnemonic == ZYDIS_MNEMONIC_RET ||
             (d->mnemonic == ZYDIS_MNEMONIC_POP && whole && !to_sp))
        shape->sp_step = 8;
    else if (to_sp && whole && d->raw.imm[0].size && d->mnemonic == ZYDIS_MNEMONIC_ADD)
        shape->meaning = MEANS_SP_UP;
    else if (to_sp && whole && d->raw.imm[0].size && d->mnemonic == ZYDIS_MNEMONIC_SUB)
        shape->meaning = MEANS_SP_DOWN;
    if (to_sp && d->mnemonic == ZYDIS_MNEMONIC_LEA)
        shape->loads_sp = !(shape->uses & 1 << RBP) && shape->sets;
}

static enum meaning meaning_of(const ZydisDecodedInstruction *d)
{
    if (d->raw.imm[0].is_relative)
        return MEANS_DISTANCE;
    if (d->meta.category == ZYDIS_CATEGORY_SHIFT || d->meta.category == ZYDIS_CATEGORY_ROTATE)
        return MEANS_SHIFT;
    return d->mnemonic == ZYDIS_MNEMONIC_INT ? MEANS_VECTOR : MEANS_NOTHING;
}

static void describe_pins(const ZydisDecodedInstruction *d, struct shape *shape)
{
    struct insn_pins pins = pins_of_insn(&process.config.pins, d);
    shape->kind = pins.emulated ? INSN_EMULATED : shape->kind;
    shape->narrowed = pins.narrowed;
    shape->tells = pins.tells;
}

static void describe(const ZydisDecodedInstruction *d, const ZydisDecoderContext *context,
                     struct shape *shape)
{
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    struct fields f = fields_of(d, context);
    ZydisDecoderDecodeOperands(decoder(), context, d, operands, d->operand_count);
    *shape = (struct shape){
        .displacement = { d->raw.disp.offset, d->raw.disp.size / 8 },
        .immediate = { d->raw.imm[0].offset, d->raw.imm[0].size / 8 },
        .length = d->length,
        .kind = kind_of(d),
        .meaning = meaning_of(d),
        .condition = d->opcode & 15,
        .lea_to = REG_NONE,
        .address32 = d->address_width == 32,
        .is_64_bit = d->operand_width == 64,
        .loads_sp = loads_sp(d, f),
        .faultless = is_faultless(d),
        .restores_flags = d->mnemonic == ZYDIS_MNEMONIC_POPFQ ||
                          d->mnemonic == ZYDIS_MNEMONIC_SAHF || d->mnemonic == ZYDIS_MNEMONIC_IRETQ,
    };
    if (shape->kind == INSN_REPEAT_COMPARE)
        shape->condition = d->attributes & ZYDIS_ATTRIB_HAS_REPNE ? CC_NE : CC_E;
    if (d->attributes & ZYDIS_ATTRIB_HAS_MODRM && d->attributes & ZYDIS_ATTRIB_IS_RELATIVE &&
        !d->raw.imm[0].is_relative)
        describe_rip_operand(d, context, f, shape);
    if (shape->kind == INSN_CALL_INDIRECT || shape->kind == INSN_JUMP_INDIRECT)
        describe_branch_operand(d, f, shape);
    if (shape->kind != INSN_SYSCALL)
        describe_operands(d, operands, shape);
    describe_stack(d, operands, shape);
    describe_flags(d, shape);
    shape->only_compares = shape->flags_written && !shape->writes && !shape->fences;
    shape->reason = obstacle(d, shape);
    if (shape->reason != LEAVE_NONE)
        shape->kind = INSN_UNSUPPORTED;
    else
        describe_pins(d, shape);
}

/* A displacement may be scaled, and applies to some of the accesses only. */
static void describe_model(const uint8_t *bytes, struct shape *shape)
{
    static ZydisDecodedInstruction decoded;
    static ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    uint8_t copy[ZYDIS_MAX_INSTRUCTION_LENGTH];
    struct model_insn with_one;
    memcpy(copy, bytes, sizeof copy);
    memset(copy + shape->displacement.at, 0, shape->displacement.size);
    decode_fully(copy, &decoded, operands);
    model_describe(&decoded, operands, 0, &shape->model->insn);
    if (!shape->displacement.size)
        return;
    copy[shape->displacement.at] = 1;
    decode_fully(copy, &decoded, operands);
    model_describe(&decoded, operands, 0, &with_one);
    for (unsigned i = 0; i < with_one.access_count; i++)
        shape->model->scales[i] =
            with_one.accesses[i].displacement - shape->model->insn.accesses[i].displacement;
}

static uint64_t key_of(const uint8_t *bytes, unsigned count)
{
    uint64_t word;
    __builtin_memcpy(&word, bytes, sizeof word);
    return word << (64 - 8 * count) | count;
}

/* These were dropped from 64-bit mode, and raise SIGILL. Anything else that Zydis does not know may
 * be newer than it. */
static bool is_retired_opcode(uint8_t byte)
{
    static const uint8_t retired[] = { 0x06, 0x07, 0x0e, 0x16, 0x17, 0x1e, 0x1f, 0x27, 0x2f,
                                       0x37, 0x3f, 0x60, 0x61, 0x82, 0x9a, 0xce, 0xd4, 0xea };
    for (size_t i = 0; i < sizeof retired; i++)
        if (byte == retired[i])
            return true;
    return false;
}

static const struct shape *make_shape(const uint8_t *bytes, size_t available, uint8_t *hint)
{
    static const struct shape truncated = { .kind = INSN_TRUNCATED, .length = 1 };
    static const struct shape unknown = { .kind = INSN_UNSUPPORTED,
                                          .length = 1,
                                          .reason = LEAVE_INSTRUCTION };
    ZydisDecodedInstruction d;
    ZydisDecoderContext context;
    ZyanStatus status = ZydisDecoderDecodeInstruction(decoder(), &context, bytes, available, &d);
    if (!ZYAN_SUCCESS(status) && (!available || !is_retired_opcode(*bytes)))
        return status == ZYDIS_STATUS_NO_MORE_DATA ? &truncated : &unknown;

    struct shape *shape = heap_alloc(sizeof *shape + (process_models() ? sizeof *shape->model : 0));
    if (!ZYAN_SUCCESS(status)) {
        *shape = (struct shape){ .kind = INSN_TRAP, .length = 1, .lea_to = REG_NONE };
        return shape;
    }
    unsigned count = d.raw.disp.size     ? d.raw.disp.offset
                     : d.raw.imm[0].size ? d.raw.imm[0].offset
                                         : d.length;
    describe(&d, &context, shape);
    if (process_models())
        describe_model(bytes, shape);
    /* The operation of a 3DNow! instruction comes after its displacement. */
    if (count <= MAX_KEY_BYTES && d.encoding != ZYDIS_INSTRUCTION_ENCODING_3DNOW) {
        *map_at(&known.shapes, key_of(bytes, count)) = shape;
        *hint = count;
    }
    return shape;
}

/* No shape's bytes are the beginning of another's. */
const struct shape *shape_of(const uint8_t *bytes, size_t available)
{
    uint8_t *hint = &known.hints[hash_word(key_of(bytes, 3)) % HINTS];
    const struct shape *shape = *hint ? map_get(&known.shapes, key_of(bytes, *hint)) : NULL;
    for (unsigned count = 1; !shape && count <= MAX_KEY_BYTES; count++)
        if ((shape = map_get(&known.shapes, key_of(bytes, count))))
            *hint = count;
    if (!shape) {
        save_vectors();
        shape = make_shape(bytes, available, hint);
        restore_vectors();
    }
    return shape;
}

unsigned shape_touches(const uint8_t *bytes, uint64_t app_pc, const struct model_cpu *cpu,
                       struct model_touch touches[MODEL_MAX_DYNAMIC_ACCESSES])
{
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    save_vectors();
    decode_fully(bytes, &decoded, operands);
    unsigned count = model_dynamic_accesses(&decoded, operands, app_pc, cpu, touches);
    restore_vectors();
    return count;
}
