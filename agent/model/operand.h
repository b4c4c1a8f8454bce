/* operand.h - memory operands in the model's terms. Private to agent/model/. */
#ifndef AGENT_MODEL_OPERAND_H
#define AGENT_MODEL_OPERAND_H

#include "agent/model/insn.h"

#define MODEL_MAX_ACCESS_SIZE 64

/* The number of a general register of 16 bits or more; MODEL_NO_REGISTER for anything else. */
uint8_t operand_register_number(ZydisRegister reg);
/* A vector index is left out. An operand that is both read and written is a write. */
struct model_access operand_access(const ZydisDecodedInstruction *insn,
                                   const ZydisDecodedOperand *operand, uint64_t app_pc);
/* Whether the accesses of an instruction need more than base + index * scale + displacement. */
bool operand_is_dynamic(const ZydisDecodedInstruction *insn, const ZydisDecodedOperand *operands);

#endif
