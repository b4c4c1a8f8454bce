/* names.c - what an object's symbols are called, and what goes by a name. */
#include "agent/symbols/image.h"

#include <stdio.h>
#include <string.h>

#include "schema/options/rules.h"

enum { NAMES_AT_ONCE = 256 }; /* a thread that waits to be unwound gets its turn in between */

bool image_fetch_names(struct symbols *s, struct image *image, const uint32_t *extents,
                       size_t count)
{
    struct buffer keys = { 0 };
    bool answered = true;
    for (size_t next = 0; next < count && answered; keys.size = 0) {
        for (size_t asked = 0; next < count && asked < NAMES_AT_ONCE; next++)
            if (!memo_find(s, image, ASK_NAME, WIRE_ITEM(extents[next])).bytes) {
                wire_put(&keys, WIRE_ITEM(extents[next]));
                asked++;
            }
        answered = !keys.size || memo_fetch(s, image, ASK_NAME, &keys);
    }
    buffer_free(&keys);
    return answered;
}

const char *image_name(struct symbols *s, struct image *image, uint32_t extent)
{
    struct wire_item value = memo_find(s, image, ASK_NAME, WIRE_ITEM(extent));
    const char *name = wire_take_text(&value);
    return name && name[0] ? name : NULL;
}

const char *symbols_name(struct symbols *s, const struct object *object, size_t extent)
{
    struct image *image = symbols_image(s, object->number);
    image_fetch_names(s, image, &image->owners[extent], 1);
    return image_name(s, image, image->owners[extent]);
}

static void match_rule(struct symbols *s, struct image *image, const struct function_rule *rule,
                       uint8_t *actions)
{
    char *glob = rule_glob(rule);
    struct buffer key = { 0 };
    buffer_printf(&key, "%s%c%s%c", glob, '\0', basename(image->object.path), '\0');
    struct wire_item value =
        memo_get(s, image, ASK_MATCH, (struct wire_item){ key.data, key.size });
    const uint32_t *extents = value.bytes;
    for (size_t i = 0; i < value.size / sizeof *extents; i++)
        if (extents[i] < image->object.extent_count)
            actions[extents[i]] |= rule->action;
    buffer_free(&key);
    free(glob);
}

void symbols_match(struct symbols *s, const struct object *object, const struct options *options,
                   uint8_t *actions)
{
    if (!object->extent_count)
        return;
    memset(actions, 0, object->extent_count);
    for (size_t i = 0; i < options->rules.count; i++)
        match_rule(s, symbols_image(s, object->number), &options->rules.items[i], actions);
}

bool symbols_find(struct symbols *s, const struct object *object, const char *name,
                  struct symbol *found)
{
    struct wire_item value = memo_get(s, symbols_image(s, object->number), ASK_SYMBOL,
                                      (struct wire_item){ name, strlen(name) + 1 });
    const struct symbol *symbol = wire_take_bytes(&value, 1, sizeof *symbol);
    if (symbol)
        *found = *symbol;
    return symbol != NULL;
}

void symbols_prefetch(struct symbols *s, const struct object *object, const word_list *names)
{
    struct image *image = symbols_image(s, object->number);
    struct buffer keys = { 0 };
    for (size_t i = 0; i < names->count; i++) {
        struct wire_item key = { names->items[i], strlen(names->items[i]) + 1 };
        if (!memo_find(s, image, ASK_SYMBOL, key).bytes)
            wire_put(&keys, key);
    }
    if (keys.size)
        memo_fetch(s, image, ASK_SYMBOL, &keys);
    buffer_free(&keys);
}

const char *symbols_variable(struct symbols *s, const struct object *object, uint64_t address,
                             uint64_t *offset)
{
    struct wire_item value =
        memo_get(s, symbols_image(s, object->number), ASK_VARIABLE, WIRE_ITEM(address));
    const uint64_t *start = wire_take_bytes(&value, 1, sizeof *start);
    if (!start)
        return NULL;
    *offset = address - *start;
    return wire_take_text(&value);
}

size_t symbols_probes(struct symbols *s, const struct object *object, struct usdt_probe **probes)
{
    struct wire_item rest = memo_get(s, symbols_image(s, object->number), ASK_PROBES, WIRE_NO_KEY);
    VECTOR(struct usdt_probe) list = { 0 };
    for (struct wire_item one; wire_take(&rest, &one);) {
        const uint64_t *addresses = wire_take_bytes(&one, 2, sizeof *addresses);
        struct usdt_probe probe = { 0 };
        if (!addresses || !(probe.provider = wire_take_text(&one)) ||
            !(probe.name = wire_take_text(&one)) || !(probe.arguments = wire_take_text(&one)))
            continue;
        probe.address = addresses[0];
        probe.semaphore = addresses[1];
        vector_push(&list, probe);
    }
    *probes = list.items;
    return list.count;
}

char *image_offset_name(const struct image *image, uint64_t address)
{
    return xasprintf(WIRE_OFFSET_NAME, basename(image->object.path), address);
}

const char *image_build_id(struct symbols *s, struct image *image)
{
    uint32_t checksum;
    if (image->identity.build_id[0] || image->object.generated)
        return image->identity.build_id;
    if (!image->checksum[0] && symbols_checksum(s, image->files.fds[FILE_MAIN], &checksum))
        snprintf(image->checksum, sizeof image->checksum, "%08x", checksum);
    return image->checksum;
}
