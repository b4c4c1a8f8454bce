/* links.h - every pointer that a thread has to translated code. See cache/code.h for why each
 * thread has its own. They are in three places:
 *
 *   its doors         one for each label: how a unit goes on to a label that it does not hold
 *   its nodes         the entry of the callee, and the landing in the caller
 *   its switch table  the labels that indirect jumps reach, by the low bits of their address
 *
 * Each either leads to a unit, or to a routine that comes to the runtime for one. */
#ifndef AGENT_RUNTIME_COUNT_LINKS_H
#define AGENT_RUNTIME_COUNT_LINKS_H

#include "agent/runtime/count/nodes.h"

enum { DOOR_PATIENCE = 128, SWITCH_ENTRIES = SWITCH_TABLE_BYTES / sizeof(uint64_t) };

struct door {
    uint64_t cache_pc; /* 0 until some unit of the thread's may go through it */
    uint32_t patience; /* passes that a first translation may have before the runtime is told */
    uint8_t called, called_carefully; /* see struct label */
    bool linked;
};
_Static_assert(sizeof(struct door) == DOOR_BYTES, "DOOR_BYTES");

static inline uint32_t door_offset(const struct label *label)
{
    return process.layout.doors + label_number(label) * sizeof(struct door);
}

static inline struct door *door_of(const struct thread_area *area, const struct label *label)
{
    return in_area(area, door_offset(label));
}

static inline struct label *door_label(uint32_t offset)
{
    return &functions.labels[(offset - process.layout.doors) / sizeof(struct door)];
}

/* Under the lock. Points the door of a label that is translated at its code. False if the tree must
 * first begin again. */
bool links_open(struct thread_area *area, const struct label *label);

/* The same for a unit that no door leads to. */
bool links_admit(struct thread_area *area, const struct unit *unit);

/* The rest needs no lock. */

/* Lets code jump through the label's door, whether that is linked or not. */
void links_prepare_door(struct thread_area *area, const struct label *label);
/* Whether the door leads to the label's best code. */
bool links_are_current(const struct thread_area *area, const struct label *label);
/* Gives a new context its slots. False without room. */
bool links_add_context(struct thread_area *area, uint32_t number);
/* Points a node's entry at the best code that the thread has for it. */
void links_aim(struct thread_area *area, struct node *node);
/* The label after the site of a node's call, or NULL. */
struct label *links_landing(const struct thread_area *area, uint32_t node);
/* Looks again at the functions that have been announced since the last time. */
void links_catch_up(struct thread_area *area);
/* Makes every way out of a unit lead to the runtime. */
void links_drop(struct thread_area *area);
/* For an area whose counters, doors and tree have just been emptied. */
void links_reset(struct thread_area *area);

#endif
