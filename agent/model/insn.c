/* insn.c - the accesses and branches of an instruction, counted as Callgrind counts them. */
#include "agent/model/insn.h"

#include "agent/model/operand.h"

enum { GENERAL_REGISTERS = 16, NUMBER_OF_RSP = 4 };

uint8_t operand_register_number(ZydisRegister reg)
{
    _Static_assert(ZYDIS_REGISTER_R15 - ZYDIS_REGISTER_AX == 3 * GENERAL_REGISTERS - 1,
                   "the registers of 16, 32 and 64 bits follow each other in encoding order");
    if (reg < ZYDIS_REGISTER_AX || reg > ZYDIS_REGISTER_R15)
        return MODEL_NO_REGISTER;
    return (reg - ZYDIS_REGISTER_AX) % GENERAL_REGISTERS;
}

/* The slot that push, pop, call, ret, enter and leave use without naming it. */
static bool is_stack_slot(const ZydisDecodedOperand *operand)
{
    return operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
           operand->mem.segment == ZYDIS_REGISTER_SS;
}

struct model_access operand_access(const ZydisDecodedInstruction *insn,
                                   const ZydisDecodedOperand *operand, uint64_t app_pc)
{
    unsigned size = operand->size / 8;
    struct model_access access = {
        .displacement = operand->mem.disp.value,
        .base = operand_register_number(operand->mem.base),
        .index = operand_register_number(operand->mem.index),
        .scale = operand->mem.scale ? operand->mem.scale : 1,
        .size = size && size < MODEL_MAX_ACCESS_SIZE ? size : MODEL_MAX_ACCESS_SIZE,
        .write = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE,
        .address32 = insn->address_width == 32 && !is_stack_slot(operand),
        .fs = operand->mem.segment == ZYDIS_REGISTER_FS,
    };
    if (operand->mem.base == ZYDIS_REGISTER_RIP || operand->mem.base == ZYDIS_REGISTER_EIP)
        access.displacement += (int64_t)(app_pc + insn->length);
    else if (is_stack_slot(operand) && access.write)
        access.displacement -= access.size;
    else if (insn->mnemonic == ZYDIS_MNEMONIC_POP && access.write && access.base == NUMBER_OF_RSP)
        access.displacement += access.size; /* pop finds its destination after it has moved rsp */
    return access;
}

uint64_t model_address(const struct model_access *access, const struct model_cpu *cpu)
{
    uint64_t address = (uint64_t)access->displacement;
    if (access->base != MODEL_NO_REGISTER)
        address += cpu->general[access->base];
    if (access->index != MODEL_NO_REGISTER)
        address += cpu->general[access->index] * access->scale;
    if (access->address32)
        address = (uint32_t)address;
    return access->fs ? address + cpu->fs_base : address;
}

/* Hints, and what the processor runs as one: they name memory, but read and write none. */
static bool only_names_memory(const ZydisDecodedInstruction *insn)
{
    switch (insn->meta.category) {
    case ZYDIS_CATEGORY_NOP:
    case ZYDIS_CATEGORY_WIDENOP:
    case ZYDIS_CATEGORY_PREFETCH:
    case ZYDIS_CATEGORY_PREFETCHWT1:
    case ZYDIS_CATEGORY_CLFLUSHOPT:
    case ZYDIS_CATEGORY_CLWB:
    case ZYDIS_CATEGORY_CLDEMOTE:
    case ZYDIS_CATEGORY_MPX:
        return true;
    default:
        return insn->mnemonic == ZYDIS_MNEMONIC_CLFLUSH ||
               insn->meta.isa_set == ZYDIS_ISA_SET_AVX512PF_512;
    }
}

static enum model_repeat repeat_of(const ZydisDecodedInstruction *insn)
{
    if (!(insn->attributes &
          (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE)))
        return MODEL_REPEAT_NONE;
    if (insn->meta.category != ZYDIS_CATEGORY_STRINGOP)
        return MODEL_REPEAT_NONE;
    return insn->cpu_flags->modified & ZYDIS_CPUFLAG_ZF ? MODEL_REPEAT_COMPARE : MODEL_REPEAT_COUNT;
}

static enum model_branch branch_of(const ZydisDecodedInstruction *insn,
                                   const ZydisDecodedOperand *operands)
{
    if (insn->meta.isa_ext == ZYDIS_ISA_EXT_RTM)
        return MODEL_BRANCH_NONE;
    if (insn->meta.category == ZYDIS_CATEGORY_COND_BR)
        return MODEL_BRANCH_CONDITIONAL;
    bool transfers = insn->mnemonic == ZYDIS_MNEMONIC_JMP || insn->mnemonic == ZYDIS_MNEMONIC_CALL;
    return transfers && operands[0].type != ZYDIS_OPERAND_TYPE_IMMEDIATE ? MODEL_BRANCH_INDIRECT
                                                                         : MODEL_BRANCH_NONE;
}

/* Callgrind runs every atomic operation as a compare-and-swap. One that is not such an instruction
 * itself first reads the old value, and afterwards tests whether to try again. */
static void describe_atomicity(const ZydisDecodedInstruction *insn,
                               const ZydisDecodedOperand *operands, struct model_insn *out)
{
    bool wide_swap =
        insn->mnemonic == ZYDIS_MNEMONIC_CMPXCHG8B || insn->mnemonic == ZYDIS_MNEMONIC_CMPXCHG16B;
    bool exchange =
        insn->mnemonic == ZYDIS_MNEMONIC_XCHG && (operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY ||
                                                  operands[1].type == ZYDIS_OPERAND_TYPE_MEMORY);
    out->atomic = wide_swap || exchange || (insn->attributes & ZYDIS_ATTRIB_HAS_LOCK);
    if (out->atomic && !wide_swap && insn->mnemonic != ZYDIS_MNEMONIC_CMPXCHG)
        out->branch = MODEL_BRANCH_LOCKED;
}

/* Walks the operands backwards, because cmps reads its second operand first. */
static void add_accesses(const ZydisDecodedInstruction *insn, const ZydisDecodedOperand *operands,
                         uint64_t app_pc, bool writes, struct model_insn *out)
{
    for (unsigned i = insn->operand_count; i-- > 0 && out->access_count < MODEL_MAX_ACCESSES;) {
        if (operands[i].type != ZYDIS_OPERAND_TYPE_MEMORY ||
            operands[i].mem.type != ZYDIS_MEMOP_TYPE_MEM)
            continue;
        struct model_access access = operand_access(insn, &operands[i], app_pc);
        if (access.write != writes && out->branch != MODEL_BRANCH_LOCKED)
            continue;
        access.write = writes;
        out->accesses[out->access_count++] = access;
    }
}

void model_describe(const ZydisDecodedInstruction *insn, const ZydisDecodedOperand *operands,
                    uint64_t app_pc, struct model_insn *out)
{
    *out = (struct model_insn){ .branch = branch_of(insn, operands), .repeat = repeat_of(insn) };
    if (only_names_memory(insn))
        return;
    describe_atomicity(insn, operands, out);
    out->dynamic = operand_is_dynamic(insn, operands);
    if (out->dynamic)
        return;
    add_accesses(insn, operands, app_pc, false, out);
    add_accesses(insn, operands, app_pc, true, out);
}
