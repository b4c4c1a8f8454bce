/* simulator.c - feeds an instruction through agent/model/ in the plainest way: the fetch, then the
 * data accesses in order, then the branch. */
#include "agent/tracer/step/simulator.h"

#include <asm/processor-flags.h>
#include <string.h>

#include "agent/model/branch.h"
#include "agent/model/hierarchy.h"
#include "common/memory.h"

struct simulator {
    struct hierarchy *caches; /* or NULL */
    struct branch_predictor predictor;
    bool cache_use;
    /* The caches keep rows, so an instruction's is allocated by itself, and lasts until a flush. */
    struct table rows; /* place -> int64_t * */
    int64_t *row;      /* of the instruction at hand */
    int64_t nobodys[EVENT_COUNT];
};

struct simulator *simulator_new(const struct options *options)
{
    struct simulator *sim = xcalloc(1, sizeof(*sim));
    struct hierarchy_options wanted = { .write_back = options->simulate_wb,
                                        .prefetch = options->simulate_hwpref,
                                        .use = options->cache_use };
    memcpy(wanted.caches, options->caches, sizeof wanted.caches);
    if (options->cache_sim)
        sim->caches = hierarchy_init(&wanted, xcalloc(1, hierarchy_bytes(&wanted)));
    sim->cache_use = sim->caches && wanted.use;
    sim->row = sim->nobodys;
    table_init(&sim->rows, sizeof(struct place), sizeof(int64_t *));
    return sim;
}

static void forget_rows(struct simulator *sim)
{
    for (uint32_t i = 0; i < sim->rows.count; i++)
        free(*(int64_t **)table_value(&sim->rows, i));
    table_free(&sim->rows);
    sim->row = sim->nobodys;
}

void simulator_free(struct simulator *sim)
{
    if (!sim)
        return;
    forget_rows(sim);
    free(sim->caches);
    free(sim);
}

void simulator_load_for(struct simulator *sim, const struct place *place)
{
    sim->row = sim->nobodys;
    if (sim->cache_use && place) {
        int64_t **row = table_at(&sim->rows, place);
        sim->row = *row = *row ?: xcalloc(EVENT_COUNT, sizeof **row);
    }
}

void simulator_flush(struct simulator *sim, struct graph *graph)
{
    if (!sim->rows.count)
        return;
    hierarchy_flush(sim->caches);
    for (uint32_t i = 0; i < sim->rows.count; i++) {
        int64_t *row = *(int64_t **)table_value(&sim->rows, i);
        for (int event = 0; event < EVENT_COUNT; event++)
            row[event] = EVENTS_CACHE_USE & EVENT_BIT(event) ? row[event] : 0;
        graph_charge_self(graph, table_key(&sim->rows, i), row);
    }
    forget_rows(sim);
}

/* kind is EVENT_IR, EVENT_DR or EVENT_DW; the misses of each level come in the same order. */
static void reference(struct simulator *sim, enum event kind, uint64_t address, unsigned size,
                      int64_t *cost)
{
    cost[kind]++;
    if (!sim->caches)
        return;
    enum reach reach = kind == EVENT_IR   ? hierarchy_fetch(sim->caches, address, size, 1, sim->row)
                       : kind == EVENT_DR ? hierarchy_read(sim->caches, address, size, sim->row)
                                          : hierarchy_write(sim->caches, address, size, sim->row);
    cost[EVENT_I1MR + kind] += reach >= REACH_LAST_LEVEL;
    cost[EVENT_ILMR + kind] += reach >= REACH_MEMORY;
    cost[EVENT_ILDMR + kind] += reach >= REACH_WRITE_BACK;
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
