#include "agent/runtime/sys/string.h"

#include <stdint.h>

/* Most copies are of an instruction or a small structure, for which `rep` starts too slowly. */
enum { REP_THRESHOLD = 256 };
typedef uint64_t __attribute__((may_alias, aligned(1))) any_word;

void *memcpy(void *restrict into, const void *restrict from, size_t size)
{
    uint8_t *to = into;
    const uint8_t *source = from;
    if (size >= REP_THRESHOLD) {
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(source), "+c"(size) : : "memory");
        return into;
    }
    for (; size >= 8; size -= 8, to += 8, source += 8)
        *(any_word *)to = *(const any_word *)source;
    while (size--)
        *to++ = *source++;
    return into;
}

void *memmove(void *into, const void *from, size_t size)
{
    uint8_t *to = into;
    const uint8_t *source = from;
    for (size_t i = 0; i < size; i++) {
        size_t at = to < source ? i : size - 1 - i;
        to[at] = source[at];
    }
    return into;
}

void *memset(void *into, int byte, size_t size)
{
    uint8_t *to = into;
    if (size >= 4ul * REP_THRESHOLD) {
        __asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(byte) : "memory");
        return into;
    }
    for (; size >= 8; size -= 8, to += 8)
        *(any_word *)to = (uint8_t)byte * 0x0101010101010101ull;
    while (size--)
        *to++ = byte;
    return into;
}

int memcmp(const void *a, const void *b, size_t size)
{
    const uint8_t *left = a, *right = b;
    for (size_t i = 0; i < size; i++)
        if (left[i] != right[i])
            return left[i] - right[i];
    return 0;
}
