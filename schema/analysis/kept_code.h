/* kept_code.h - copies of the code of profiled binaries, in the user's cache. They can be
 * disassembled when the binary has been replaced, or was in a container. A copy goes by the path
 * and the build id that a profile has for its object. Those can be forged, so where two different
 * binaries have claimed the same, neither is kept. */
#ifndef SCHEMA_ANALYSIS_KEPT_CODE_H
#define SCHEMA_ANALYSIS_KEPT_CODE_H

#include "common/cache.h"
#include "schema/profile/profile.h"

/* Adds a segment to a copy, and returns the room for its bytes. */
void *kept_code_add(struct buffer *code, uint64_t address, size_t size);
/* The bytes at a linked address, and how many follow it; or NULL. */
const uint8_t *kept_code_at(const struct buffer *code, uint64_t address, size_t *available);

bool kept_code_exists(struct cache *c, const struct profile_object *object);
void kept_code_put(struct cache *c, const struct profile_object *object, const struct buffer *code);
/* Replaces the content of code. */
bool kept_code_get(struct cache *c, const struct profile_object *object, struct buffer *code);

#endif
