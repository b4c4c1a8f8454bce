/* buckets.h - the scale of a distribution. Freestanding.
 *
 * Each value below 128 has a bucket of its own, and each doubling after that has 64. So two values
 * in one bucket differ by less than 1.6%. Stored profiles depend on this numbering. */
#ifndef SCHEMA_PROFILE_BUCKETS_H
#define SCHEMA_PROFILE_BUCKETS_H

#include <stdint.h>

enum {
    BUCKET_BITS = 6,
    BUCKET_VALUE_BITS = 53, /* larger values share the last bucket: in nanoseconds, 104 days */
    BUCKET_COUNT = (BUCKET_VALUE_BITS - BUCKET_BITS + 1) << BUCKET_BITS,
};

static inline uint32_t bucket_for(uint64_t value)
{
    if (value >> BUCKET_VALUE_BITS)
        return BUCKET_COUNT - 1;
    unsigned shift = 63 - __builtin_clzll(value | 1 << BUCKET_BITS) - BUCKET_BITS;
    return (shift << BUCKET_BITS) + (uint32_t)(value >> shift);
}

/* The least value in a bucket. */
static inline uint64_t bucket_start(uint32_t bucket)
{
    unsigned shift = bucket >> BUCKET_BITS ? (bucket >> BUCKET_BITS) - 1 : 0;
    return (uint64_t)(bucket - (shift << BUCKET_BITS)) << shift;
}

#endif
