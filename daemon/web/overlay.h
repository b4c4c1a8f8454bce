/* overlay.h - the call trees of two profiles as one. */
#ifndef DAEMON_WEB_OVERLAY_H
#define DAEMON_WEB_OVERLAY_H

#include "schema/analysis/diff.h"
#include "schema/analysis/metric.h"
#include "schema/analysis/tree.h"

struct overlay_side {
    const struct tree *tree;
    const struct metric *metric;
};

/* A table of profile_path, whose function is a row of the diff, -> double[DIFF_SIDES]. Row 0 is the
 * root. Tools and systems name the code that starts a program differently, which would leave no
 * path in common: where they do, that code is left out, and *trimmed set. The caller frees it. */
struct table overlay_trees(const struct diff *d, const struct overlay_side *sides, bool *trimmed);

#endif
