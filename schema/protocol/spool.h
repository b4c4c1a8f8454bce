/* spool.h - dumps on their way to the store, one file in livegrind's format for each.
 *
 * Once spool_write() has returned, the dump is safe and its author may forget it: the daemon stores
 * whatever it finds in the spool, as belonging to the file's owner, and then removes the file.
 * `profile.put` only makes that happen at once, and says how it went. */
#ifndef SCHEMA_PROTOCOL_SPOOL_H
#define SCHEMA_PROTOCOL_SPOOL_H

#include <stdbool.h>

#include "common/buffer.h"
#include "common/error.h"

#define SPOOL_SUFFIX ".profile"
#define SPOOL_PARTIAL ".partial" /* while it is written */
#define SPOOL_REFUSED ".refused" /* added to the name of what the daemon cannot read */
#define PROFILE_ID_LENGTH 24

/* A new random id, in hexadecimal. */
void profile_id_new(char id[PROFILE_ID_LENGTH + 1]);
bool profile_id_valid(const char *id);

bool spool_name_ends(const char *name, const char *suffix);

/* Writes and syncs the profile whose meta.id is id. On failure nothing is left behind. */
int spool_write(const char *id, const struct buffer *body, struct error *err);

#endif
