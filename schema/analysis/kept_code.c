#include "schema/analysis/kept_code.h"

#include <string.h>

/* Followed by its bytes. */
struct segment {
    uint64_t address, size;
};

void *kept_code_add(struct buffer *code, uint64_t address, size_t size)
{
    buffer_append(code, &(struct segment){ address, size }, sizeof(struct segment));
    char *room = buffer_reserve(code, size);
    buffer_commit(code, size);
    return room;
}

const uint8_t *kept_code_at(const struct buffer *code, uint64_t address, size_t *available)
{
    struct segment segment;
    for (size_t at = 0; code->size - at >= sizeof segment; at += segment.size) {
        memcpy(&segment, code->data + at, sizeof segment);
        at += sizeof segment;
        if (segment.size > code->size - at)
            break;
        uint64_t inside = address - segment.address;
        if (inside < segment.size) {
            *available = segment.size - inside;
            return (const uint8_t *)code->data + at + inside;
        }
    }
    return NULL;
}

static struct buffer key_of(const struct profile_object *object)
{
    struct buffer key = { 0 };
    buffer_printf(&key, "code 1 %s %s", object->build_id, object->path);
    return key;
}

bool kept_code_exists(struct cache *c, const struct profile_object *object)
{
    struct buffer key = key_of(object);
    bool exists = cache_touch(c, &key);
    buffer_free(&key);
    return exists;
}

/* An empty entry remembers that the name is disputed. */
void kept_code_put(struct cache *c, const struct profile_object *object, const struct buffer *code)
{
    struct buffer key = key_of(object), earlier = { 0 };
    if (!cache_get(c, &key, &earlier))
        cache_put(c, &key, code, 1);
    else if (earlier.size != code->size || memcmp(earlier.data, code->data, code->size) != 0)
        cache_put(c, &key, NULL, 0);
    buffer_free(&key);
    buffer_free(&earlier);
}

bool kept_code_get(struct cache *c, const struct profile_object *object, struct buffer *code)
{
    struct buffer key = key_of(object);
    bool found = cache_get(c, &key, code) && code->size;
    buffer_free(&key);
    return found;
}
