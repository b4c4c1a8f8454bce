/* namer.h - turns places into the functions and positions of one profile. It works in two passes,
 * so that each object is asked once: note every place, resolve, then look the places up.
 * One namer exists at a time; namer_new() waits for the last to be freed. */
#ifndef AGENT_SYMBOLS_NAMER_H
#define AGENT_SYMBOLS_NAMER_H

#include "agent/symbols/symbols.h"
#include "schema/profile/profile.h"

struct namer;

struct namer *namer_new(struct symbols *s, struct profile *profile, bool lines);
void namer_free(struct namer *n);

void namer_note_function(struct namer *n, struct place place);
void namer_note_position(struct namer *n, struct place place);
/* A place that was called. Where nothing else is known, a function is taken to start there. */
void namer_note_entry(struct namer *n, struct place place);
/* Where nothing else is known, the code from `start` on is part of the function at another place.
 */
void namer_note_stretch(struct namer *n, struct place start, struct place function);
void namer_resolve(struct namer *n);

uint32_t namer_function(struct namer *n, struct place place);
struct profile_position namer_position(struct namer *n, struct place place);
/* False if two objects turned out to be copies of one, so that two places may share a position. */
bool namer_is_one_to_one(const struct namer *n);

#endif
