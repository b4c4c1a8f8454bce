/* A block is taken off the books before the allocator can give its address to another thread, and
 * put on them once it has been returned.
 *
 * What an allocator of the program's own takes from a known one is a chunk. It is not counted, but
 * when it is freed, so is every block inside it. */
#include "agent/runtime/ledger/allocators.h"

#include "agent/runtime/ledger/accounts.h"
#include "agent/runtime/ledger/trails.h"
#include "agent/runtime/sys/app_memory.h"

static uint64_t size_asked(const uint64_t *arguments, unsigned form)
{
    if (form <= SIZE_4)
        return arguments[form - SIZE_1];
    if (form == SIZE_3_INTO_1)
        return arguments[2];
    return arguments[form - SIZE_1_TIMES_2] * arguments[form - SIZE_1_TIMES_2 + 1];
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

static struct frame *below(const struct frame *frame)
{
    return (struct frame *)((char *)frame - process.layout.frame_size);
}

static const struct frame *real_call(const struct thread_area *area, const struct frame *frame)
{
    return frame_at(area, frame_of_call(area, offset_in_area(area, frame)));
}

void allocator_enter(struct thread_area *area, const struct allocator_registers *registers)
{
    unsigned role = node_role(node_at(area, registers->top->node));
    uint64_t freed =
        role & ROLE_FREES ? registers->arguments[(role & ROLE_FREES) / FREES_1 - 1] : 0;
    if (area->vfork_child) /* it may be killed while it holds a lock */
        return;
    struct block old = freed ? release(freed, role) : (struct block){ 0 };
    if (!(role & ROLE_SIZE))
        return;
    struct ledger_thread *self = ledger_thread(area->number);
    self->calls[self->call_count++ % HEAP_CALLS] = (struct heap_call){
        .sp = frame_sp(real_call(area, registers->top)),
        .size = size_asked(registers->arguments, role & ROLE_SIZE),
        .into = registers->arguments[0],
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

static uint64_t block_returned(uint64_t result, unsigned role, const struct heap_call *call)
{
    uint64_t stored = 0;
    if ((role & ROLE_SIZE) != SIZE_3_INTO_1)
        return result;
    if ((uint32_t)result == 0)
        app_read(&stored, call->into, sizeof stored);
    return stored;
}

/* An allocator that only wraps a known one needs no chunk. */
static void drop_own_chunk(struct ledger_thread *self, const struct block *block)
{
    struct block chunk = blocks_take(self->last_chunk);
    if (chunk.size > block->size)
        blocks_put(chunk);
    self->last_chunk = 0;
}

static void end_call(struct thread_area *area, struct frame *frame, const struct heap_call *call,
                     uint64_t result)
{
    const struct node *node = node_at(area, frame->node);
    struct ledger_thread *self = ledger_thread(area->number);
    /* As in DHAT, a block of no bytes has one. */
    struct block block = { block_returned(result, node_role(node), call), call->size ?: 1, 0 };
    if (!block.address) {
        if (call->old_block && call->size)
            admit((struct block){ call->old_block, call->old_size, call->old_account }, false);
    } else if (node->flags & NODE_TAKES_CHUNK) {
        block.address = self->last_chunk = block.address | BLOCK_CHUNK;
        admit(block, true);
    } else if (!(node->flags & NODE_MUTED)) {
        if (self->last_chunk == (block.address | BLOCK_CHUNK))
            drop_own_chunk(self, &block);
        block.account = trail_account(area, frame);
        admit(block, true);
    }
}

void allocator_leave(struct thread_area *area, const struct allocator_registers *registers,
                     uint64_t app_pc)
{
    const struct frame *real = real_call(area, registers->top);
    if (!(node_role(node_at(area, registers->top->node)) & ROLE_SIZE))
        return;
    const struct heap_call *call = take_call(ledger_thread(area->number), frame_sp(real));
    if (call && app_pc == node_at(area, real->node)->return_pc)
        end_call(area, registers->top, call, registers->result);
}

bool allocator_return(struct thread_area *area, const struct allocator_registers *registers)
{
    struct allocator_registers each = { .result = registers->result, .top = registers->top };
    const struct frame *real = real_call(area, each.top);
    if (frame_sp(real) != area->app_sp || node_at(area, real->node)->return_pc != area->target)
        return false;
    for (const struct frame *frame = each.top; frame >= real; frame = below(frame))
        if ((node_at(area, frame->node)->flags & (NODE_ATTENDED | NODE_GATED)) == NODE_ATTENDED)
            return false;
    for (; each.top >= real; each.top = below(each.top))
        allocator_leave(area, &each, area->target);
    return true;
}
