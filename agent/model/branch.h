/* branch.h - the simulated branch predictors. Freestanding. The translator's inlined fast paths
 * depend on this layout. */
#ifndef AGENT_MODEL_BRANCH_H
#define AGENT_MODEL_BRANCH_H

#include <stdbool.h>
#include <stdint.h>

enum { BRANCH_ROWS = 128, BRANCH_HISTORIES = 128, BRANCH_TARGETS = 512 };
enum { BRANCH_WEAKLY_TAKEN = 2, BRANCH_STRONGLY_TAKEN = 3 };

/* All zeroes at the start. */
struct branch_predictor {
    uint8_t counters[BRANCH_ROWS * BRANCH_HISTORIES]; /* each 0 to 3 */
    uint64_t targets[BRANCH_TARGETS];                 /* [address % 512]: where it went last */
    uint32_t history; /* the last seven conditional branches, the latest in bit 0 */
};

/* Two rows are interleaved, so a history that is kept doubled fills a byte and needs no mask. */
static inline unsigned branch_counter(uint64_t app_pc, unsigned history)
{
    return app_pc % BRANCH_ROWS / 2 * 2 * BRANCH_HISTORIES + 2 * history + app_pc % 2;
}

/* Each of these judges the prediction for the branch at app_pc, and then learns the outcome. */
bool branch_mispredicts(struct branch_predictor *p, uint64_t app_pc, bool taken);
bool branch_mispredicts_indirect(struct branch_predictor *p, uint64_t app_pc, uint64_t target);

#endif
