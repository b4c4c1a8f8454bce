#include "schema/formats/text.h"

#include <stdbool.h>
#include <string.h>

#include "common/memory.h"
#include "common/utf8.h"

void text_put(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text));
}

/* Writes backwards from `end`, with a comma between groups of digits, and returns the start. */
static char *spell(char *end, int64_t number, unsigned group)
{
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    for (unsigned digits = 0; digits == 0 || rest; digits++, rest /= 10) {
        if (digits == group) {
            *--end = ',';
            digits = 0;
        }
        *--end = (char)('0' + rest % 10);
    }
    if (number < 0)
        *--end = '-';
    return end;
}

void text_put_number(struct buffer *out, int64_t number)
{
    char digits[20], *end = digits + sizeof digits, *start = spell(end, number, sizeof digits);
    buffer_append(out, start, end - start);
}

struct commas text_commas(int64_t number)
{
    struct commas result = { "" };
    char *end = result.text + sizeof result.text - 1, *start = spell(end, number, 3);
    memmove(result.text, start, end + 1 - start);
    return result;
}

void text_put_name(struct buffer *out, const char *name, const char *reserved)
{
    size_t start = out->size;
    text_put(out, name);
    for (char *c = out->data + start; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f || (*reserved && strchr(reserved, *c)))
            *c = '_';
}

static bool begins_character(char byte)
{
    return (byte & 0xc0) != 0x80;
}

void text_put_markup(struct buffer *out, const char *text, size_t limit)
{
    char *valid = utf8_repair(text);
    size_t length = 0;
    for (const char *c = valid; *c; c++)
        length += begins_character(*c);
    size_t left = length <= limit ? length : limit > 3 ? limit - 3 : 0;
    for (const char *c = valid; *c && (!begins_character(*c) || left--); c++) {
        if (strchr("<>&\"'\\", *c))
            buffer_printf(out, "&#%d;", *c);
        else
            buffer_append(out, (unsigned char)*c < ' ' ? "_" : c, 1);
    }
    text_put(out, length > limit ? "..." : "");
    free(valid);
}

void text_put_cache(struct buffer *out, const struct cache_geometry *cache)
{
    if (cache->ways == 1)
        buffer_printf(out, "%u B, %u B, direct-mapped", cache->size, cache->line_size);
    else if (cache->ways)
        buffer_printf(out, "%u B, %u B, %u-way associative", cache->size, cache->line_size,
                      cache->ways);
}
