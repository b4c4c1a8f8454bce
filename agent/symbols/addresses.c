#include "agent/symbols/addresses.h"

#include <stdbool.h>
#include <string.h>

#include "common/memory.h"

enum { DIGIT_BITS = 11, DIGIT_VALUES = 1 << DIGIT_BITS };

static void copy_record(uint64_t *to, const uint64_t *from, size_t words)
{
    for (size_t i = 0; i < words; i++)
        to[i] = from[i];
}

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
        copy_record(to + place * words, from + i * words, words);
    }
}

/* A radix sort: the addresses of one object differ in only two or three digits. Leaves the sorted
 * records in `spare`. */
static void sort_into(uint64_t *records, uint64_t *spare, size_t count, size_t words)
{
    uint64_t *from = records, *to = spare, differing = 0;
    for (size_t i = 1; i < count; i++)
        differing |= from[i * words] ^ from[0];
    for (int shift = 0; shift < 64 && differing >> shift; shift += DIGIT_BITS) {
        sort_by_digit(from, to, count, words, shift);
        uint64_t *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != spare)
        memcpy(spare, from, count * words * sizeof *spare);
}

/* Often a few records have been added to many that are in order. Only those few are sorted, and
 * then merged in from the end. */
void addresses_sort(void *records, size_t count, size_t size)
{
    size_t words = size / sizeof(uint64_t), head = 1;
    uint64_t *all = records;
    while (head < count && all[(head - 1) * words] <= all[head * words])
        head++;
    if (head >= count)
        return;
    size_t tail = count - head;
    uint64_t *rest = xrealloc(NULL, tail, size);
    sort_into(all + head * words, rest, tail, words);
    while (tail) {
        bool from_head = head && all[(head - 1) * words] > rest[(tail - 1) * words];
        const uint64_t *highest = from_head ? all + --head * words : rest + --tail * words;
        copy_record(all + (head + tail) * words, highest, words);
    }
    free(rest);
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
