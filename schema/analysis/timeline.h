/* timeline.h - a kept call's spans and waits, as slices of time that nest. */
#ifndef SCHEMA_ANALYSIS_TIMELINE_H
#define SCHEMA_ANALYSIS_TIMELINE_H

#include "schema/analysis/kept.h"

struct slice {
    uint64_t start_ns, end_ns;
    uint32_t path, depth;
    const struct call_wait *wait; /* NULL for a call */
};

typedef VECTOR(struct slice) timeline;

/* In the order of their starts, the call itself first. Each lies wholly inside the last one of a
 * lesser depth, as Perfetto demands. The caller frees them. */
timeline timeline_of(const struct kept_call *call);

#endif
