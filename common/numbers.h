/* numbers.h - counts, shares, times and sizes as people read them, the same in every locale.
 * The viewer's numbers.js follows these, and tests/browser/numbers.js holds the two equal. */
#ifndef COMMON_NUMBERS_H
#define COMMON_NUMBERS_H

#include <stdint.h>

/* Short texts by value: printf("%s", format_count(n).text). */
struct short_text {
    char text[40];
};
struct short_text format_count(int64_t count);  /* 1,234,567 */
struct short_text format_amount(double amount); /* 1,235  12.3  0.042 */
struct short_text format_brief(double amount);  /* 12,345  123k  1.23M */
struct short_text format_words(int64_t count);  /* 1.23 million */
struct short_text format_percent(double share); /* 0.123 is 12.3% */
struct short_text format_growth(double share);  /* +1.25%  -12.5%  new */
struct short_text format_duration(int64_t ns);  /* 850 us  1.24 s  3 min 5 s */
struct short_text format_bytes(int64_t bytes);  /* 12.5 MB, in powers of 1024 */
struct short_text format_time(int64_t unix_ns); /* 2025-01-31 14:05:09, local */

#endif
