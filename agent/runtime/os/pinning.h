/* pinning.h - the runtime's part of --repeatable. The answers are those of agent/model/pins.h. */
#ifndef AGENT_RUNTIME_OS_PINNING_H
#define AGENT_RUNTIME_OS_PINNING_H

#include "agent/runtime/os/syscalls.h"

static inline bool process_is_pinned(void)
{
    return process.config.pins.level != CPU_UNPINNED;
}

/* Makes a system call of a pinned process through `make`, or answers it. */
struct gate_result pinning_syscall(struct thread *t, long number, const uint64_t a[6],
                                   syscall_maker *make);
/* Does the work of the instruction that ends a block. The thread stands after it. */
void pinning_emulate(struct thread *t, uint32_t block);

/* The kernel puts each mapping below the last, and ours vary in size with the host. So in a pinned
 * process the large ones are moved far off, and the room around the small ones is filled. */

/* mremap with MREMAP_MAYMOVE, for any process. */
long pinning_remap(uint64_t address, uint64_t size, uint64_t new_size);
void pinning_fill_room(void);

#endif
