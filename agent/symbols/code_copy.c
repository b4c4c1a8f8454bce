/* code_copy.c - keeps an object's code for `annotate --asm`, while the agent still has its file. */
#include "agent/symbols/image.h"

#include <unistd.h>

#include "schema/analysis/kept_code.h"

enum { CODE_IS_KEPT = ASK_COUNT }; /* in place of a question, in the key of an empty entry */

static bool read_code(const struct symbols *s, const struct image *image, struct buffer *code)
{
    for (uint32_t i = 0; i < image->identity.segment_count; i++) {
        const struct wire_segment *segment = &image->identity.segments[i];
        if (!segment->executable || !segment->size)
            continue;
        if (!cache_has_room_for(s->cache, segment->size) ||
            !cache_has_room_for(s->cache, code->size + segment->size) ||
            pread(image->files.fds[FILE_MAIN], kept_code_add(code, segment->address, segment->size),
                  segment->size, (off_t)segment->offset) != (ssize_t)segment->size)
            return false;
    }
    return code->size && !image_was_overwritten(image);
}

void image_keep_code(struct symbols *s, struct image *image, const struct profile_object *object)
{
    if (image->object.generated || !object->build_id[0])
        return;
    struct buffer key = memo_key(s, image, CODE_IS_KEPT), code = { 0 };
    buffer_printf(&key, "%s", object->path);
    /* A copy from memory may hold breakpoints, so it disputes nothing. */
    bool compared = image->code_compared || image->files.image.copied_from ||
                    (image->cached && cache_touch(s->cache, &key));
    if (!(compared && kept_code_exists(s->cache, object)) && read_code(s, image, &code)) {
        kept_code_put(s->cache, object, &code);
        if (memo_is_current(s, image))
            cache_put(s->cache, &key, NULL, 0);
    }
    image->code_compared = true;
    buffer_free(&key);
    buffer_free(&code);
}
