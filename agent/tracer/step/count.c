/* count.c - books a step: its cost through the simulator, and its flow through the frames. */
#include "agent/tracer/step/stepper.h"

#include <ucontext.h>
#include <unistd.h>

#include "agent/symbols/unwind.h"
#include "agent/tracer/step/flow.h"

enum { MAX_UNWOUND_FRAMES = 4096 };

static struct location locate(struct stepped_thread *t, uint64_t app_pc, enum approach approach)
{
    struct space *space = &t->process->space;
    struct location at = space_locate(space, t->tid, &t->regs, app_pc);
    space_assign(space, &at, graph_is_open(&t->graph) ? &graph_top(&t->graph)->function : NULL,
                 approach);
    return at;
}

static struct transition transition_to(const struct stepped_thread *t, const struct location *to)
{
    return (struct transition){ t->at.place, to, t->regs.rsp };
}

/* Stops at a root: a signal handler, or a frame whose end is not known. */
static size_t unwind(struct stepper *s, const struct stepped_thread *t,
                     struct unwound_frame *frames)
{
    struct maps maps = { 0 };
    frames[0] = (struct unwound_frame){ .pc = t->regs.rip };
    if (t->graph.stack->whole || maps_read(t->tid, &maps, NULL) < 0)
        return 1;
    struct unwinder *unwinder = unwinder_new(s->symbols, t->tid, &maps);
    size_t found = unwinder_walk(unwinder, &t->regs, frames, MAX_UNWOUND_FRAMES), depth = 1;
    unwinder_free(unwinder);
    maps_free(&maps);
    while (depth < found && frames[depth - 1].cfa && !frames[depth].interrupted)
        depth++;
    return depth;
}

/* Roots the graph where the thread's stack begins. */
static void seed_graph(struct stepper *s, struct stepped_thread *t)
{
    struct unwound_frame *frames = xcalloc(MAX_UNWOUND_FRAMES, sizeof(*frames));
    struct frame frame = { .kind = FRAME_ROOT };
    for (size_t i = unwind(s, t, frames); i-- > 0;) {
        /* A return address may lie just past its function, so the byte before it stands in. */
        struct location inside =
            space_locate(&t->process->space, t->tid, &t->regs, frames[i].pc - (i > 0));
        space_assign(&t->process->space, &inside, NULL, APPROACH_JUMP);
        frame.function = inside.function;
        frame.sp = frames[i].cfa ?: i ? frames[i - 1].cfa : t->regs.rsp;
        graph_reopen(&t->graph, &frame);
        frame =
            (struct frame){ .kind = FRAME_CALL, .site = inside.place, .return_pc = frames[i].pc };
    }
    free(frames);
}

/* After a call or a system call that ends its function, the thread stands in the next. */
void count_prepare(struct stepper *s, struct stepped_thread *t)
{
    instruction_read(&t->insn, t->tid, t->process->memory_fd, &t->regs);
    if (!s->counting || t->process->before_exec)
        return;
    if (!graph_is_open(&t->graph))
        seed_graph(s, t);
    t->at = locate(t, t->regs.rip, APPROACH_IN_SEQUENCE);
    if (t->at.executable)
        flow_run_on(&t->graph, (struct transition){ graph_top(&t->graph)->function.entry, &t->at,
                                                    t->regs.rsp });
}

static void count_run_on(struct stepped_thread *t)
{
    struct location to = locate(t, t->regs.rip, APPROACH_IN_SEQUENCE);
    if (to.executable)
        flow_run_on(&t->graph, transition_to(t, &to));
}

