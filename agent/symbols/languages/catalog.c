#include "agent/symbols/languages/catalog.h"

#include <string.h>

#include "common/hash.h"

/* Equal texts share one pointer. Without its line, it is the key of `namesakes`. */
struct entry {
    const char *name, *file;
    uint64_t language, line;
};

void catalog_init(struct catalog *c)
{
    table_init(&c->functions, sizeof(struct entry), 0);
    table_init(&c->namesakes, offsetof(struct entry, line), sizeof(uint64_t));
    table_init(&c->texts, sizeof(uint64_t), sizeof(char *));
    table_append(&c->functions, &(struct entry){ 0 });
}

void catalog_free(struct catalog *c)
{
    for (uint32_t row = 0; row < c->texts.count; row++)
        free(*(char **)table_value(&c->texts, row));
    table_free(&c->texts);
    table_free(&c->namesakes);
    table_free(&c->functions);
}

/* NULL for a new text unless it may be added. */
static const char *own_text(struct catalog *c, const char *text, bool may_add)
{
    for (uint64_t key = hash_text(text, strlen(text));; key++) {
        if (!may_add && table_find(&c->texts, &key) == TABLE_NONE)
            return NULL;
        char **own = table_at(&c->texts, &key);
        if (!*own)
            *own = xstrdup(text);
        if (strcmp(*own, text) == 0)
            return *own;
    }
}

uint32_t catalog_add(struct catalog *c, struct catalog_function f)
{
    uint32_t known = c->functions.count;
    bool has_room = known < CATALOG_MAX_FUNCTIONS;
    struct entry entry = { own_text(c, f.name, has_room), own_text(c, f.file ?: "", has_room),
                           f.language, f.line };
    if (!has_room && table_find(&c->functions, &entry) == TABLE_NONE)
        entry = (struct entry){ own_text(c, "(more functions than can be named)", true),
                                own_text(c, "", true), f.language, 0 };
    uint32_t number = table_intern(&c->functions, &entry);
    if (number == known)
        ++*(uint64_t *)table_at(&c->namesakes, &entry);
    return number;
}

bool catalog_get(struct catalog *c, uint64_t number, struct catalog_function *out)
{
    if (!number || number >= c->functions.count)
        return false;
    const struct entry *e = table_key(&c->functions, number);
    *out = (struct catalog_function){ e->language, e->name, e->file, e->line };
    return true;
}

bool catalog_has_namesake(struct catalog *c, const struct catalog_function *f)
{
    struct entry entry = { f->name, f->file, f->language, 0 };
    return *(uint64_t *)table_at(&c->namesakes, &entry) > 1;
}
