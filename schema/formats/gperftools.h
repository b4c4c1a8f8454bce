/* gperftools.h - the state of reading one of the formats that pprof had before protocol buffers,
 * which gperftools, jemalloc and Go's debug pages still write.
 *
 * All have one outline: a header, stacks of bare addresses with their counts, and then text that
 * explains the addresses, as a memory map or as names. So the stacks wait until the end. */
#ifndef SCHEMA_FORMATS_GPERFTOOLS_H
#define SCHEMA_FORMATS_GPERFTOOLS_H

#include "schema/formats/import.h"

enum { GPERFTOOLS_MAX_EVENTS = 4 };

struct waiting_stack {
    size_t first, depth; /* of addresses, innermost first */
    int64_t cost[GPERFTOOLS_MAX_EVENTS];
};

struct code_range {
    uint64_t start, end, offset;
    uint32_t object;
};

struct gperftools_reader {
    struct input *in;
    struct profile *p;
    struct error *err;
    VECTOR(struct waiting_stack) stacks;
    VECTOR(uint64_t) addresses;
    uint64_t magnitudes[GPERFTOOLS_MAX_EVENTS];
    bool leaf_is_exact; /* the innermost address is no return address */
    bool named_by_go;   /* which does not name the frames of its runtime at the top */

    VECTOR(struct code_range) ranges;
    struct table positions; /* address -> profile_position; at first, those that the file names */
    const char *build;      /* what "$build" stands for in a path */
};

bool gperftools_is_cpu(const struct buffer *head);
bool gperftools_is_text(const char *head);
/* Each reads the header and the stacks, and leaves the rest of the input. */
int gperftools_read_cpu(struct gperftools_reader *r);
int gperftools_read_text(struct gperftools_reader *r);

/* Begins a stack, which takes the addresses that follow. Costs are rounded toward 0. */
int gperftools_add_stack(struct gperftools_reader *r, const long double *cost);
void gperftools_add_address(struct gperftools_reader *r, uint64_t address);
/* Takes in a line that explains addresses. Returns false if it is something else. */
bool gperftools_explain(struct gperftools_reader *r, char *line);

#endif
