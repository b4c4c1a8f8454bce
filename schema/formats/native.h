/* native.h - the layout of the `livegrind` format, as docs/reference/formats.md specifies it.
 *
 *     magic | version | zstd frame of: event count | size of each column | columns
 *
 * Values of one kind share a column, and are stored as the difference from a guess, so most are
 * zero. Files that people have stored must always open: a change after a release needs a new
 * version. */
#ifndef SCHEMA_FORMATS_NATIVE_H
#define SCHEMA_FORMATS_NATIVE_H

#include "schema/profile/profile.h"

#define NATIVE_MAGIC "\x89livegrind\n"
enum { NATIVE_MAGIC_SIZE = sizeof NATIVE_MAGIC - 1, NATIVE_VERSION = 2 };

/* Since version 2 the head column ends with sections, each a tag and its content, and then a 0.
 * Section `name` is written by put_name() and read by get_name(), after all the names and parts, so
 * it may refer to them. It is left out if put_name() writes nothing. Tags rise, and never change.
 */
#define NATIVE_SECTIONS(X) \
    X(1, ending)           \
    X(2, gaps)             \
    X(3, measured)         \
    X(4, contention)

/* A position takes five adjacent columns. */
enum { AT_FUNCTION, AT_ADDRESS, AT_FILE, AT_LINE, AT_INLINED, AT_COLUMNS };

enum native_column {
    COLUMN_HEAD, /* metadata, events, objects and the number of rows in each table, sections */
    COLUMN_FILE_PATH,
    COLUMN_FILE_TIME,
    COLUMN_FUNCTION_NAME,
    COLUMN_FUNCTION_OBJECT,
    COLUMN_FUNCTION_FILE,
    COLUMN_FUNCTION_LINE,
    COLUMN_FUNCTION_ADDRESS,
    COLUMN_INLINE_PARENT,
    COLUMN_INLINE_FUNCTION,
    COLUMN_INLINE_FILE,
    COLUMN_INLINE_LINE,
    COLUMN_SELF,
    COLUMN_SITE = COLUMN_SELF + AT_COLUMNS,
    COLUMN_TARGET = COLUMN_SITE + AT_COLUMNS,
    COLUMN_SITE_ROW = COLUMN_TARGET + AT_COLUMNS,
    COLUMN_CALLEE,
    COLUMN_CALL_COUNT,
    COLUMN_JUMP_EXECUTED,
    COLUMN_JUMP_TAKEN,
    COLUMN_PATH_PARENT,
    COLUMN_PATH_FUNCTION,
    COLUMN_PATH_COUNT,
    COLUMN_INCLUSIVE_FUNCTION,
    COLUMN_INCLUSIVE_COUNT,
    COLUMN_AS_PATHS, /* 1 for a row whose value is just what the paths add up to */
    COLUMN_COSTS,    /* COST_COLUMNS for each event */
};

enum { COST_SELF, COST_PER_CALL, COST_REMAINDER, COST_COLUMNS };
enum { NATIVE_MAX_COLUMNS = COLUMN_COSTS + PROFILE_MAX_EVENTS * COST_COLUMNS };

static inline unsigned cost_column(unsigned event, unsigned kind)
{
    return COLUMN_COSTS + event * COST_COLUMNS + kind;
}

/* Stores a value that is likely to equal another as 1, and a true 1 as that other. Undoes itself.
 */
static inline int64_t swap_likely(int64_t value, int64_t likely)
{
    if (likely == 0)
        return value;
    return value == likely ? 1 : value == 1 ? likely : value;
}

/* The guess for a position that begins a function's rows. */
static inline struct profile_position function_entry(const struct profile *p, uint32_t function)
{
    const struct profile_function *f = &p->functions.items[function];
    return (struct profile_position){ f->address, function, f->file, f->line, 0 };
}

/* The paths added up by caller and callee, and by function. */
struct path_sums {
    struct table calls, functions;
};

struct path_sums path_sums_new(const struct table *paths);
/* These return NULL if no path has it. */
struct profile_inclusive *path_sums_of_call(struct path_sums *sums,
                                            const struct profile_call *call);
struct profile_inclusive *path_sums_of_function(struct path_sums *sums, uint64_t function);
void path_sums_free(struct path_sums *sums);

#endif
