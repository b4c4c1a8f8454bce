/* names.c - names and lines, fetched from the readers when they are first wanted, and kept. */
#include "agent/symbols/image.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "agent/symbols/addresses.h"
#include "common/hash.h"
#include "schema/options/rules.h"

enum {
    NAMES_TIMEOUT_MS = 10000,
    LINES_TIMEOUT_MS = 120000,
    NAMES_AT_ONCE = 256, /* a thread that waits to be unwound gets its turn in between */
    LINES_AT_ONCE = 1 << 20,
};

/* The next string of an answer, which always ends in a NUL. */
static const char *take_string(const struct buffer *answer, size_t *at)
{
    if (*at >= answer->size)
        return "";
    const char *text = answer->data + *at;
    *at += strlen(text) + 1;
    return text;
}

void image_fetch_names(struct symbols *s, struct image *image, const uint32_t *extents,
                       size_t count)
{
    struct buffer answer = { 0 };
    bool answered = true;
    for (size_t next = 0; next < count;) {
        uint32_t wanted[NAMES_AT_ONCE];
        size_t asked = 0, at = 0;
        for (; next < count && asked < NAMES_AT_ONCE; next++)
            if (!image->names[extents[next]])
                wanted[asked++] = extents[next];
        struct reader_question q = { ASK_NAMES, &image->files, .body = wanted,
                                     .size = asked * sizeof *wanted,
                                     .timeout_ms = NAMES_TIMEOUT_MS };
        if (asked && answered && !reader_ask(s->quick, &q, &answer)) {
            image->trouble = "some of its symbols could not be read";
            answered = false;
        }
        for (size_t i = 0; i < asked; i++) {
            free(image->names[wanted[i]]);
            image->names[wanted[i]] = xstrdup(answered ? take_string(&answer, &at) : "");
        }
    }
    buffer_free(&answer);
}

const char *symbols_name(struct symbols *s, const struct object *object, size_t extent)
{
    struct image *image = symbols_image(s, object->number);
    uint32_t owner = image->owners[extent];
    pthread_mutex_lock(&s->naming);
    image_fetch_names(s, image, &owner, 1);
    const char *name = image->names[owner];
    pthread_mutex_unlock(&s->naming);
    return name[0] ? name : NULL;
}

static void match_rule(const struct image *image, const struct function_rule *rule,
                       uint8_t *actions)
{
    char *glob = rule_glob(rule);
    for (size_t i = 0; i < image->object.extent_count; i++) {
        uint32_t owner = image->owners[i];
        const char *name = image->names[owner];
        char *unnamed = name[0] ? NULL : image_offset_name(image, image->extents[owner].start);
        if (image->extents[i].kind != EXTENT_PLT && fnmatch(glob, unnamed ?: name, 0) == 0)
            actions[i] |= rule->action;
        free(unnamed);
    }
    free(glob);
}

void symbols_match(struct symbols *s, const struct object *object, const struct options *options,
                   uint8_t *actions)
{
    if (!object->extent_count)
        return;
    memset(actions, 0, object->extent_count);
    if (!options->rules.count)
        return;
    struct image *image = symbols_image(s, object->number);
    pthread_mutex_lock(&s->naming);
    image_fetch_names(s, image, image->owners, object->extent_count);
    for (size_t i = 0; i < options->rules.count; i++)
        match_rule(image, &options->rules.items[i], actions);
    pthread_mutex_unlock(&s->naming);
}

