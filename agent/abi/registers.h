/* registers.h - the state of a thread that the runtime and the agent pass between them. */
#ifndef AGENT_ABI_REGISTERS_H
#define AGENT_ABI_REGISTERS_H

#include <stdint.h>

enum reg {
    RAX,
    RCX,
    RDX,
    RBX,
    RSP,
    RBP,
    RSI,
    RDI,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    REG_NONE = 0xff,
};

struct registers {
    uint64_t general[16];
    uint64_t flags, app_pc;
};

#endif
