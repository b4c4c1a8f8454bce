/* lines.h - the files, lines and inlined calls of one object, as far as they have been wanted. The
 * reader answers for the whole stretch of code around an address, so that a run that takes other
 * branches finds its lines in the cache too. All of this needs symbols.naming. */
#ifndef AGENT_SYMBOLS_LINES_H
#define AGENT_SYMBOLS_LINES_H

#include "agent/symbols/wire.h"
#include "common/memory.h"

struct symbols;
struct image;

/* One answer of the reader. Its strings and inlined calls are numbered from 1; here they follow on
 * from those of the earlier answers. */
struct line_batch {
    const struct wire_inline *inlines;
    uint32_t inlines_before, inline_count;
    uint32_t strings_before, string_count;
};

struct line_stretch {
    uint64_t start;
    const struct wire_line *rows;
    uint32_t size, row_count;
    uint64_t batch;
};

struct lines {
    bool loaded;
    VECTOR(struct line_batch) batches;
    VECTOR(struct line_stretch) stretches; /* by address */
    VECTOR(const char *) strings;          /* string n is items[n - 1] */
    uint32_t inline_count;
    VECTOR(uint64_t) wanted;
    size_t last_stretch, last_row; /* addresses come in runs */
};

/* 0 is none. */
struct source_line {
    uint32_t file, line, inlined;
};

/* Takes what the cache has. It comes before all else. */
void lines_load(struct symbols *s, struct image *image);
void lines_free(struct lines *l);

void lines_want(struct lines *l, uint64_t address);
/* Asks for those that are wanted and missing. */
void lines_fetch(struct symbols *s, struct image *image);

struct source_line lines_find(struct lines *l, uint64_t address);
/* Its parent has a lower number. */
struct wire_inline lines_inline(const struct lines *l, uint32_t number);

#endif
