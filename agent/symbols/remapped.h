/* remapped.h - text that a program has copied to other memory at the same address, to have it on
 * huge pages. It is known by the mappings of its object around it, and by its bytes. */
#ifndef AGENT_SYMBOLS_REMAPPED_H
#define AGENT_SYMBOLS_REMAPPED_H

#include "agent/symbols/image.h"

/* The object whose text is in a mapping that no ELF file backs, or NULL. `generated` is the image
 * of the process's generated code. Needs symbols.opening. */
struct image *remapped_find(struct symbols *s, struct image *generated, pid_t tid,
                            const struct mapping *mapping, uint64_t *bias);

#endif
