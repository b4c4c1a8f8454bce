/* processor.h - the processor that a program sees under --repeatable: one core of an Intel model
 * with the features of a level and no others, and fixed caches. Freestanding. */
#ifndef AGENT_MODEL_PROCESSOR_H
#define AGENT_MODEL_PROCESSOR_H

#include <Zydis/Zydis.h>
#include <stdint.h>

#include "schema/options/cpu_level.h"

/* The real processor does the saving, so an xsave area has room for all that the low byte of the
 * mask can ask for, whatever the level. A signal stack has room for AMX's tiles as well. */
enum { PROCESSOR_XSAVE_BYTES = 2696, PROCESSOR_SIGNAL_STACK_BYTES = 12288 };

struct cpuid_answer {
    uint32_t eax, ebx, ecx, edx;
};

struct cpuid_answer processor_cpuid(enum cpu_level level, uint32_t leaf, uint32_t subleaf);
/* XCR0. */
uint64_t processor_state_components(enum cpu_level level);
/* The highest numbered level of which the processor has every feature. */
enum cpu_level processor_highest_level(enum cpu_level level);
/* The lowest level that has an instruction; CPU_HOST for the extensions that belong to none. */
enum cpu_level processor_level_needed(const ZydisDecodedInstruction *insn);

#endif
