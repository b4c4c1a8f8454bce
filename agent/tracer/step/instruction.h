/* instruction.h - the instruction that a stopped thread is about to run, with all that must be
 * known of it beforehand. It is read afresh for every step, so code that changes needs no care. */
#ifndef AGENT_STEP_INSTRUCTION_H
#define AGENT_STEP_INSTRUCTION_H

#include <sys/types.h>
#include <sys/user.h>

#include "agent/model/insn.h"

enum instruction_kind {
    INSTRUCTION_PLAIN,
    INSTRUCTION_JUMP, /* conditional, direct or indirect */
    INSTRUCTION_CALL,
    INSTRUCTION_RETURN,
    INSTRUCTION_PUSH_FLAGS,
    INSTRUCTION_SET_TRAP_FLAG, /* a popf or iretq with which the program begins to step itself */
    INSTRUCTION_SYSTEM_CALL,
    INSTRUCTION_INTERRUPT,
    INSTRUCTION_CLIENT_REQUEST, /* Valgrind's whole sequence */
    INSTRUCTION_UNKNOWN,
};

struct instruction {
    enum instruction_kind kind;
    uint64_t app_pc, next_pc;
    uint64_t target; /* of a direct jump or call */
    uint64_t count;  /* rcx */
    uint64_t count_mask;
    ZydisMnemonic mnemonic;
    uint8_t opcode;
    bool loads_sp;    /* with a value that may lie in another frame, or on another stack */
    bool while_equal; /* repe, not repne */
    struct model_insn model;
    struct model_touch touches[MODEL_MAX_DYNAMIC_ACCESSES];
    unsigned touch_count;
};

/* Opens the memory of a thread's present program for reading and writing. Returns -1 on failure. */
int instruction_open_memory(pid_t tid);
void instruction_read(struct instruction *insn, pid_t tid, int memory_fd,
                      const struct user_regs_struct *regs);
/* Whether a conditional jump that has run was taken. */
bool instruction_jumped(const struct instruction *insn, const struct user_regs_struct *after);
/* Whether a repeated comparison that has made a pass would make another, were its count not 0. */
bool instruction_compares_on(const struct instruction *insn, const struct user_regs_struct *after);

#endif
