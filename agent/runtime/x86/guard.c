#include "agent/runtime/x86/guard.h"

#include <linux/rseq.h>

#include "agent/runtime/cache/sequences.h"
#include "agent/runtime/x86/shape.h"

static const uint8_t used[] = { RAX, RCX, RDX };

static void restore_registers(struct stream *a)
{
    for (size_t i = 0; i < sizeof used; i++)
        x86_load(a, used[i], spill_slot(used[i]));
}

/* It can be come to from anywhere in the guard, so it takes all from the area. */
static uint64_t emit_abort(const struct sequence *sequence, enum reg parked)
{
    struct stream *cold = emitter.cold;
    x86_bytes(cold, &sequence->signature, sizeof sequence->signature);
    uint64_t abort = cold->cache_pc;
    restore_registers(cold);
    emitter.now.flags_parked = true;
    emit_point_exit(EXIT_ABORT, emit_point(parked));
    emitter.now.flags_parked = false;
    return abort;
}

struct guard guard_begin(const struct insn *insn, enum reg parked)
{
    struct stream *a = emitter.out, *cold = emitter.cold;
    const struct sequence *sequence = insn->shape->faultless ? NULL : sequence_at(insn->app_pc);
    if (!sequence)
        return (struct guard){ 0 };
    struct guard guard = { .abort = emit_abort(sequence, parked) };
    guard.descriptor = (cold->cache_pc + sizeof(struct rseq_cs) - 1) & -sizeof(struct rseq_cs);
    cold->cache_pc = guard.descriptor + sizeof(struct rseq_cs);

    for (size_t i = 0; i < sizeof used; i++)
        x86_store(a, spill_slot(used[i]), used[i]);
    x86_flags_to_ax(a);
    x86_store32(a, gs(AREA(flags)), RAX);
    x86_load(a, RDX, gs(AREA(rseq_cs)));
    x86_lea_code(a, RCX, guard.descriptor);
    x86_load(a, RAX, at(RDX, 0));
    x86_test(a, RAX);
    x86_jump(a, CC_E, guard.abort);
    x86_compare_exchange(a, at(RDX, 0), RCX);
    guard.start = a->cache_pc;
    x86_jump(a, CC_NE, guard.abort);
    if (insn->live) {
        x86_load_narrow(a, DWORD, RAX, gs(AREA(flags)));
        x86_flags_from_ax(a);
    }
    restore_registers(a);
    return guard;
}

void guard_end(struct guard guard)
{
    if (!guard.descriptor)
        return;
    struct rseq_cs descriptor = { .start_ip = guard.start,
                                  .post_commit_offset = emitter.out->cache_pc - guard.start,
                                  .abort_ip = guard.abort };
    x86_bytes(&(struct stream){ .cache_pc = guard.descriptor,
                                .write_offset = emitter.cold->write_offset },
              &descriptor, sizeof descriptor);
}
