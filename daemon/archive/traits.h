/* traits.h - what selectors can ask of each member of a selection, apart from its time: a table
 * with a column for each trait and label, by which members are sorted into groups. */
#ifndef DAEMON_ARCHIVE_TRAITS_H
#define DAEMON_ARCHIVE_TRAITS_H

#include "daemon/archive/selection.h"

/* Profiles of two kinds may be impossible to sum. Labels follow, as far as there is room. */
enum trait_column {
    COLUMN_KIND,
    COLUMN_SERVICE,
    COLUMN_HOST,
    COLUMN_BUILD,
    COLUMN_ENGINE,
    COLUMN_OWNER,
    FIRST_LABEL_COLUMN,
    MAX_COLUMNS = 32
};

struct traits {
    struct profile *strings; /* only to intern them */
    const char *names[MAX_COLUMNS];
    uint32_t column_count;
    struct table values; /* an interned string -> the last count that met it; row 0 is "" */
    VECTOR(struct trait_row { uint32_t values[MAX_COLUMNS]; }) rows;
    uint64_t last_count;
};

void traits_init(struct traits *t);
void traits_free(struct traits *t);
/* Of the selection's next member. */
void traits_add(struct traits *t, const struct store_outline *outline);

/* How many different values these members have. */
size_t traits_variety(struct traits *t, uint32_t column, const uint32_t *members, size_t count);
/* Their value, or "" if they have several. */
const char *traits_shared(const struct traits *t, uint32_t column, const uint32_t *members,
                          size_t count);
/* Brings equal values together. */
void traits_sort(const struct traits *t, uint32_t column, uint32_t *members, size_t count);
/* How many members, from the first on, have the first one's value. */
size_t traits_run(const struct traits *t, uint32_t column, const uint32_t *members, size_t count);

#endif
