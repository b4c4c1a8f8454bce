/* summary.h - what the control commands print of a profile. None of it needs a heavy library. */
#ifndef CTL_VIEW_SUMMARY_H
#define CTL_VIEW_SUMMARY_H

#include <stdio.h>

#include "schema/profile/profile.h"

/* The end of a run: totals, times, the hottest functions, and Cachegrind's table if simulated. */
void summary_print(FILE *out, const struct profile *p);
/* What `livegrind report` shows without options. */
void report_print_default(FILE *out, const struct profile *p, bool json);

#endif
