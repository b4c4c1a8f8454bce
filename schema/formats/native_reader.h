/* native_reader.h - taking values out of the columns of the `livegrind` format. The first fault
 * sticks in reader.fault, and what is read wrongly after it is still in range, so loops check once
 * a row and callers once a file. */
#ifndef SCHEMA_FORMATS_NATIVE_READER_H
#define SCHEMA_FORMATS_NATIVE_READER_H

#include <string.h>

#include "common/varint.h"
#include "schema/formats/native.h"

struct column {
    const uint8_t *at, *end;
};

struct reader {
    struct profile *p;
    unsigned version;
    struct column columns[NATIVE_MAX_COLUMNS];
    struct path_sums sums; /* of the current part, less the rows read so far */
    size_t memory_left;
    const char *fault;
};

enum { MEMORY_PER_NAME = 192, MEMORY_PER_PART = 2048, MAX_ROWS = 1 << 30 };
extern const char native_too_large[];

static inline uint64_t fail(struct reader *r, const char *fault)
{
    if (!r->fault)
        r->fault = fault;
    return 0;
}

static inline uint64_t get_varint(struct reader *r, struct column *c)
{
    uint64_t value;
    return varint_take(&c->at, c->end, &value) ? value : fail(r, "a column ends early");
}

/* Nearly all numbers take one byte. */
static inline uint64_t get(struct reader *r, unsigned column)
{
    struct column *c = &r->columns[column];
    return c->at < c->end && *c->at < 0x80 ? *c->at++ : get_varint(r, c);
}

static inline uint64_t get_change(struct reader *r, unsigned column, uint64_t guess)
{
    uint64_t folded = get(r, column);
    return guess + (folded >> 1 ^ -(folded & 1));
}

static inline const char *get_text(struct reader *r, unsigned column)
{
    struct column *c = &r->columns[column];
    const uint8_t *text = c->at, *end = text ? memchr(text, 0, c->end - text) : NULL;
    if (!end) {
        fail(r, "a name has no end");
        return "";
    }
    c->at = end + 1;
    return (const char *)text;
}

static inline uint32_t below(struct reader *r, uint64_t number, size_t limit)
{
    return number < limit ? number : fail(r, "a number is out of range");
}

/* The number of rows that follow, each of which will take this much memory. */
static inline uint32_t get_count(struct reader *r, size_t memory)
{
    uint64_t count = below(r, get(r, COLUMN_HEAD), MAX_ROWS);
    if (count > r->memory_left / memory)
        return fail(r, native_too_large);
    r->memory_left -= count * memory;
    return count;
}

/* Turns the last position into the next. */
static inline void get_position(struct reader *r, unsigned column, struct profile_position *at)
{
    const struct profile *p = r->p;
    uint32_t function =
        below(r, get_change(r, column + AT_FUNCTION, at->function), p->functions.count);
    if (function != at->function)
        *at = function_entry(p, function);
    at->address = get_change(r, column + AT_ADDRESS, at->address);
    at->file = below(r, get_change(r, column + AT_FILE, at->file), p->files.count);
    at->line = get_change(r, column + AT_LINE, at->line);
    at->inlined = below(r, get_change(r, column + AT_INLINED, at->inlined), p->inlines.count);
}

/* The sections that have files of their own. */
void get_measured(struct reader *r);
void get_contention(struct reader *r);

#endif
