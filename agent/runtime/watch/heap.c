/* A block is taken off the books before the allocator can give its address to another thread, and
 * put on them once it has been returned.
 *
 * What an allocator of the program's own takes from a known one is a chunk. It is not counted, but
 * when it is freed, so is every block inside it. */
#include "agent/runtime/watch/heap.h"

#include "agent/runtime/ledger/accounts.h"
#include "agent/runtime/ledger/trails.h"
#include "agent/runtime/sys/app_memory.h"

static uint64_t argument(const struct thread_area *area, unsigned number)
{
    static const uint8_t registers[] = { RDI, RSI, RDX, RCX };
    return area->live->general[registers[number - 1]];
}

static uint64_t size_asked(const struct thread_area *area, unsigned form)
{
    if (form <= SIZE_4)
        return argument(area, form);
    if (form == SIZE_3_INTO_1)
        return argument(area, 3);
    unsigned first = form - SIZE_1_TIMES_2 + 1;
    return argument(area, first) * argument(area, first + 1);
}

static void settle(const struct block *block)
{
    if (block->account)
        account_free(block);
}

static void empty_chunk(struct block chunk)
{
    uint64_t start = chunk.address & ~BLOCK_CHUNK;
    struct span span = { start, start + chunk.size };
    for (struct block inside; (inside = blocks_take_within(&span)).address;)
        settle(&inside);
}

static struct block release(uint64_t address, unsigned role)
{
    struct block block = blocks_take(address);
    settle(&block);
    if (process.config.own_allocators && !(role & ROLE_OWN))
        empty_chunk(blocks_take(address | BLOCK_CHUNK));
    return block;
}

/* A block whose address comes again was freed in some way that was not seen. */
static void admit(struct block block, bool new)
{
    struct block old = blocks_put(block);
    settle(&old);
    if (block.account)
        account_allocate(&block, new);
}

static const struct frame *real_call(const struct thread_area *area)
{
    return frame_at(area, frame_of_call(area, stack_running(area)->top));
}

void allocator_enter(struct thread_area *area, const struct function *function)
{
    unsigned role = function->actions >> ROLE_SHIFT;
    uint64_t freed = role & ROLE_FREES ? argument(area, (role & ROLE_FREES) / FREES_1) : 0;
    if (area->vfork_child) /* it may be killed while it holds a lock */
        return;
    struct block old = freed ? release(freed, role) : (struct block){ 0 };
    if (!(role & ROLE_SIZE))
        return;
    struct ledger_thread *self = ledger_thread(area->number);
    self->calls[self->call_count++ % HEAP_CALLS] = (struct heap_call){
        .sp = frame_sp(real_call(area)),
        .size = size_asked(area, role & ROLE_SIZE),
        .into = argument(area, 1),
        .old_block = old.address,
        .old_size = old.size,
        .old_account = old.account,
    };
}

/* The call that is ending, unless it began unseen. Those that were abandoned since are forgotten.
 */
static const struct heap_call *take_call(struct ledger_thread *self, uint64_t sp)
{
    for (uint32_t count = self->call_count; self->call_count - count < HEAP_CALLS; count--) {
        struct heap_call *call = &self->calls[(count - 1) % HEAP_CALLS];
        if (call->sp == sp) {
            self->call_count = count - 1;
            call->sp = 0;
            return call;
        }
    }
    return NULL;
}

static uint64_t block_returned(const struct thread_area *area, unsigned role,
                               const struct heap_call *call)
{
    uint64_t result = area->live->general[RAX], stored = 0;
    if ((role & ROLE_SIZE) != SIZE_3_INTO_1)
        return result;
    if ((uint32_t)result == 0)
        app_read(&stored, call->into, sizeof stored);
    return stored;
}

void allocator_leave(struct thread_area *area, const struct function *function)
{
    unsigned role = function->actions >> ROLE_SHIFT;
    struct ledger_thread *self = ledger_thread(area->number);
    const struct frame *frame = real_call(area);
    const struct heap_call *call = role & ROLE_SIZE ? take_call(self, frame_sp(frame)) : NULL;
    if (!call || area->live->app_pc != node_at(area, frame->node)->return_pc)
        return;

    /* As in DHAT, a block of no bytes has one. */
    struct block block = { block_returned(area, role, call), call->size ?: 1, 0 };
    if (!block.address) {
        if (call->old_block && call->size)
            admit((struct block){ call->old_block, call->old_size, call->old_account }, false);
    } else if (process.config.own_allocators && !(role & ROLE_OWN) &&
               context_of(area, frame_top(area)->node)->flags & CONTEXT_IN_OWN_ALLOCATOR) {
        block.address = self->last_chunk = block.address | BLOCK_CHUNK;
        admit(block, true);
    } else if (function->variant == VARIANT_COUNT) {
        if (self->last_chunk == (block.address | BLOCK_CHUNK)) { /* a wrapper needs no chunk */
            struct block chunk = blocks_take(self->last_chunk);
            if (chunk.size > block.size)
                blocks_put(chunk);
            self->last_chunk = 0;
        }
        block.account = trail_account(area, frame_top(area));
        admit(block, true);
    }
}
