/* export.h - a profile in other programs' formats. Each writer appends the sum of all its parts. */
#ifndef SCHEMA_FORMATS_EXPORT_H
#define SCHEMA_FORMATS_EXPORT_H

#include "common/buffer.h"
#include "schema/profile/profile.h"

void export_callgrind(const struct profile *p, struct buffer *out);
void export_cachegrind(const struct profile *p, struct buffer *out);
/* pprof's samples pair a stack with a line. Where the pair is unknown, the first keeps the stack,
 * and the second the line. */
void export_pprof(const struct profile *p, struct buffer *out);
void export_pprof_lines(const struct profile *p, struct buffer *out);
/* Keeps the parts apart. */
void export_json(const struct profile *p, struct buffer *out);

/* These have room for one event, given by its column. Folded stacks have no place to say that they
 * are estimated, so that is returned. */
bool export_folded(const struct profile *p, uint32_t event, struct buffer *out);
void export_svg(const struct profile *p, uint32_t event, struct buffer *out);
/* Leaves out the functions that cost less than `threshold` (0 to 1) of the total. */
void export_dot(const struct profile *p, uint32_t event, double threshold, struct buffer *out);
/* The calls that --each-call kept, or only the one that `call` names, for Perfetto. */
int export_trace(const struct profile *p, const char *call, struct buffer *out, struct error *err);

#endif
