/* spares.h - arenas that outlast their stay, so that code is translated once.
 *
 * When a process is switched off, its arena waits for the next `on`. When a forked child ends, its
 * arena waits for the next child of the same parent. Either then begins with all the code, the
 * counters and the trees that are there, and the agent goes on from the same baselines.
 *
 * A child for which there is none gets a copy of its parent's code, which becomes a spare first.
 *
 * A spare is a stay that has ended. The list of them is under counts_lock. */
#ifndef AGENT_TRACER_TRANSLATE_SPARES_H
#define AGENT_TRACER_TRANSLATE_SPARES_H

#include "agent/tracer/translate/translator.h"

/* Harvests a stay that has ended, and keeps it if its arena can serve another. Needs counts_lock.
 */
void spares_retire(struct stay *stay);
/* Copies the code of a parent that has just forked, unless its child will find a spare. The copy is
 * dropped if another thread takes the runtime's lock meanwhile, which moves `lockings` on. */
void spares_provide(const struct stay *parent, uint64_t lockings);
/* Gives the stay a spare arena and all that is known about it, if the process has asked for one and
 * there is one that fits. */
bool spares_take(struct stay *stay);
/* Sends that to the process, once it is ready for use. Does nothing if none was taken. */
void spares_send(struct stay *stay);
/* A process is about to change its privileges. A compromised process could leave any code behind,
 * so no arena passes between the times before and after. */
void spares_end_lineage(struct stay *stay);

/* These need counts_lock. */

/* Adds the counts that are still in spares. */
void spares_harvest(struct translator *tr, struct tally *tally);
/* Frees those that have waited too long, or take memory that the target needs. */
void spares_expire(struct translator *tr);
void spares_free(struct translator *tr);

#endif
