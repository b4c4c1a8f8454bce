/* simulator.c - feeds an instruction through agent/model/ in the plainest way: the fetch, then the
 * data accesses in order, then the branch. */
#include "agent/tracer/step/simulator.h"

#include <asm/processor-flags.h>

#include "agent/model/branch.h"
#include "agent/model/cache.h"
#include "common/memory.h"

struct simulator {
    bool cache_sim;
    struct cache caches[CACHE_LEVELS];
    struct branch_predictor predictor;
};

struct simulator *simulator_new(const struct options *options)
{
    struct simulator *sim = xcalloc(1, sizeof(*sim));
    sim->cache_sim = options->cache_sim;
    for (int level = 0; sim->cache_sim && level < CACHE_LEVELS; level++) {
        const struct cache_geometry *geometry = &options->caches[level];
        cache_init(&sim->caches[level], geometry, xcalloc(1, cache_bytes(geometry)));
    }
    return sim;
}

void simulator_free(struct simulator *sim)
{
    for (int level = 0; sim && level < CACHE_LEVELS; level++)
        free(sim->caches[level].tags);
    free(sim);
}

/* kind is EVENT_IR, EVENT_DR or EVENT_DW; the misses of each level come in the same order. */
static void reference(struct simulator *sim, enum event kind, uint64_t address, unsigned size,
                      int64_t *cost)
{
    cost[kind]++;
    struct cache *first = &sim->caches[kind == EVENT_IR ? CACHE_I1 : CACHE_D1];
    if (!sim->cache_sim || !cache_misses(first, address, size))
        return;
    cost[EVENT_I1MR + kind]++;
    cost[EVENT_ILMR + kind] += cache_misses(&sim->caches[CACHE_LL], address, size);
}

static void fetch(struct simulator *sim, const struct instruction *insn, int64_t *cost)
{
    reference(sim, EVENT_IR, insn->app_pc, (unsigned)(insn->next_pc - insn->app_pc), cost);
}

/* `elements` is how far a string instruction has moved since its addresses were taken. */
static void touch_data(struct simulator *sim, const struct instruction *insn, int64_t elements,
                       int64_t *cost)
{
    for (unsigned i = 0; i < insn->touch_count; i++) {
        const struct model_touch *touch = &insn->touches[i];
        reference(sim, touch->write ? EVENT_DW : EVENT_DR,
                  touch->address + (uint64_t)(elements * touch->size), touch->size, cost);
    }
}

static void branch(struct simulator *sim, const struct instruction *insn, bool taken, int64_t *cost)
{
    cost[EVENT_BC]++;
    cost[EVENT_BCM] += branch_mispredicts(&sim->predictor, insn->app_pc, taken);
}

/* The processor traps after each pass, though nothing forbids it to make several. It has no step
 * of its own for the model's last pass, which only finds that the count is zero. */
static void step_repeated(struct simulator *sim, const struct instruction *insn,
                          const struct user_regs_struct *after, int64_t *cost)
{
    bool compares = insn->model.repeat == MODEL_REPEAT_COMPARE;
    int64_t passes = (int64_t)(insn->count - (after->rcx & insn->count_mask));
    bool goes_on = true;
    for (int64_t pass = 0; pass < passes; pass++) {
        fetch(sim, insn, cost);
        branch(sim, insn, !compares, cost);
        touch_data(sim, insn, after->eflags & X86_EFLAGS_DF ? -pass : pass, cost);
        if (compares) {
            goes_on = pass + 1 < passes || instruction_compares_on(insn, after);
            branch(sim, insn, goes_on, cost);
        }
    }
    if (goes_on && after->rip != insn->app_pc) {
        fetch(sim, insn, cost);
        branch(sim, insn, compares, cost);
    }
}

void simulator_step(struct simulator *sim, const struct instruction *insn,
                    const struct user_regs_struct *after, int64_t cost[EVENT_COUNT])
{
    if (insn->model.repeat != MODEL_REPEAT_NONE) {
        step_repeated(sim, insn, after, cost);
        return;
    }
    fetch(sim, insn, cost);
    touch_data(sim, insn, 0, cost);
    cost[EVENT_GE] += insn->model.atomic;
    if (insn->model.branch == MODEL_BRANCH_CONDITIONAL) {
        branch(sim, insn, instruction_jumped(insn, after), cost);
    } else if (insn->model.branch == MODEL_BRANCH_LOCKED) {
        branch(sim, insn, false, cost);
    } else if (insn->model.branch == MODEL_BRANCH_INDIRECT) {
        cost[EVENT_BI]++;
        cost[EVENT_BIM] += branch_mispredicts_indirect(&sim->predictor, insn->app_pc, after->rip);
    }
}
