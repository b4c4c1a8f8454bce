/* keys.h - the text of a call's key. Freestanding. */
#ifndef AGENT_MODEL_KEYS_H
#define AGENT_MODEL_KEYS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "schema/profile/measured_limits.h"

/* It has no NUL. One that would be longer ends with "...". */
struct key_text {
    uint32_t length;
    char bytes[KEY_MAX_BYTES];
};

/* These append. The text may be changing meanwhile. */
void key_add_text(struct key_text *key, const char *text, size_t length);
void key_add_number(struct key_text *key, uint64_t number, bool is_signed);
/* With ? for each number and quoted string, and one space for each run of white space. */
void key_add_folded(struct key_text *key, const char *text, size_t length);

#endif
