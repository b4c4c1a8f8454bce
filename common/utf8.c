#include "common/utf8.h"

#include <stdbool.h>
#include <string.h>

#include "common/memory.h"

/* The length of the character at c, or 0: too long a form, a surrogate or beyond U+10FFFF. */
static size_t character_length(const unsigned char *c)
{
    static const unsigned smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
    if (*c < 0x80)
        return 1;
    size_t length = *c >= 0xf8 ? 0 : *c >= 0xf0 ? 4 : *c >= 0xe0 ? 3 : *c >= 0xc0 ? 2 : 0;
    unsigned code = *c & 0x7f >> length;
    for (size_t i = 1; i < length; i++) {
        if ((c[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (c[i] & 0x3f);
    }
    bool excluded = (code >= 0xd800 && code < 0xe000) || code == 0xfffe || code == 0xffff;
    return code < smallest[length] || code > 0x10ffff || excluded ? 0 : length;
}

char *utf8_repair(const char *text)
{
    char *copy = xcalloc(strlen(text) + 1, 3), *end = copy;
    while (*text) {
        size_t length = character_length((const unsigned char *)text);
        end = length ? mempcpy(end, text, length) : stpcpy(end, "\xef\xbf\xbd");
        text += length ? length : 1;
    }
    return copy;
}
