/* date.h - moments as people type them. */
#ifndef COMMON_DATE_H
#define COMMON_DATE_H

#include <stdint.h>

#include "common/error.h"

/* Gives nanoseconds since 1970 for: "2h" or "2 hours ago"; "now", "today" or "yesterday"; a date
 * such as 2025-01-31 or 31 Jan 2025; any day with a time, or a time alone, such as 14:05, local
 * unless Z or an offset follows; and "@1738332300". A day starts at midnight. */
int date_parse(const char *text, int64_t now_ns, int64_t *ns, struct error *err);

#endif
