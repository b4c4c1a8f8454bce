/* intake.h - the ways into the store: `profile.put`, and the spool. Profiles that arrive together
 * share one commit, so throughput does not hang on how long a commit takes. */
#ifndef DAEMON_ARCHIVE_INTAKE_H
#define DAEMON_ARCHIVE_INTAKE_H

#include "daemon/archive/archive.h"

struct intake *intake_new(void);
void intake_free(struct intake *intake);

int intake_put(struct archive_call *call, struct error *err);
/* Stores what is in the spool. What cannot be stored now stays there; a file that is no profile is
 * renamed, and tried once more by each later daemon. Failures go to the log. */
void intake_sweep(struct archive *a);

#endif
