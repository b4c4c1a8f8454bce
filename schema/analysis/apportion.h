/* apportion.h - splitting a count in proportion, without losing any of it to rounding. */
#ifndef SCHEMA_ANALYSIS_APPORTION_H
#define SCHEMA_ANALYSIS_APPORTION_H

#include <stddef.h>
#include <stdint.h>

/* Fills shares[0..count), which add up to amount. A weight below 0 counts as 0, and without any
 * weight the first gets all. If amount is at most the sum of the weights, no share exceeds its
 * weight. shares may be weights. */
void apportion(int64_t amount, const int64_t *weights, int64_t *shares, size_t count);

#endif
