/* sheet.h - costs as Valgrind's scripts see them: by the names of a file and a function, so that
 * inlining splits a function, and by the name of a file and a line. */
#ifndef CTL_COMPAT_SHEET_H
#define CTL_COMPAT_SHEET_H

#include "ctl/compat/substitution.h"
#include "schema/formats/import.h"

/* Names are interned in the sheet, so equal ones have equal pointers. */
struct entry {
    const char *file, *function;
};

struct line {
    const char *file;
    uint64_t number;
};

struct sheet {
    struct substitution *rename_files, *rename_functions; /* set before the first file, or NULL */
    const char *strip; /* a folder, with its slash, to take off the front of files, or NULL */

    struct profile *first;             /* gives the events, and holds the names */
    struct callgrind_header header;    /* of the first file */
    VECTOR(const char *) commands;     /* one for each file */
    VECTOR(const char *) descriptions; /* for each file, its "desc:" lines as one text */
    struct table entries;              /* entry -> cost */
    struct table lines;                /* line -> cost */
    struct table origins;              /* { a file's name here, its name as recorded } */
    int64_t totals[PROFILE_MAX_EVENTS];
};

/* Adds or subtracts a file of any format, with the same events as the first. All zeroes is the
 * empty sheet. */
int sheet_add(struct sheet *s, const char *path, bool subtract, struct error *err);
void sheet_free(struct sheet *s);

/* What a file of the first profile is called here. */
const char *sheet_file_name(const struct sheet *s, uint32_t file);
/* Refuses two profiles whose lists of events differ. */
int sheet_check_events(const struct profile *a, const struct profile *b, const char *path_of_b,
                       struct error *err);
/* Orders "file:function" as text. */
int entry_compare(const struct entry *a, const struct entry *b);

#endif
