/* profiles.h - from a PROFILE argument to a profile, and from a profile to the store. */
#ifndef SCHEMA_PROTOCOL_PROFILES_H
#define SCHEMA_PROTOCOL_PROFILES_H

#include "schema/formats/import.h"
#include "schema/protocol/client.h"

/* Loads a file in any format that can be imported, which needs no daemon; or an id or its prefix,
 * `last`, `last~N` or a selector, from where client_open_store(hub) leads. hub may be NULL. The
 * caller owns *out. */
int profile_open(const char *argument, const char *hub, struct profile **out, struct error *err);
/* The same, but of a text file it keeps only this much, which is faster and smaller. */
int profile_open_with(const char *argument, const char *hub, enum import_detail detail,
                      struct profile **out, struct error *err);
/* Whether profile_open() takes an argument for a file; and the opening of one. */
bool profile_names_file(const char *argument);
int profile_open_file(const char *path, enum import_detail detail, struct profile **out,
                      struct error *err);
/* As profile_open(), over an open client, and never from a file. */
int profile_fetch(struct client *c, const char *reference, struct profile **out, struct error *err);
/* The same, unless the reference still means what it did when this gave `edition`: *out is then
 * NULL, and the store has read no profile. Start with "". */
#define PROFILE_EDITION_SIZE 32
int profile_fetch_newer(struct client *c, const char *reference, char edition[PROFILE_EDITION_SIZE],
                        struct profile **out, struct error *err);
/* Adds a reference to the parameters of a call. The times in a selector are worked out here, where
 * the user's time zone is known. */
int profile_reference(cJSON *params, const char *reference, struct error *err);

/* Gives p a new id, in p->meta.id, and stores it with this machine's daemon. */
int profile_store(struct profile *p, struct error *err);

#endif
