/* options.h - how a target is profiled: the OPTIONS of `run`, `attach` and `on`. */
#ifndef SCHEMA_OPTIONS_H
#define SCHEMA_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

#include "common/memory.h"
#include "schema/events.h"

enum engine_kind { ENGINE_TRANSLATE, ENGINE_STEP };
enum systime_unit { SYSTIME_OFF, SYSTIME_MSEC, SYSTIME_USEC, SYSTIME_NSEC };

/* What happens at the outermost entry or exit of a function whose name matches a pattern. */
enum function_action {
    FUNCTION_TOGGLE_COLLECT = 1 << 0,
    FUNCTION_DUMP_BEFORE = 1 << 1,
    FUNCTION_DUMP_AFTER = 1 << 2,
    FUNCTION_ZERO_BEFORE = 1 << 3,
    FUNCTION_SKIP = 1 << 4,
};

struct function_rule {
    char *pattern; /* with * and ?, for the whole displayed name */
    enum function_action action;
};

struct options {
    enum engine_kind engine;
    double sample_budget; /* the share of overhead that sampling may cost; 0 for exact counting */
    bool wall;            /* sample waiting threads too */
    bool call_paths;
    bool cache_sim, branch_sim, collect_jumps, collect_bus;
    enum systime_unit collect_systime;
    struct cache_geometry caches[CACHE_LEVELS]; /* always valid with cache_sim */
    bool separate_threads;
    bool instr_atstart, collect_atstart;
    VECTOR(struct function_rule) rules;
    uint64_t dump_every_blocks;
    uint64_t max_memory; /* bytes for each process; 0 picks a cap within its cgroup's headroom */
    bool allow_seccomp;
    bool follow_exec;
    bool hold_exit; /* a process that ends waits until its last counts have been written */
};

/* The events that these options ask for. */
static inline uint32_t options_events(const struct options *o)
{
    uint32_t events = EVENT_BIT(EVENT_IR);
    if (o->cache_sim)
        events |= EVENTS_CACHE;
    if (o->branch_sim)
        events |= EVENTS_BRANCH;
    if (o->collect_bus)
        events |= EVENT_BIT(EVENT_GE);
    if (o->collect_systime != SYSTIME_OFF)
        events |= EVENT_BIT(EVENT_SYS_COUNT) | EVENT_BIT(EVENT_SYS_TIME);
    if (o->collect_systime == SYSTIME_NSEC)
        events |= EVENT_BIT(EVENT_SYS_CPU_TIME);
    return events;
}

#endif
