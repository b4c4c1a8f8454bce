/* Blocks come in powers of two. A thread keeps a few records, so that a call takes no lock. */
#include "agent/runtime/watch/call_pool.h"

#include "agent/runtime/sys/string.h"

enum { LEAST_ORDER = 9, MOST_SPARE = 16, SPARE_LIST_BYTES = 8 << 10 };

static unsigned order_of(uint64_t bytes)
{
    return 64 - __builtin_clzll((bytes - 1) | ((1 << LEAST_ORDER) - 1));
}

/* 0 if there is none. */
static uint32_t take_block(struct thread_area *area, unsigned order)
{
    struct measure_board *board = call_board();
    uint32_t size = 1u << order;
    process_lock(area);
    uint32_t offset = board->free_blocks[order], end = board->pool_used ?: 1 << LEAST_ORDER;
    if (offset) {
        board->free_blocks[order] = ((uint32_t *)in_pool(offset + size))[-1];
    } else if (end + size <= process.layout.call_pool_bytes) {
        offset = end;
        board->pool_used = end + size;
        process_charge(size);
    }
    process_unlock();
    if (!offset)
        call_note_loss(LOSS_MEMORY);
    return offset;
}

/* The link is at the end, where it cannot pass for the serial of a record. */
static void give_block(struct thread_area *area, uint32_t offset, unsigned order)
{
    process_lock(area);
    ((uint32_t *)in_pool(offset + (1u << order)))[-1] = call_board()->free_blocks[order];
    call_board()->free_blocks[order] = offset;
    process_unlock();
}

bool call_pool_reserve(struct thread_area *area, struct pool_list *list, uint32_t count,
                       size_t row_size)
{
    if (count <= list->capacity)
        return true;
    unsigned order = order_of(count * row_size);
    uint32_t offset = take_block(area, order);
    if (!offset)
        return false;
    memcpy(in_pool(offset), in_pool(list->offset), list->count * row_size);
    if (list->offset)
        give_block(area, list->offset, order_of(list->capacity * row_size));
    *list = (struct pool_list){ offset, list->count, (1u << order) / row_size };
    return true;
}

static inline void empty_list(struct thread_area *area, struct pool_list *list, size_t row_size,
                              size_t kept_bytes)
{
    list->count = 0;
    if (list->capacity * row_size <= kept_bytes)
        return;
    give_block(area, list->offset, order_of(list->capacity * row_size));
    *list = (struct pool_list){ 0 };
}

struct call_record *call_pool_take(struct thread_area *area)
{
    struct measure_state *state = &area->measure;
    struct call_record *call = state->spare;
    if (call) {
        state->spare = call->next;
        state->spare_count--;
        return call;
    }
    uint32_t offset = take_block(area, order_of(sizeof *call));
    return offset ? memset(in_pool(offset), 0, offsetof(struct call_record, key)) : NULL;
}

void call_pool_give(struct thread_area *area, struct call_record *call)
{
    struct measure_state *state = &area->measure;
    size_t kept_bytes = state->spare_count < MOST_SPARE ? SPARE_LIST_BYTES : 0;
    empty_list(area, &call->paths, sizeof(struct path_row), kept_bytes);
    empty_list(area, &call->waits, sizeof(struct wait_row), kept_bytes);
    empty_list(area, &call->spans, sizeof(struct span_row), kept_bytes);
    if (!kept_bytes) {
        give_block(area, offset_in_pool(call), order_of(sizeof *call));
        return;
    }
    call->next = state->spare;
    state->spare = call;
    state->spare_count++;
}
