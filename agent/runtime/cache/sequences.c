#include "agent/runtime/cache/sequences.h"

#include <linux/rseq.h>

#include "agent/runtime/cache/functions.h"
#include "agent/runtime/sys/app_memory.h"

/* tcmalloc has a copy of its sequences wherever they are inlined. */
enum { MAX_SEQUENCES = 1024 };

/* A reader without the lock sees each entry whole, or with an end of 0. */
static KEPT struct {
    _Atomic uint32_t count;
    struct span bounds;
    struct known_sequence {
        struct sequence sequence;
        uint64_t descriptor;
    } * list;
} known;

void sequences_open(void)
{
    _Static_assert(MAX_SEQUENCES * sizeof *known.list <= SEQUENCE_BYTES, "SEQUENCE_BYTES");
    known.list = in_arena(process.layout.sequences);
    known.count = 0;
    known.bounds = (struct span){ UINT64_MAX, 0 };
}

void sequences_forget(struct span range)
{
    for (struct known_sequence *k = known.list; k < known.list + known.count; k++)
        if (k->sequence.start < range.end && k->sequence.end > range.start)
            k->sequence.end = k->descriptor = 0;
}

const struct sequence *sequence_at(uint64_t app_pc)
{
    if (app_pc < known.bounds.start || app_pc >= known.bounds.end)
        return NULL;
    for (const struct known_sequence *k = known.list; k < known.list + known.count; k++)
        if (app_pc >= k->sequence.start && app_pc < k->sequence.end)
            return &k->sequence;
    return NULL;
}

static bool is_known(uint64_t descriptor)
{
    bool found = descriptor - process.code < process.layout.areas - process.layout.code;
    for (uint32_t i = 0; i < known.count && !found; i++)
        found = known.list[i].descriptor == descriptor;
    return found;
}

static bool add(struct thread_area *area, uint64_t descriptor, struct sequence sequence)
{
    struct known_sequence *k = known.list, *end = known.list + known.count;
    while (k < end && k->descriptor && k->sequence.start != sequence.start)
        k++;
    if (k == known.list + MAX_SEQUENCES) {
        process_leave(LEAVE_RSEQ, sequence.start);
        return false;
    }
    bool same_code = k < end && k->descriptor;
    k->descriptor = descriptor;
    if (same_code)
        return false;
    k->sequence = (struct sequence){ sequence.start, 0, sequence.abort_pc, sequence.signature };
    atomic_thread_fence(memory_order_release);
    k->sequence.end = sequence.end;
    known.count += k == end;
    known.bounds.start = sequence.start < known.bounds.start ? sequence.start : known.bounds.start;
    known.bounds.end = sequence.end > known.bounds.end ? sequence.end : known.bounds.end;
    return functions_discard(area, (struct span){ sequence.start, sequence.end });
}

bool sequences_notice(struct thread_area *area)
{
    uint64_t descriptor = *(const volatile uint64_t *)area->rseq_cs ?: area->rseq_armed;
    struct rseq_cs armed;
    uint32_t signature;
    area->rseq_armed = 0;
    if (!descriptor || area->rseq_cs == (uint64_t)&area->no_rseq_cs || is_known(descriptor) ||
        !app_read(&armed, descriptor, sizeof armed) ||
        !app_read(&signature, armed.abort_ip - sizeof signature, sizeof signature))
        return false;
    process_lock(area);
    bool others = add(area, descriptor,
                      (struct sequence){ armed.start_ip, armed.start_ip + armed.post_commit_offset,
                                         armed.abort_ip, signature });
    process_unlock();
    return others;
}

/* A thread that has registered nothing is never aborted. */
void sequences_register(struct thread_area *area, uint64_t rseq_address)
{
    area->no_rseq_cs = 1;
    area->rseq_cs =
        rseq_address ? rseq_address + offsetof(struct rseq, rseq_cs) : (uint64_t)&area->no_rseq_cs;
}

void sequences_preempt(struct thread_area *area, uint64_t *app_pc)
{
    if (area->rseq_cs == (uint64_t)&area->no_rseq_cs)
        return;
    const struct sequence *sequence = sequence_at(*app_pc);
    *(volatile uint64_t *)area->rseq_cs = 0;
    if (sequence)
        *app_pc = sequence->abort_pc;
}
