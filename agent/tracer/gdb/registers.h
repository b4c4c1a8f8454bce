/* registers.h - a thread's registers in the order and sizes that gdb expects on x86-64 Linux. */
#ifndef AGENT_GDB_REGISTERS_H
#define AGENT_GDB_REGISTERS_H

#include <stdbool.h>
#include <sys/user.h>

#include "common/buffer.h"

struct gdb_registers {
    struct user_regs_struct general;
    struct user_fpregs_struct fp;
};

/* Appends all of them, in hexadecimal. */
void gdb_registers_print(const struct gdb_registers *registers, struct buffer *out);
/* False if gdb has no register of that number and size. */
bool gdb_registers_set(struct gdb_registers *registers, size_t number, const struct buffer *value);

#endif
