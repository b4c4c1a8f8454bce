/* count.c - books a step: its cost through the simulator, and its flow through the shadow stack. */
#include "agent/tracer/step/stepper.h"

#include "agent/symbols/unwind.h"

enum { MAX_UNWOUND_FRAMES = 4096 };

struct location count_locate(struct stepped_thread *t, uint64_t app_pc)
{
    return space_locate(&t->process->space, t->tid, app_pc);
}

static size_t unwind(struct stepper *s, const struct stepped_thread *t,
                     struct unwound_frame *frames)
{
    struct maps maps = { 0 };
    frames[0] = (struct unwound_frame){ .pc = t->regs.rip };
    if (maps_read(t->tid, &maps, NULL) < 0)
        return 1;
    struct unwinder *unwinder = unwinder_new(s->symbols, t->tid, &maps);
    size_t depth = unwinder_walk(unwinder, &t->regs, frames, MAX_UNWOUND_FRAMES);
    unwinder_free(unwinder);
    maps_free(&maps);
    return depth;
}

/* Roots the graph where the thread's stack begins. */
static void seed_graph(struct stepper *s, struct stepped_thread *t)
{
    struct unwound_frame *frames = xcalloc(MAX_UNWOUND_FRAMES, sizeof(*frames));
    size_t depth = unwind(s, t, frames);
    struct place site = { 0 };
    for (size_t i = depth; i-- > 0;) {
        const struct unwound_frame *frame = &frames[i], *caller = frame + 1;
        /* A return address may lie just past its function, so the byte before it stands in. */
        struct location inside = count_locate(t, frame->pc - (i > 0 && !frame->interrupted));
        if (i == depth - 1 || !frame->cfa) {
            graph_close_all(&t->graph);
            graph_seed(&t->graph, FRAME_ROOT, &inside, site, 0, 0);
        } else if (caller->interrupted) {
            graph_seed(&t->graph, FRAME_HANDLER, &inside, site, frame->cfa, 0);
        } else {
            graph_seed(&t->graph, FRAME_CALL, &inside, site, frame->cfa - sizeof(uint64_t),
                       caller->pc);
        }
        site = inside.place;
    }
    free(frames);
}

void count_prepare(struct stepper *s, struct stepped_thread *t)
{
    instruction_read(&t->insn, t->tid, t->process->memory_fd, &t->regs);
    t->at = count_locate(t, t->regs.rip);
    if (s->counting && !t->process->before_exec && !t->graph.frames.count)
        seed_graph(s, t);
}

static void count_jump(struct stepper *s, struct stepped_thread *t)
{
    const struct instruction *insn = &t->insn;
    bool conditional = insn->model.branch == MODEL_BRANCH_CONDITIONAL;
    bool taken = !conditional || instruction_jumped(insn, &t->regs);
    struct location to = count_locate(t, taken ? t->regs.rip : insn->target);
    bool indirect = insn->model.branch == MODEL_BRANCH_INDIRECT;
    if (taken && !graph_jump(&t->graph, &t->at, &to, t->regs.rsp, indirect) && !conditional)
        return;
    bool in_stub = t->graph.frames.items[t->graph.frames.count - 1].kind == FRAME_SKIPPED;
    if (!s->options.collect_jumps || !t->graph.collecting || in_stub)
        return;
    struct profile_jump_counts *counts =
        table_at(&t->graph.part->jumps, &(struct tally_jump){ t->at.place, to.place });
    counts->taken += taken;
    counts->executed += conditional;
}

static void count_flow(struct stepper *s, struct stepped_thread *t)
{
    if (t->insn.kind == INSTRUCTION_JUMP) {
        count_jump(s, t);
    } else if (t->insn.kind == INSTRUCTION_CALL) {
        struct location to = count_locate(t, t->regs.rip);
        graph_call(&t->graph, &t->at, &to, t->regs.rsp, t->insn.next_pc);
    } else if (t->insn.kind == INSTRUCTION_RETURN) {
        struct location to = count_locate(t, t->regs.rip);
        graph_return(&t->graph, &to, t->regs.rsp);
    } else {
        return;
    }
    s->blocks++;
}

void count_instruction(struct stepper *s, struct stepped_thread *t)
{
    t->in_flight = false;
    if (!t->graph.frames.count)
        return;
    int64_t cost[EVENT_COUNT] = { 0 };
    simulator_load_for(t->simulator, graph_payer(&t->graph, &t->at));
    simulator_step(t->simulator, &t->insn, &t->regs, cost);
    graph_charge(&t->graph, &t->at, cost);
    count_flow(s, t);
}
