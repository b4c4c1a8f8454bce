/* text.h - the pieces that the text formats are written from. Profiles have millions of numbers,
 * and printf would take most of the time. */
#ifndef SCHEMA_FORMATS_TEXT_H
#define SCHEMA_FORMATS_TEXT_H

#include <stdint.h>

#include "common/buffer.h"
#include "schema/profile/events.h"

void text_put(struct buffer *out, const char *text);
void text_put_number(struct buffer *out, int64_t number);
/* Untrusted text on one line: control characters, and any of `reserved`, become '_'. */
void text_put_name(struct buffer *out, const char *name, const char *reserved);
/* Untrusted text for XML, cut to "..." if it has more than `limit` characters. */
void text_put_markup(struct buffer *out, const char *text, size_t limit);
/* "32768 B, 64 B, 8-way associative", or nothing if it was not simulated. */
void text_put_cache(struct buffer *out, const struct cache_geometry *cache);

/* A number with commas, by value: printf("%s", text_commas(n).text). */
struct commas {
    char text[28];
};
struct commas text_commas(int64_t number);

#endif
