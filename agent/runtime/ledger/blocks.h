/* blocks.h - the program's live blocks, by address. Any thread may use it, without the process's
 * lock. A block takes 20 bytes, and 4 to 8 more for its bucket. */
#ifndef AGENT_RUNTIME_LEDGER_BLOCKS_H
#define AGENT_RUNTIME_LEDGER_BLOCKS_H

#include "agent/runtime/ledger/rows.h"

/* Added to the address of a chunk: a block that an allocator of the program's has taken for itself.
 */
#define BLOCK_CHUNK (UINT64_C(1) << 63)

/* There is none if `address` is 0. A chunk has no account. */
struct block {
    uint64_t address, size;
    uint32_t account;
};

/* Returns the block that was at that address. If there is no room, the process leaves. */
struct block blocks_put(struct block block);
struct block blocks_take(uint64_t address);
/* Takes a block that starts within a span, which it shortens. None once there are no more. */
struct block blocks_take_within(struct span *span);
/* Finds the block that an address lies in, if that is within its first megabyte. */
struct block_offset blocks_locate(uint64_t address);

#endif
