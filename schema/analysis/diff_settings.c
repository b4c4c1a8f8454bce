/* diff_settings.c - compares how and where two profiles were made. */
#include "schema/analysis/diff_settings.h"

#include <string.h>

#include "common/buffer.h"
#include "schema/analysis/names.h"

enum { LIBRARIES_NAMED = 8, MOST_LIBRARIES = 2000 };

static void compare_text(struct diff *d, const char *what, const char *older, const char *newer,
                         const char *effect)
{
    if (*older && *newer && strcmp(older, newer) != 0)
        vector_push(&d->warnings,
                    xasprintf("The %s differs: %s, then %s. %s", what, older, newer, effect));
}

static void compare_option(struct diff *d, enum profile_flag flag, const char *option)
{
    bool older = d->sides[DIFF_OLD]->profile->meta.flags & flag;
    bool newer = d->sides[DIFF_NEW]->profile->meta.flags & flag;
    if (older != newer)
        vector_push(
            &d->warnings,
            xasprintf("Only the %s profile says that it was recorded with %s, which changes "
                      "the counts. Record both alike.",
                      older ? "old" : "new", option));
}

static void compare_endings(struct diff *d, struct profile_ending older,
                            struct profile_ending newer)
{
    if (endings_differ(older, newer))
        vector_push(&d->warnings, xasprintf("The old program %s, and the new one %s.",
                                            ending_words(older).text, ending_words(newer).text));
}

static void compare_caches(struct diff *d, const struct cache_geometry *older,
                           const struct cache_geometry *newer)
{
    static const char *const levels[CACHE_LEVELS] = { "I1", "D1", "LL" };
    struct buffer before = { 0 }, after = { 0 };
    for (int i = 0; i < CACHE_LEVELS; i++) {
        if (!older[i].size || !newer[i].size || !memcmp(&older[i], &newer[i], sizeof *older))
            continue;
        const char *gap = before.size ? " " : "";
        buffer_printf(&before, "%s--%s=%u,%u,%u", gap, levels[i], older[i].size, older[i].ways,
                      older[i].line_size);
        buffer_printf(&after, "%s--%s=%u,%u,%u", gap, levels[i], newer[i].size, newer[i].ways,
                      newer[i].line_size);
    }
    if (before.size)
        compare_text(d, "cache geometry", before.data, after.data, "Misses cannot be compared.");
    buffer_free(&before);
    buffer_free(&after);
}

static bool is_library(const struct profile_object *object)
{
    return strstr(name_base(object->path), ".so") != NULL;
}

static bool same_library(const struct profile_object *a, const struct profile_object *b)
{
    if (*a->build_id && *b->build_id)
        return !strcmp(a->build_id, b->build_id);
    return !strcmp(name_base(a->path), name_base(b->path));
}

/* Lists the libraries of `p` that `other` lacks, except those already in the list. */
static void list_strangers(struct buffer *list, size_t *count, const struct profile *p,
                           const struct profile *other)
{
    for (size_t i = 1; i < p->objects.count && i < MOST_LIBRARIES && other->objects.count > 1;
         i++) {
        const struct profile_object *object = &p->objects.items[i];
        bool known =
            !is_library(object) || (list->size && strstr(list->data, name_base(object->path)));
        for (size_t j = 1; j < other->objects.count && !known; j++)
            known = same_library(object, &other->objects.items[j]);
        if (!known && ++*count <= LIBRARIES_NAMED)
            buffer_printf(list, "%s%s", list->size ? ", " : "", name_base(object->path));
    }
}

static void compare_libraries(struct diff *d, const struct profile *older,
                              const struct profile *newer)
{
    struct buffer list = { 0 };
    size_t count = 0;
    list_strangers(&list, &count, older, newer);
    list_strangers(&list, &count, newer, older);
    if (count)
        vector_push(&d->warnings,
                    xasprintf("The libraries differ: %s%s changed, or ran in only one profile.",
                              list.data, count > LIBRARIES_NAMED ? " and others" : ""));
    buffer_free(&list);
}

void diff_compare_settings(struct diff *d)
{
    const struct profile *older = d->sides[DIFF_OLD]->profile, *newer = d->sides[DIFF_NEW]->profile;
    compare_endings(d, older->meta.ending, newer->meta.ending);
    compare_option(d, PROFILE_REPEATABLE, "--repeatable");
    compare_option(d, PROFILE_CLEAN_ENV, "--clean-env");
    compare_text(d, "engine", older->meta.engine, newer->meta.engine,
                 "They may count differently.");
    compare_text(d, "CPU", older->meta.cpu_model, newer->meta.cpu_model,
                 "Libraries choose their routines by it.");
    compare_text(d, "locale", older->meta.locale, newer->meta.locale,
                 "It changes the work of string functions.");
    compare_caches(d, older->meta.caches, newer->meta.caches);
    compare_libraries(d, older, newer);
}
