/* catalog.h - the functions that runtimes have told of, numbered for good. A function that is
 * compiled again, moved, or met in another process keeps its number, so the catalog grows with the
 * program's source and not with time. */
#ifndef AGENT_LANGUAGES_CATALOG_H
#define AGENT_LANGUAGES_CATALOG_H

#include <stdbool.h>

#include "common/memory.h"
#include "common/table.h"
#include "schema/profile/languages.h"

/* Past this many, new functions share one number for each language. */
enum { CATALOG_MAX_FUNCTIONS = 1 << 19 };

struct catalog_function {
    enum language language;  /* LANGUAGE_NONE for a runtime's own stubs */
    const char *name, *file; /* file may be empty */
    uint32_t line;
};

struct catalog {
    struct table functions; /* number 0 is unused */
    struct table namesakes; /* language, name and file -> uint64_t count */
    struct table texts;     /* uint64_t hash -> char * */
};

void catalog_init(struct catalog *c);
void catalog_free(struct catalog *c);

/* The number of a function, which is never 0. Copies the texts, of which `file` may be NULL. */
uint32_t catalog_add(struct catalog *c, struct catalog_function function);
/* Its texts are borrowed from c. False for a number that was never given out. */
bool catalog_get(struct catalog *c, uint64_t number, struct catalog_function *out);
/* Whether another function of its file has the same name. */
bool catalog_has_namesake(struct catalog *c, const struct catalog_function *function);

#endif
