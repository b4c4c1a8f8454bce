/* addresses.h - sorted arrays of records that start with a 64-bit address. */
#ifndef AGENT_SYMBOLS_ADDRESSES_H
#define AGENT_SYMBOLS_ADDRESSES_H

#include <stddef.h>
#include <stdint.h>

/* Stable, and linear in count. size is a multiple of 8. */
void addresses_sort(void *records, size_t count, size_t size);
/* How many of the records lie below address. */
size_t addresses_below(const void *records, size_t count, size_t size, uint64_t address);

#endif
