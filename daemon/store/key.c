/* key.c - the names of what subtotals are made of, and of themselves. */
#include <inttypes.h>
#include <string.h>

#include "daemon/store/store.h"

static unsigned digit_value(char digit)
{
    return (digit & 0xf) + (digit > '9' ? 9 : 0);
}

struct store_key store_key_of(const char *id, int64_t summed)
{
    struct store_key key = { .summed = (uint32_t)summed };
    for (size_t i = 0; i < sizeof key.id && id[0] && id[1]; i++, id += 2)
        key.id[i] = digit_value(id[0]) << 4 | digit_value(id[1]);
    return key;
}

void store_key_id(const struct store_key *key, char id[PROFILE_ID_LENGTH + 1])
{
    for (size_t i = 0; i < sizeof key->id; i++)
        snprintf(id + 2 * i, 3, "%02x", key->id[i]);
}

void store_subtotal_id(struct store_subtotal *subtotal)
{
    char slot[8];
    profile_id_new(subtotal->id);
    snprintf(slot, sizeof slot, SLOT_FORMAT, (uint64_t)subtotal->end_ns >> SLOT_BITS);
    memcpy(subtotal->id, slot, strlen(slot));
}
