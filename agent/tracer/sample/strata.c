#include "agent/tracer/sample/strata.h"

/* Enough stacks to even out the bursts of the clocks; and so many of their samples without a halt
 * that the old stacks say nothing of them. */
enum { MAX_STACKS = 128, MAX_SAMPLES_UNSEEN = 2048, MAX_STRATA = 256 };

struct held_stack {
    pid_t tid;
    struct stack stack;
};

struct stratum {
    int64_t cpu_ns;
    uint64_t samples_unseen; /* of the clocks, since the last stack */
    VECTOR(struct held_stack) stacks;
    bool halted; /* they are all of one kind */
};

struct strata {
    struct table table; /* uint64_t -> stratum */
};

struct strata *strata_new(void)
{
    struct strata *s = xcalloc(1, sizeof *s);
    table_init(&s->table, sizeof(uint64_t), sizeof(struct stratum));
    return s;
}

static void drop_stacks(struct stratum *s)
{
    for (size_t i = 0; i < s->stacks.count; i++)
        vector_free(&s->stacks.items[i].stack.frames);
    vector_free(&s->stacks);
    s->halted = false;
}

void strata_free(struct strata *s)
{
    if (!s)
        return;
    for (uint32_t row = 0; row < s->table.count; row++)
        drop_stacks(table_value(&s->table, row));
    table_free(&s->table);
    free(s);
}

/* The syscall instruction leaves the address that it returns to in rcx. */
uint64_t stratum_of(const struct user_regs_struct *regs)
{
    return regs->rcx == regs->rip ? regs->rip : 0;
}

static struct stratum *stratum_at(struct strata *s, uint64_t key)
{
    bool fits = s->table.count < MAX_STRATA || table_find(&s->table, &key) != TABLE_NONE;
    return table_at(&s->table, &(uint64_t){ fits ? key : UINT64_MAX });
}

static void share_out(struct stratum *s, struct strata_sink sink)
{
    for (size_t i = 0; s->cpu_ns && i < s->stacks.count; i++) {
        int64_t cpu_ns = s->cpu_ns / (int64_t)(s->stacks.count - i);
        sink.take(sink.context, s->stacks.items[i].tid, &s->stacks.items[i].stack, cpu_ns,
                  s->halted);
        s->cpu_ns -= cpu_ns;
    }
    drop_stacks(s);
}

bool strata_add_time(struct strata *s, uint64_t key, int64_t cpu_ns, struct strata_sink sink)
{
    struct stratum *stratum = stratum_at(s, key);
    if (++stratum->samples_unseen > MAX_SAMPLES_UNSEEN ||
        (!stratum->halted && stratum->stacks.count == MAX_STACKS))
        share_out(stratum, sink);
    stratum->cpu_ns += cpu_ns;
    return !stratum->halted;
}

void strata_add_stack(struct strata *s, uint64_t key, pid_t tid, const struct stack *stack,
                      bool halted, struct strata_sink sink)
{
    struct stratum *stratum = stratum_at(s, key);
    if (halted && !stratum->halted)
        drop_stacks(stratum);
    if (stratum->stacks.count == MAX_STACKS)
        share_out(stratum, sink);
    struct held_stack held = { tid, { .complete = stack->complete } };
    for (size_t i = 0; i < stack->frames.count; i++)
        vector_push(&held.stack.frames, stack->frames.items[i]);
    vector_push(&stratum->stacks, held);
    stratum->halted = halted;
    stratum->samples_unseen = 0;
}

void strata_settle(struct strata *s, struct strata_sink sink)
{
    for (uint32_t row = 0; row < s->table.count; row++)
        share_out(table_value(&s->table, row), sink);
}