static void count_jump(struct stepper *s, struct stepped_thread *t)
{
    const struct instruction *insn = &t->insn;
    bool conditional = insn->model.branch == MODEL_BRANCH_CONDITIONAL;
    bool taken = !conditional || instruction_jumped(insn, &t->regs);
    bool listed = s->options.collect_jumps && graph_is_collecting(&t->graph) &&
                  t->at.function.kind != EXTENT_PLT;
    struct location to =
        locate(t, taken ? t->regs.rip : insn->target, taken ? APPROACH_JUMP : APPROACH_IN_SEQUENCE);
    bool mere =
        taken && to.executable &&
        flow_jump(&t->graph, transition_to(t, &to), insn->model.branch == MODEL_BRANCH_INDIRECT);
    if (listed && (mere || conditional))
        graph_count_jump(&t->graph, (struct tally_jump){ t->at.place, to.place }, conditional,
                         taken);
    if (!taken)
        count_run_on(t);
}

static void count_call(struct stepped_thread *t)
{
    locate(t, t->insn.next_pc, APPROACH_JUMP); /* so that the caller has it, before anyone else */
    struct location to = locate(t, t->regs.rip, APPROACH_CALL);
    if (to.executable)
        flow_call(&t->graph, transition_to(t, &to), t->insn.next_pc);
}

static void count_return(struct stepped_thread *t)
{
    struct location to = locate(t, t->regs.rip, APPROACH_JUMP);
    if (to.executable)
        flow_return(&t->graph, transition_to(t, &to));
}

static void count_flow(struct stepper *s, struct stepped_thread *t)
{
    const struct instruction *insn = &t->insn;
    enum instruction_kind kind = insn->kind;
    if (insn->loads_sp)
        flow_load_sp(&t->graph);
    if (kind == INSTRUCTION_JUMP)
        count_jump(s, t);
    else if (kind == INSTRUCTION_CALL && insn->target != insn->next_pc) /* else it only reads rip */
        count_call(t);
    else if (kind == INSTRUCTION_RETURN)
        count_return(t);
    else if (kind != INSTRUCTION_SYSTEM_CALL && kind != INSTRUCTION_INTERRUPT)
        count_run_on(t);
    s->blocks += kind == INSTRUCTION_JUMP || kind == INSTRUCTION_CALL || kind == INSTRUCTION_RETURN;
}

void count_instruction(struct stepper *s, struct stepped_thread *t)
{
    t->in_flight = false;
    if (!graph_is_open(&t->graph))
        return;
    int64_t cost[EVENT_COUNT] = { 0 };
    simulator_load_for(t->simulator, graph_payer(&t->graph, &t->at));
    simulator_step(t->simulator, &t->insn, &t->regs, cost);
    graph_charge(&t->graph, &t->at, cost);
    count_flow(s, t);
}

static uint64_t read_word(const struct stepped_thread *t, uint64_t address)
{
    uint64_t word;
    return pread(t->process->memory_fd, &word, sizeof(word), (off_t)address) == sizeof(word) ? word
                                                                                             : 0;
}

/* The handler's third argument is the context that it has interrupted. */
void count_handler_entry(struct stepped_thread *t)
{
    if (!graph_is_open(&t->graph))
        return;
    uint64_t saved = t->regs.rdx + offsetof(ucontext_t, uc_mcontext.gregs);
    struct location to = locate(t, t->regs.rip, APPROACH_CALL);
    flow_enter_handler(&t->graph, transition_to(t, &to),
                       read_word(t, saved + REG_RIP * sizeof(greg_t)),
                       read_word(t, saved + REG_RSP * sizeof(greg_t)));
}

void count_handler_exit(struct stepped_thread *t)
{
    if (!graph_is_open(&t->graph))
        return;
    const struct stack *interrupted = t->graph.stack->interrupted;
    struct location to = space_locate(&t->process->space, t->tid, &t->regs, t->regs.rip);
    space_assign(&t->process->space, &to,
                 interrupted ? &interrupted->frames.items[interrupted->frames.count - 1].function
                             : NULL,
                 APPROACH_JUMP);
    flow_leave_handler(&t->graph, transition_to(t, &to), read_word(t, t->regs.rsp));
}
