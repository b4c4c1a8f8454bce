/* units.h - durations and sizes as people type them. */
#ifndef COMMON_UNITS_H
#define COMMON_UNITS_H

#include <stdint.h>

#include "common/error.h"

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)

/* "250ms", "1.5s", "10 min", "1h30m", "30d" or "2w", in either case. A bare number is seconds. */
int units_parse_duration(const char *text, int64_t *ns, struct error *err);
/* "512", "64k", "1.5G" or "10 GiB", in either case, and all in powers of 1024. */
int units_parse_size(const char *text, uint64_t *bytes, struct error *err);

#endif
