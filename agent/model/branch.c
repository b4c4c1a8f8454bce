/* branch.c - two-bit saturating counters under a global history, and a last-target table. */
#include "agent/model/branch.h"

bool branch_mispredicts(struct branch_predictor *p, uint64_t app_pc, bool taken)
{
    uint8_t *counter = &p->counters[branch_counter(app_pc, p->history % BRANCH_HISTORIES)];
    bool predicted = *counter >= BRANCH_WEAKLY_TAKEN;
    if (taken && *counter < BRANCH_STRONGLY_TAKEN)
        ++*counter;
    else if (!taken && *counter > 0)
        --*counter;
    p->history = (p->history * 2 + taken) % BRANCH_HISTORIES;
    return predicted != taken;
}

bool branch_mispredicts_indirect(struct branch_predictor *p, uint64_t app_pc, uint64_t target)
{
    uint64_t *last = &p->targets[app_pc % BRANCH_TARGETS];
    bool missed = *last != target;
    *last = target;
    return missed;
}
