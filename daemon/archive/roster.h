/* roster.h - when a hub last heard from each host. Sightings gather in memory and reach the store
 * together, so a large fleet's heartbeats cost a few commits. */
#ifndef DAEMON_ARCHIVE_ROSTER_H
#define DAEMON_ARCHIVE_ROSTER_H

#include "daemon/archive/archive.h"

struct roster *roster_new(void);
void roster_free(struct roster *roster);

void roster_note(struct archive *a, const char *host);
/* The keeper calls this, soon after a note. */
int roster_flush(struct archive *a, struct error *err);
/* The method `hosts.list`. */
int roster_list(struct archive_call *call, struct error *err);

#endif
