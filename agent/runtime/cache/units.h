/* units.h - the translated code that there is: its records for the agent, what it was made from,
 * and the points at which a thread can be taken out of it. Under the lock, unless said otherwise.
 */
#ifndef AGENT_RUNTIME_CACHE_UNITS_H
#define AGENT_RUNTIME_CACHE_UNITS_H

#include "agent/runtime/cache/code.h"
#include "agent/runtime/cache/functions.h"

struct unit {
    struct function *function;
    struct unit *older;
    uint32_t *exits; /* the labels whose doors it goes through, up to a 0 */
    uint64_t hash;   /* of the program's bytes */
    uint32_t number, bytes, epoch;
    bool hot, checked;
    bool apart; /* it is for a single step, and no label leads to it */
    bool retired;
};

/* A place in a unit where the program's state can be had: an instruction that may fault, or a poll.
 */
struct point {
    uint32_t cache_offset;
    uint32_t block : 24, completed : 8; /* instructions */
    uint8_t swapped;                    /* see x86/emit.h */
    uint8_t parked;                     /* a register whose value is out of the way, or REG_NONE */
    uint8_t simulated;                  /* probes */
    bool counted : 1;                   /* the thread is at the block's second vertex */
    bool flags_parked : 1;
    bool checking : 1; /* it reads the program's code, to compare it */
    bool repeats : 1;  /* the passes that rcx still asks for have been counted */
};

/* Throws away all that is known about code, and begins again. */
void units_open(void);
/* Whether it is time to flush: much is out of date, or memory or some table is nearly full. */
bool units_want_flush(void);
bool units_are_mostly_garbage(void);
/* Their share of process_memory_used(). */
uint64_t units_charged(void);
/* Whether nothing more may be made. That takes a flush that could not be had, so the process then
 * leaves. */
bool units_are_exhausted(void);

/* Writes the graph's records, and gives its chords their counters. */
struct unit *unit_begin(void);
/* Publishes it. `exits` are copied. */
void unit_end(struct unit *unit, const uint32_t *exits, unsigned exit_count, uint64_t hash);
void unit_retire(struct unit *unit);
enum unit_verdict { UNIT_SAME, UNIT_CHANGED, UNIT_UNFIT };
enum unit_verdict unit_compare(const struct unit *unit);
uint64_t hash_code(uint64_t hash, const void *bytes, size_t size);

/* Points are added in the order of their addresses, to the hot code's list or the other. Returns
 * its number. */
uint32_t point_add(bool hot, struct point point);
/* A new meter, whose count is at this offset in each area. */
uint32_t meter_add(uint32_t block, unsigned insn, unsigned what);
/* The same, but one for each such count. */
uint32_t meter_at(uint32_t block, unsigned insn, unsigned what);
/* The one for the indirect jumps from a block's last instruction to a place. */
uint32_t meter_for_jump(uint32_t block, arena_place target);

/* The rest needs no lock. */

/* False if there is none. */
bool point_find(uint64_t cache_pc, uint32_t *number);
const struct point *point_numbered(uint32_t number);
struct unit *unit_of_block(uint32_t block);
/* The address of a block's instruction, or of what follows its last. */
uint64_t block_insn_pc(uint32_t block, unsigned insn);

static inline bool label_is_translated(const struct label *label)
{
    return label->unit && !label->unit->retired;
}

static inline const struct arena_unit *unit_record(const struct unit *unit)
{
    return (const struct arena_unit *)in_arena(process.layout.units) + unit->number;
}

static inline const struct arena_edge *unit_edges(const struct unit *unit)
{
    return (const struct arena_edge *)in_arena(process.layout.edges) +
           unit_record(unit)->first_edge;
}

static inline const struct arena_block *block_record(uint32_t block)
{
    return (const struct arena_block *)in_arena(process.layout.blocks) + block;
}

static inline const struct arena_insn *insn_record(uint32_t insn)
{
    return (const struct arena_insn *)in_arena(process.layout.insns) + insn;
}

static inline uint64_t unit_block_pc(const struct unit *unit, const struct arena_block *block)
{
    return unit->function->app_pc + (block->place - unit->function->place);
}

#endif
