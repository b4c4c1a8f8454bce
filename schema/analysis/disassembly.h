/* disassembly.h - a function's instructions, read from its binary. Needs Capstone, Zydis, libelf,
 * libdw.
 */
#ifndef SCHEMA_ANALYSIS_DISASSEMBLY_H
#define SCHEMA_ANALYSIS_DISASSEMBLY_H

#include "schema/analysis/listing.h"
#include "schema/analysis/source.h"

struct instruction {
    uint64_t address;
    uint64_t target; /* of a direct jump or call, else 0 */
    uint32_t size;   /* 0 where the binary does not hold the address */
    uint32_t row;    /* its first row in listing.self, or TABLE_NONE if it never ran */
    bool is_call;
    char *text; /* Intel syntax */
};

struct disassembly {
    VECTOR(struct instruction) instructions; /* by address; long runs that never ran are left out */
    bool changed; /* no build id tells, but the binary's checksum or date has changed */
};

/* `listing` holds the LISTING_INSTRUCTIONS of `function`. Fails, with the remedy, if the profile
 * has no addresses, or the binary is missing or has another build id and its code was not kept.
 * `search` may be NULL. */
int disassembly_new(const struct profile *p, uint32_t function, const struct listing *listing,
                    const struct source_search *search, struct disassembly **out,
                    struct error *err);
void disassembly_free(struct disassembly *d);

#endif
