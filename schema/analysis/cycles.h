/* cycles.h - finds the functions that call each other. */
#ifndef SCHEMA_ANALYSIS_CYCLES_H
#define SCHEMA_ANALYSIS_CYCLES_H

#include "schema/analysis/analysis.h"

/* Sets each function's cycle, and a->cycle_count, from the arcs. */
void cycles_find(struct analysis *a);

#endif
