/* source.h - the source files that a profile names. Only regular files up to 64 MB are read. */
#ifndef SCHEMA_ANALYSIS_SOURCE_H
#define SCHEMA_ANALYSIS_SOURCE_H

#include "common/flags.h"
#include "schema/profile/profile.h"

struct source_search {
    word_list folders;        /* each is tried with every tail of the recorded path */
    word_list substitutions;  /* OLD=NEW, for the start of the recorded path */
    const char *cache_folder; /* where the code of binaries may have been kept; or NULL */
};

flag_parser flag_substitution; /* word_list: each use adds an OLD=NEW */

struct source {
    char *path;                 /* where it was found */
    VECTOR(const char *) lines; /* line n is items[n - 1], without its line ending */
    bool changed;               /* written since the profile was made, so lines may have moved */
    char *text;
};

/* Where a recorded path is found now, or NULL. `search` may be NULL. The caller frees it. */
char *source_locate(const char *recorded, const struct source_search *search);
/* Whether a file, with its links followed, is under the working directory or a folder of `search`.
 */
bool source_is_offered(const char *path, const struct source_search *search);
/* Reads the profile's file number `file`. A foreign profile may name any file at all, and what is
 * read ends up on a screen or in an export, so it gets only those that are offered. */
int source_open(const struct profile *p, uint32_t file, const struct source_search *search,
                struct source **out, struct error *err);
void source_free(struct source *s);

#endif
