#include "daemon/archive/traits.h"

#include <inttypes.h>

static uint32_t value_number(struct traits *t, const char *text)
{
    const char *interned = profile_string(t->strings, text);
    return table_intern(&t->values, &interned);
}

void traits_init(struct traits *t)
{
    *t = (struct traits){ profile_new(), .column_count = FIRST_LABEL_COLUMN };
    table_init(&t->values, sizeof(const char *), sizeof t->last_count);
    value_number(t, "");
}

void traits_free(struct traits *t)
{
    profile_free(t->strings);
    table_free(&t->values);
    vector_free(&t->rows);
}

static void add_label(struct traits *t, struct trait_row *row, const cJSON *label)
{
    const char *name = profile_string(t->strings, label->string);
    uint32_t column = FIRST_LABEL_COLUMN;
    while (column < t->column_count && t->names[column] != name)
        column++;
    if (column == MAX_COLUMNS)
        return;
    if (column == t->column_count)
        t->names[t->column_count++] = name;
    row->values[column] = value_number(t, label->valuestring);
}

void traits_add(struct traits *t, const struct store_outline *outline)
{
    char kind[128], owner[24];
    snprintf(kind, sizeof kind, "%d %s", outline->sampled, outline->traits[TRAIT_EVENT]);
    snprintf(owner, sizeof owner, "%" PRId64, outline->owner);
    const char *const texts[FIRST_LABEL_COLUMN] = {
        [COLUMN_KIND] = kind,
        [COLUMN_SERVICE] = outline->traits[TRAIT_SERVICE],
        [COLUMN_HOST] = outline->traits[TRAIT_HOST],
        [COLUMN_BUILD] = outline->traits[TRAIT_BUILD],
        [COLUMN_ENGINE] = outline->traits[TRAIT_ENGINE],
        [COLUMN_OWNER] = owner,
    };
    struct trait_row row = { 0 };
    for (int column = 0; column < FIRST_LABEL_COLUMN; column++)
        row.values[column] = value_number(t, texts[column]);
    cJSON *labels = cJSON_Parse(outline->traits[TRAIT_LABELS]);
    for (const cJSON *label = labels ? labels->child : NULL; label; label = label->next)
        add_label(t, &row, label);
    cJSON_Delete(labels);
    vector_push(&t->rows, row);
}

static uint32_t value_of(const struct traits *t, uint32_t column, uint32_t member)
{
    return t->rows.items[member].values[column];
}

size_t traits_variety(struct traits *t, uint32_t column, const uint32_t *members, size_t count)
{
    size_t variety = 0;
    t->last_count++;
    for (size_t i = 0; i < count; i++) {
        uint64_t *met = table_value(&t->values, value_of(t, column, members[i]));
        variety += *met != t->last_count;
        *met = t->last_count;
    }
    return variety;
}

size_t traits_run(const struct traits *t, uint32_t column, const uint32_t *members, size_t count)
{
    size_t run = 1;
    while (run < count && value_of(t, column, members[run]) == value_of(t, column, members[0]))
        run++;
    return run;
}

const char *traits_shared(const struct traits *t, uint32_t column, const uint32_t *members,
                          size_t count)
{
    bool shared = traits_run(t, column, members, count) == count;
    return *(const char **)table_key(&t->values, shared ? value_of(t, column, members[0]) : 0);
}

struct sorting {
    const struct traits *traits;
    uint32_t column;
};

static int by_value(const void *left, const void *right, void *context)
{
    const struct sorting *s = context;
    uint32_t a = value_of(s->traits, s->column, *(const uint32_t *)left);
    uint32_t b = value_of(s->traits, s->column, *(const uint32_t *)right);
    return (a > b) - (a < b);
}

void traits_sort(const struct traits *t, uint32_t column, uint32_t *members, size_t count)
{
    qsort_r(members, count, sizeof *members, by_value, &(struct sorting){ t, column });
}
