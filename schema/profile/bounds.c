#include "schema/profile/profile.h"

void profile_bound_inclusive(const struct profile *p, struct profile_part *part)
{
    int64_t totals[PROFILE_MAX_EVENTS] = { 0 };
    struct table own;
    table_init(&own, sizeof(uint64_t), p->event_count * sizeof(int64_t));
    uint64_t function = 0;
    uint32_t own_row = TABLE_NONE;
    for (uint32_t row = 0; row < part->self.count; row++) {
        const struct profile_position *position = table_key(&part->self, row);
        if (own_row == TABLE_NONE || position->function != function) {
            function = position->function;
            own_row = table_intern(&own, &function);
        }
        cost_add(table_value(&own, own_row), table_value(&part->self, row), p->event_count);
    }
    for (uint32_t row = 0; row < own.count; row++) {
        table_intern(&part->inclusive, table_key(&own, row));
        cost_add(totals, table_value(&own, row), p->event_count);
    }
    for (uint32_t row = 0; row < part->inclusive.count; row++) {
        int64_t *cost = ((struct profile_inclusive *)table_value(&part->inclusive, row))->cost;
        const int64_t *self = table_at(&own, table_key(&part->inclusive, row));
        for (uint32_t event = 0; event < p->event_count; event++) {
            cost[event] = cost[event] < self[event] ? self[event] : cost[event];
            cost[event] = cost[event] > totals[event] ? totals[event] : cost[event];
        }
    }
    table_free(&own);
}