char *image_offset_name(const struct image *image, uint64_t address)
{
    return xasprintf("%s+0x%lx", basename(image->object.path), address);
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

/* Equal strings get one number, so that repeated answers add nothing. */
static uint32_t string_number(struct symbols *s, const char *text)
{
    for (uint64_t key = hash_text(text, strlen(text));; key++) {
        uint64_t *number = table_at(&s->string_numbers, &key);
        if (!*number) {
            *number = s->strings.count;
            vector_push(&s->strings, xstrdup(text));
        }
        if (strcmp(s->strings.items[*number], text) == 0)
            return (uint32_t)*number;
    }
}

/* From the numbers of one answer to ours. Those out of range become 0. */
struct renumbering {
    VECTOR(uint32_t) numbers;
};

static uint32_t renumber(const struct renumbering *r, uint32_t number)
{
    return number && number <= r->numbers.count ? r->numbers.items[number - 1] : 0;
}

static bool store_lines(struct symbols *s, struct image *image, const uint64_t *addresses,
                        size_t count, const struct buffer *answer)
{
    const struct wire_lines *head = (const void *)answer->data;
    if (answer->size < sizeof *head)
        return false;
    size_t at = sizeof *head + count * sizeof(struct wire_line) +
                head->inline_count * sizeof(struct wire_inline);
    if (at + head->string_count > answer->size)
        return false;
    const struct wire_line *lines = (const void *)(head + 1);
    const struct wire_inline *calls = (const void *)(lines + count);

    struct renumbering strings = { 0 }, inlines = { 0 };
    for (uint32_t i = 0; i < head->string_count; i++)
        vector_push(&strings.numbers, string_number(s, take_string(answer, &at)));
    for (uint32_t i = 0; i < head->inline_count; i++) {
        struct wire_inline call = calls[i];
        call.parent = renumber(&inlines, call.parent);
        call.name = renumber(&strings, call.name);
        call.file = renumber(&strings, call.file);
        call.call_file = renumber(&strings, call.call_file);
        vector_push(&inlines.numbers, table_intern(&s->inlines, &call));
    }
    for (size_t i = 0; i < count; i++)
        vector_push(&image->lines,
                    (struct source_line){ addresses[i], renumber(&strings, lines[i].file),
                                          lines[i].line, renumber(&inlines, lines[i].inlined) });
    vector_free(&strings.numbers);
    vector_free(&inlines.numbers);
    return true;
}

const struct source_line *image_find_line(struct image *image, uint64_t address)
{
    enum { NEARBY = 8 };
    const struct source_line *lines = image->lines.items;
    size_t count = image->lines.count, at = image->last_line;
    if (at + NEARBY < count && lines[at].address <= address &&
        address <= lines[at + NEARBY].address)
        while (lines[at].address < address)
            at++;
    else
        at = addresses_below(lines, count, sizeof *lines, address);
    image->last_line = at;
    return at < count && lines[at].address == address ? &lines[at] : NULL;
}

static size_t sort_without_repeats(uint64_t *addresses, size_t count)
{
    addresses_sort(addresses, count, sizeof *addresses);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!kept || addresses[kept - 1] != addresses[i])
            addresses[kept++] = addresses[i];
    return kept;
}

void image_fetch_lines(struct symbols *s, struct image *image)
{
    uint64_t *addresses = image->lines_wanted.items;
    size_t count = sort_without_repeats(addresses, image->lines_wanted.count),
           known = image->lines.count;
    if (!count)
        return;
    struct buffer answer = { 0 };
    if (image_was_overwritten(image) && image->identity.has_lines) {
        image->trouble = "it was overwritten before its lines were read";
        image->has_lines = false;
    }
    for (size_t done = 0; done < count && image->has_lines; done += LINES_AT_ONCE) {
        size_t asked = count - done < LINES_AT_ONCE ? count - done : LINES_AT_ONCE;
        struct reader_question q = { ASK_LINES, &image->files, .body = addresses + done,
                                     .size = asked * sizeof *addresses,
                                     .timeout_ms = LINES_TIMEOUT_MS };
        if (!reader_ask(s->slow, &q, &answer) ||
            !store_lines(s, image, addresses + done, asked, &answer)) {
            image->trouble = "its line tables could not be read";
            image->has_lines = false;
        }
    }
    buffer_free(&answer);
    vector_free(&image->lines_wanted);
    if (known)
        addresses_sort(image->lines.items, image->lines.count, sizeof *image->lines.items);
}
