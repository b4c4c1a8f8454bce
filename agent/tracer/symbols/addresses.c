#include "agent/tracer/symbols/addresses.h"

#include <string.h>

#include "common/memory.h"

enum { DIGIT_BITS = 11, DIGIT_VALUES = 1 << DIGIT_BITS };

static void sort_by_digit(const uint64_t *from, uint64_t *to, size_t count, size_t words, int shift)
{
    size_t next[DIGIT_VALUES] = { 0 }, total = 0;
    for (size_t i = 0; i < count; i++)
        next[(from[i * words] >> shift) % DIGIT_VALUES]++;
    for (size_t digit = 0; digit < DIGIT_VALUES; digit++) {
        size_t here = next[digit];
        next[digit] = total;
        total += here;
    }
    for (size_t i = 0; i < count; i++) {
        size_t place = next[(from[i * words] >> shift) % DIGIT_VALUES]++;
        memcpy(to + place * words, from + i * words, words * sizeof *to);
    }
}

/* A radix sort: the addresses of one object differ in only two or three digits. */
void addresses_sort(void *records, size_t count, size_t size)
{
    size_t words = size / sizeof(uint64_t);
    uint64_t *from = records, differing = 0;
    for (size_t i = 1; i < count; i++)
        differing |= from[i * words] ^ from[0];
    if (!differing)
        return;
    uint64_t *spare = xrealloc(NULL, count, size), *to = spare;
    for (int shift = 0; shift < 64 && differing >> shift; shift += DIGIT_BITS) {
        sort_by_digit(from, to, count, words, shift);
        uint64_t *sorted = to;
        to = from;
        from = sorted;
    }
    if (from == spare)
        memcpy(records, spare, count * size);
    free(spare);
}

size_t addresses_below(const void *records, size_t count, size_t size, uint64_t address)
{
    size_t low = 0;
    for (; count > 1; count -= count / 2) { /* without a branch to mispredict */
        uint64_t middle = *(const uint64_t *)((const char *)records + (low + count / 2 - 1) * size);
        low += middle < address ? count / 2 : 0;
    }
    return low + (count && *(const uint64_t *)((const char *)records + low * size) < address);
}
