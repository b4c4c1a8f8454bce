#include "agent/runtime/sys/process.h"

#include <linux/futex.h>

#include "agent/runtime/sys/kernel.h"

struct process process;
struct control control;

static KEPT _Atomic uint64_t memory_used;

void process_call_attention(void)
{
    for (uint32_t i = 0; i < process.header->contents.areas; i++)
        process.areas[i]->attention = ATTENTION;
}

void process_ring_agent(void)
{
    process.header->doorbell++;
    futex_wake(&process.header->doorbell);
}

void process_leave(enum leave_reason reason, uint64_t app_pc)
{
    struct arena_header *header = process.header;
    if (!process_is_leaving()) {
        header->leave_app_pc = app_pc;
        header->leave_reason = reason;
        header->mode = MODE_LEAVE;
    }
    process_call_attention();
    process_ring_agent();
}

bool process_has_agent(void)
{
    return !(process.header->owner & FUTEX_OWNER_DIED);
}

void process_charge(int64_t bytes)
{
    memory_used += bytes;
}

uint64_t process_memory_used(void)
{
    return memory_used;
}
