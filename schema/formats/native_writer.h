/* native_writer.h - putting values into the columns of the `livegrind` format. */
#ifndef SCHEMA_FORMATS_NATIVE_WRITER_H
#define SCHEMA_FORMATS_NATIVE_WRITER_H

#include <string.h>

#include "common/varint.h"
#include "schema/formats/native.h"

struct writer {
    const struct profile *p;
    struct buffer columns[NATIVE_MAX_COLUMNS];
    struct path_sums sums; /* of the current part, less the rows written so far */
};

static inline void put(struct writer *w, unsigned column, uint64_t value)
{
    varint_append(&w->columns[column], value);
}

static inline void put_change(struct writer *w, unsigned column, uint64_t value, uint64_t guess)
{
    uint64_t change = value - guess;
    put(w, column, change << 1 ^ -(change >> 63));
}

static inline void put_text(struct writer *w, unsigned column, const char *text)
{
    buffer_append(&w->columns[column], text, strlen(text) + 1);
}

static inline void put_position(struct writer *w, unsigned column,
                                const struct profile_position *at, struct profile_position *last)
{
    put_change(w, column + AT_FUNCTION, at->function, last->function);
    if (at->function != last->function)
        *last = function_entry(w->p, at->function);
    put_change(w, column + AT_ADDRESS, at->address, last->address);
    put_change(w, column + AT_FILE, at->file, last->file);
    put_change(w, column + AT_LINE, at->line, last->line);
    put_change(w, column + AT_INLINED, at->inlined, last->inlined);
    *last = *at;
}

/* The sections that have files of their own. */
void put_measured(struct writer *w);
void put_contention(struct writer *w);

#endif
