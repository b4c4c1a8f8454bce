/* changes.h - the functions whose cost per call moved between one release and the next. */
#ifndef DAEMON_ARCHIVE_CHANGES_H
#define DAEMON_ARCHIVE_CHANGES_H

#include "daemon/archive/archive.h"

/* The method `profile.changes`. docs/reference/history.md describes its result. */
int changes_compute(struct archive_call *call, struct error *err);

#endif
