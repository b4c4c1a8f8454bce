/* snippets.h - the straight pieces that random programs are made of, in Intel syntax.
 *
 *   %r %e %w %b   any general register but rsp, of 64, 32, 16 or 8 bits
 *   %R %E         one register for the whole snippet, of 64 or 32 bits
 *   %m %a         an address in `data`, by any addressing mode; %a is aligned to 64
 *   %s            an address in `sink`, which no integer instruction reads
 *   %x %y %z %k   a vector or mask register
 *   %i %I %n      a number of 7, 31 or 5 bits
 *   %c            a condition
 *
 * A snippet leaves rsp, the direction flag and the depth of the x87 stack as it found them. */
#ifndef TESTS_DIFFERENTIAL_SNIPPETS_H
#define TESTS_DIFFERENTIAL_SNIPPETS_H

#include <stddef.h>

enum need {
    NEED_AVX2 = 1 << 0, /* with FMA and BMI2 */
    NEED_AVX512 = 1 << 1,
    NEED_NO_CALLGRIND = 1 << 2, /* Callgrind cannot run it, or counts it in another way */
};

struct snippet {
    unsigned needs;
    const char *text;
};

extern const struct snippet snippets[];
extern const size_t snippet_count;

#endif
