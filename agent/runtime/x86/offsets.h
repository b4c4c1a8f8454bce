/* offsets.h - the offsets that gates.S needs. gates.h checks them against the structures. */
#ifndef AGENT_RUNTIME_X86_OFFSETS_H
#define AGENT_RUNTIME_X86_OFFSETS_H

#define REGISTERS_RSP 32
#define REGISTERS_FLAGS 128
#define REGISTERS_APP_PC 136
#define AREA_LIVE 8
#define AREA_APP_SP 16
#define AREA_NEXT 24
#define AREA_ATTENTION 35
#define AREA_HOST_SP 48
#define CONTEXT_RSP 160
#define CONTEXT_RIP 168
#define RESUME_STATE 0
#define RESUME_FLAGS_AX 8
#define RESUME_MASK 16
#define RESUME_OUTCOMES 24
#define RESUME_OUTCOME_BYTES 24
#define RESUME_GENERAL 96
#define STACK_END 65536

#endif
