/* pprof_pack.h - packs pprof's messages, and numbers its strings, functions and locations.
 *
 * A Profile is only repeated fields, and messages that follow each other are merged, so each
 * sample, location and string is packed by itself as soon as it is known. */
#ifndef SCHEMA_FORMATS_PPROF_PACK_H
#define SCHEMA_FORMATS_PPROF_PACK_H

#include "common/buffer.h"
#include "schema/profile/profile.h"

struct pprof_pack {
    const struct profile *p;
    uint32_t type_count;    /* the events, and perhaps the weights for Go's compiler after them */
    struct table strings;   /* const char *; rows are pprof's indexes */
    struct table functions; /* a position with only function and file; ids are rows + 1 */
    struct table locations; /* a position with no address */
    struct buffer packed;
};

/* Begins with all that is not a sample. */
void pprof_pack_begin(struct pprof_pack *w, const struct profile *p, bool with_weights);
/* text must outlive w. */
void pprof_pack_comment(struct pprof_pack *w, const char *text);
/* The id of a position. Line 0 is the unknown one. Each inlined call becomes a frame. */
uint64_t pprof_pack_location(struct pprof_pack *w, struct profile_position at);
/* Locations are innermost first, and there is a value for each type. Zeroes alone are left out. */
void pprof_pack_sample(struct pprof_pack *w, const uint64_t *locations, size_t depth,
                       const int64_t *values);
/* Appends the gzipped file to out, and frees w. */
void pprof_pack_end(struct pprof_pack *w, struct buffer *out);

/* Whether the profile is of a Go program, and lacks the sample type that Go's compiler reads. */
bool pprof_wants_weights(const struct profile *p);
void pprof_pack_weights(struct pprof_pack *w);

#endif
