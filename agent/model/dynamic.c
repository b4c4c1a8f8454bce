/* dynamic.c - accesses whose number or place takes more than an addressing mode to work out. */
#include <cpuid.h>

#include "agent/model/insn.h"
#include "agent/model/operand.h"

enum shape {
    SHAPE_PLAIN,
    SHAPE_INDEXED_LANES, /* gather and scatter */
    SHAPE_MASKED_LANES,
    SHAPE_BIT_STRING,
    SHAPE_TABLE_LOOKUP,
    SHAPE_LEGACY_STATE,
    SHAPE_EXTENDED_STATE,
};

/* The standard xsave area (Intel SDM volume 1, section 13.4). */
enum { AREA_MXCSR = 24, AREA_XMM = 160, AREA_HEADER = 512, AREA_YMM = 576 };
enum component {
    COMPONENT_XMM = 1,
    COMPONENT_YMM_HIGH = 2,
    COMPONENT_OPMASK = 5,
    COMPONENT_ZMM_HIGH = 6,
    COMPONENT_UPPER_ZMM = 7,
};
enum { LOWER_VECTORS = 16, XMM_BYTES = 16, YMM_BYTES = 32, ZMM_BYTES = 64 };

/* One run of an instruction, and the accesses found so far. */
struct run {
    const ZydisDecodedInstruction *insn;
    const ZydisDecodedOperand *operands, *memory;
    const struct model_cpu *cpu;
    struct model_access access;
    struct model_touch *touches;
    unsigned count;
};

static enum shape shape_of(const ZydisDecodedInstruction *insn, const ZydisDecodedOperand *operands)
{
    switch (insn->mnemonic) {
    case ZYDIS_MNEMONIC_VMASKMOVPS:
    case ZYDIS_MNEMONIC_VMASKMOVPD:
    case ZYDIS_MNEMONIC_VPMASKMOVD:
    case ZYDIS_MNEMONIC_VPMASKMOVQ:
        return SHAPE_MASKED_LANES;
    case ZYDIS_MNEMONIC_BT:
    case ZYDIS_MNEMONIC_BTC:
    case ZYDIS_MNEMONIC_BTR:
    case ZYDIS_MNEMONIC_BTS:
        return operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY &&
                       operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER
                   ? SHAPE_BIT_STRING
                   : SHAPE_PLAIN;
    case ZYDIS_MNEMONIC_XLAT:
        return SHAPE_TABLE_LOOKUP;
    case ZYDIS_MNEMONIC_FXSAVE:
    case ZYDIS_MNEMONIC_FXSAVE64:
    case ZYDIS_MNEMONIC_FXRSTOR:
    case ZYDIS_MNEMONIC_FXRSTOR64:
        return SHAPE_LEGACY_STATE;
    case ZYDIS_MNEMONIC_XSAVE:
    case ZYDIS_MNEMONIC_XSAVE64:
    case ZYDIS_MNEMONIC_XSAVEC:
    case ZYDIS_MNEMONIC_XSAVEC64:
    case ZYDIS_MNEMONIC_XSAVEOPT:
    case ZYDIS_MNEMONIC_XSAVEOPT64:
    case ZYDIS_MNEMONIC_XRSTOR:
    case ZYDIS_MNEMONIC_XRSTOR64:
        return SHAPE_EXTENDED_STATE;
    default:
        return insn->meta.category == ZYDIS_CATEGORY_AVX2GATHER ||
                       insn->meta.category == ZYDIS_CATEGORY_GATHER ||
                       insn->meta.category == ZYDIS_CATEGORY_SCATTER
                   ? SHAPE_INDEXED_LANES
                   : SHAPE_PLAIN;
    }
}

bool operand_is_dynamic(const ZydisDecodedInstruction *insn, const ZydisDecodedOperand *operands)
{
    return shape_of(insn, operands) != SHAPE_PLAIN;
}

static void touch(struct run *run, int64_t offset, unsigned size, bool write)
{
    struct model_access access = run->access;
    access.displacement = (int64_t)((uint64_t)access.displacement + (uint64_t)offset);
    run->touches[run->count++] =
        (struct model_touch){ model_address(&access, run->cpu), (uint8_t)size, write };
}

/* cpuid traps in a virtual machine, so it is asked once. Threads that race store the same value. */
static unsigned component_offset(enum component component)
{
    static unsigned offsets[COMPONENT_UPPER_ZMM + 1] = {
        [COMPONENT_XMM] = AREA_XMM,
        [COMPONENT_YMM_HIGH] = AREA_YMM,
    };
    unsigned offset = __atomic_load_n(&offsets[component], __ATOMIC_RELAXED);
    if (!offset) {
        unsigned size, flags, unused;
        __cpuid_count(0xd, component, size, offset, flags, unused);
        __atomic_store_n(&offsets[component], offset, __ATOMIC_RELAXED);
    }
    return offset;
}

/* A signed value of 4 or 8 bytes. A component in its initial state is zeroes, and is not saved. */
static int64_t saved_value(const struct run *run, enum component component, unsigned offset,
                           unsigned size)
{
    const uint8_t *area = run->cpu->xsave;
    if (!(area[AREA_HEADER] >> component & 1))
        return 0;
    const uint8_t *bytes = area + component_offset(component) + offset;
    uint64_t value = 0;
    for (unsigned i = size; i-- > 0;)
        value = value << 8 | bytes[i];
    return size == 4 ? (int32_t)value : (int64_t)value;
}

