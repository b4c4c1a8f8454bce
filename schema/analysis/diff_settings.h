/* diff_settings.h - what, other than the program, can make two profiles differ. */
#ifndef SCHEMA_ANALYSIS_DIFF_SETTINGS_H
#define SCHEMA_ANALYSIS_DIFF_SETTINGS_H

#include "schema/analysis/diff.h"

/* Fills d->warnings. What either profile does not record is not compared. */
void diff_compare_settings(struct diff *d);

#endif
