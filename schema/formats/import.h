/* import.h - the readers of other programs' formats. Each fills a new profile, which is of no use
 * after a failure. */
#ifndef SCHEMA_FORMATS_IMPORT_H
#define SCHEMA_FORMATS_IMPORT_H

#include "schema/analysis/cost.h"
#include "schema/formats/input.h"
#include "schema/profile/profile.h"

/* How much of each position to keep. Less is faster and smaller. */
enum import_detail { DETAIL_INSTRUCTIONS, DETAIL_LINES, DETAIL_FUNCTIONS };

/* What a Callgrind or Cachegrind file says about itself, for the tools that repeat it. The strings
 * belong to the profile. */
struct callgrind_header {
    VECTOR(const char *) descriptions;         /* of the first part */
    const char *creator, *pid, *part, *thread; /* or NULL */
    int64_t summary[PROFILE_MAX_EVENTS]; /* as stated, over all parts; it need not be the sum */
    bool has_calls, has_totals;
    bool short_rows;  /* its lines leave out the zeroes at their end */
    bool empty_files; /* an unknown file is written as nothing, not as ??? */
};

struct import_request {
    enum import_detail detail;
    struct callgrind_header *header; /* optional; the caller zeroes it, and frees descriptions */
};

/* profile_load(), with a say in what is kept. */
int import_file(const char *path, const struct import_request *request, struct profile **out,
                struct error *err);

#define IMPORT_NO_PROFILE                                                                        \
    "no profile that livegrind can read; it reads its own, Callgrind's, Cachegrind's, pprof's, " \
    "gperftools' and folded stacks"

/* Reads Cachegrind's files too. */
int import_callgrind(struct input *in, const struct import_request *request, struct profile *p,
                     struct error *err);
int import_folded(struct input *in, struct profile *p, struct error *err);
int import_pprof(struct input *in, struct profile *p, struct error *err);
bool import_is_gperftools(const struct input *in);
int import_gperftools(struct input *in, struct profile *p, struct error *err);

/* The engine of a profile from any of pprof's formats. */
#define IMPORT_PPROF_ENGINE "pprof"
enum { IMPORT_MAX_PPROF_BYTES = 256 << 20 };

/* Those formats may know code only by its offset in a file. It becomes a function "FILE+0xOFFSET",
 * until the binary is asked. */
struct profile_position import_nameless(struct profile *p, uint32_t object, uint64_t offset);
/* The offset that a function stands for, or 0 if it is not one of those. */
uint64_t import_nameless_offset(const struct profile *p, const struct profile_function *f);

/* Adds what was spent with these frames, outermost first, on the stack. There may be none. */
void import_stack(struct profile *p, struct profile_part *part,
                  const struct profile_position *frames, size_t depth, const int64_t *cost);

/* Keeps the sum of the magnitudes of counts within 63 bits, so that no sum of them overflows. */
static inline bool import_admit(uint64_t *magnitude, int64_t count)
{
    *magnitude += cost_magnitude(count);
    return *magnitude <= INT64_MAX;
}

#endif
