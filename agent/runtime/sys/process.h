/* process.h - what all the translated threads of a process share: the arena, and the one lock that
 * guards whatever the runtime's modules keep about it. */
#ifndef AGENT_RUNTIME_SYS_PROCESS_H
#define AGENT_RUNTIME_SYS_PROCESS_H

#include "agent/abi/layout.h"
#include "agent/runtime/sys/lock.h"

/* Marks the variables that describe the arena's contents. They are stored in it when a stay ends
 * or a process forks, and come back with it or its copy. */
#define KEPT __attribute__((section("kept")))

struct process {
    lock_word lock;
    struct arena_header *header; /* NULL between stays */
    struct arena_config config;
    struct arena_layout layout;
    uint64_t code; /* where the code runs; it is written inside the arena */
    _Atomic uint32_t mapping_changes;
    _Atomic bool privileges_told; /* the agent knows that they have changed since the last fork */
    struct thread_area *areas[RUNTIME_MAX_THREADS];
};

extern struct process process;
extern struct control control;

#define AREA(field) offsetof(struct thread_area, field)

static inline void *in_arena(uint64_t offset)
{
    return (char *)process.header + offset;
}

/* Whether more than instructions is counted. Costs are then added up in memory. */
static inline bool process_is_wide(void)
{
    return process.layout.columns > 1;
}

/* Whether it matters what each instruction does, and so each step of a string instruction. */
static inline bool process_models(void)
{
    return process_is_wide() || process.config.events & EVENTS_SHARING;
}

static inline bool process_counts(enum event event)
{
    return process.layout.column_of[event] >= 0;
}

/* A thread that has no area takes the lock as this. */
enum { HOLDER_WITHOUT_AREA = RUNTIME_MAX_THREADS + 1 };

static inline void process_lock(const struct thread_area *area)
{
    lock_acquire(&process.lock, area ? area->number + 1 : HOLDER_WITHOUT_AREA);
    if (process.header)
        atomic_store_explicit(&process.header->lockings, process.header->lockings + 1,
                              memory_order_release);
}

static inline void process_unlock(void)
{
    lock_release(&process.lock);
}

/* The rest needs no lock. */

/* Sends every thread back to native code. The first reason is the one reported. */
void process_leave(enum leave_reason reason, uint64_t app_pc);
/* Brings every thread to a safe point soon. */
void process_call_attention(void);
bool process_has_agent(void);
void process_ring_agent(void);

static inline bool process_is_leaving(void)
{
    return process.header->mode == MODE_LEAVE;
}

/* Notes that so many more bytes of memory are in use, or fewer. */
void process_charge(int64_t bytes);
/* An estimate, from those charges. */
uint64_t process_memory_used(void);

#endif