static unsigned vector_bytes(ZydisRegister reg)
{
    return reg >= ZYDIS_REGISTER_ZMM0   ? ZMM_BYTES
           : reg >= ZYDIS_REGISTER_YMM0 ? YMM_BYTES
                                        : XMM_BYTES;
}

static int64_t vector_lane(const struct run *run, ZydisRegister reg, unsigned lane, unsigned size)
{
    unsigned number = (reg - ZYDIS_REGISTER_XMM0) % (ZYDIS_REGISTER_YMM0 - ZYDIS_REGISTER_XMM0);
    unsigned at = lane * size;
    if (number >= LOWER_VECTORS)
        return saved_value(run, COMPONENT_UPPER_ZMM, (number - LOWER_VECTORS) * ZMM_BYTES + at,
                           size);
    if (at >= YMM_BYTES)
        return saved_value(run, COMPONENT_ZMM_HIGH, number * YMM_BYTES + at - YMM_BYTES, size);
    return saved_value(run, at < XMM_BYTES ? COMPONENT_XMM : COMPONENT_YMM_HIGH,
                       number * XMM_BYTES + at % XMM_BYTES, size);
}

static bool lane_is_active(const struct run *run, ZydisRegister mask, unsigned lane, unsigned size)
{
    if (mask < ZYDIS_REGISTER_K0 || mask > ZYDIS_REGISTER_K7)
        return vector_lane(run, mask, lane, size) < 0;
    return (uint64_t)saved_value(run, COMPONENT_OPMASK, (mask - ZYDIS_REGISTER_K0) * 8, 8) >> lane &
           1;
}

/* The operands are: data, memory, mask (AVX2); data, mask, memory or the reverse (AVX-512). */
static void touch_indexed_lanes(struct run *run)
{
    bool evex = run->insn->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX;
    ZydisRegister data = run->operands[run->access.write ? 2 : 0].reg.value;
    ZydisRegister mask = run->operands[evex ? 1 : 2].reg.value, index = run->memory->mem.index;
    unsigned size = run->access.size;
    unsigned index_size = run->insn->opcode & 1 ? 8 : 4; /* odd opcodes take quadword indices */
    for (unsigned lane = 0;
         lane * size < vector_bytes(data) && lane * index_size < vector_bytes(index); lane++) {
        if (!lane_is_active(run, mask, lane, size))
            continue;
        uint64_t offset = (uint64_t)vector_lane(run, index, lane, index_size) * run->access.scale;
        touch(run, (int64_t)offset, size, run->access.write);
    }
}

static void touch_masked_lanes(struct run *run)
{
    unsigned size = run->memory->element_size / 8;
    for (unsigned lane = 0; lane < run->memory->element_count; lane++)
        if (lane_is_active(run, run->operands[1].reg.value, lane, size))
            touch(run, (int64_t)lane * size, size, run->access.write);
}

/* The register is a signed number of bits, which may lead far from the operand. */
static void touch_bit_string(struct run *run)
{
    unsigned unused_bits = 64 - run->insn->operand_width;
    uint64_t bit = run->cpu->general[operand_register_number(run->operands[1].reg.value)];
    int64_t byte = (int64_t)(bit << unused_bits) >> (unused_bits + 3);
    if (run->insn->attributes & ZYDIS_ATTRIB_HAS_LOCK)
        touch(run, byte, 1, false);
    touch(run, byte, 1, run->access.write);
}

static void touch_vectors(struct run *run, unsigned offset)
{
    for (unsigned i = 0; i < LOWER_VECTORS; i++)
        touch(run, offset + i * XMM_BYTES, XMM_BYTES, run->access.write);
}

static void touch_legacy_state(struct run *run)
{
    touch(run, 0, MODEL_MAX_ACCESS_SIZE, run->access.write);
    touch(run, AREA_MXCSR, 8, run->access.write);
    touch_vectors(run, AREA_XMM);
}

/* Always the state up to AVX, so that the counts depend on neither the mask nor the processor. */
static void touch_extended_state(struct run *run)
{
    if (!run->access.write)
        for (unsigned word = 0; word < 3; word++)
            touch(run, AREA_HEADER + word * 8, 8, false);
    touch_legacy_state(run);
    touch_vectors(run, AREA_YMM);
    if (run->access.write)
        touch(run, AREA_HEADER, 1, true);
}

unsigned model_dynamic_accesses(const ZydisDecodedInstruction *insn,
                                const ZydisDecodedOperand *operands, uint64_t app_pc,
                                const struct model_cpu *cpu,
                                struct model_touch touches[MODEL_MAX_DYNAMIC_ACCESSES])
{
    struct run run = { .insn = insn, .operands = operands, .cpu = cpu, .touches = touches };
    for (unsigned i = 0; i < insn->operand_count && !run.memory; i++)
        if (operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
            run.memory = &operands[i];
    if (!run.memory)
        return 0;
    run.access = operand_access(insn, run.memory, app_pc);

    switch (shape_of(insn, operands)) {
    case SHAPE_INDEXED_LANES:
        touch_indexed_lanes(&run);
        break;
    case SHAPE_MASKED_LANES:
        touch_masked_lanes(&run);
        break;
    case SHAPE_BIT_STRING:
        touch_bit_string(&run);
        break;
    case SHAPE_TABLE_LOOKUP:
        touch(&run, (uint8_t)cpu->general[0], 1, false);
        break;
    case SHAPE_LEGACY_STATE:
        touch_legacy_state(&run);
        break;
    case SHAPE_EXTENDED_STATE:
        touch_extended_state(&run);
        break;
    case SHAPE_PLAIN:
        break;
    }
    return run.count;
}
