/* call_pool.h - the memory of measured calls: see agent/abi/measure.h. Each function runs on the
 * thread itself, without the lock. Running out is noted on the board. */
#ifndef AGENT_RUNTIME_WATCH_CALL_POOL_H
#define AGENT_RUNTIME_WATCH_CALL_POOL_H

#include "agent/runtime/sys/process.h"

static inline struct measure_board *call_board(void)
{
    return in_arena(process.layout.call_board);
}

static inline struct call_scratch *call_scratch(const struct thread_area *area)
{
    return in_area(area, process.layout.call_scratch);
}

static inline void *in_pool(uint32_t offset)
{
    return in_arena(process.layout.call_pool + offset);
}

static inline uint32_t offset_in_pool(const void *block)
{
    return (const char *)block - (const char *)in_pool(0);
}

static inline void call_note_loss(enum measure_loss loss)
{
    if (!(call_board()->losses & loss))
        call_board()->losses |= loss;
}

/* One whose lists are empty, and whose other fields are the caller's to set; or NULL. */
struct call_record *call_pool_take(struct thread_area *area);
void call_pool_give(struct thread_area *area, struct call_record *call);
/* Makes room for so many rows in all, which may move them. */
bool call_pool_reserve(struct thread_area *area, struct pool_list *list, uint32_t count,
                       size_t row_size);

#endif
