/* summing.h - adding up stored bodies into a profile of one part, by profile_fold() alone. A
 * selection is summed on threads of low priority, so that it never holds up an upload. The caller
 * owns *out, which is NULL after a failure. */
#ifndef DAEMON_ARCHIVE_SUMMING_H
#define DAEMON_ARCHIVE_SUMMING_H

#include "daemon/archive/archive.h"
#include "daemon/archive/selection.h"
#include "schema/protocol/profiles.h"

#define MAX_SUMMED 1000000

/* A question for sum_query(), and what it matched. */
struct summed {
    const char *name;   /* what messages call the query */
    const char *unless; /* NULL, or an edition whose sum the asker has: then *out is NULL */
    int64_t profiles;
    int64_t owner;                      /* OWNER_ANY if they have several */
    char edition[PROFILE_EDITION_SIZE]; /* changes when what matches does */
};

/* Sums what matches, from subtotals as far as they go. Fails with ENOENT if that is nothing. */
int sum_query(struct archive *a, const struct store_query *query, struct summed *summed,
              struct profile **out, struct error *err);
/* Sums the bodies of these rows. */
int sum_rows(struct archive *a, const cJSON *rows, struct profile **out, struct error *err);
/* Fails with E2BIG if the pieces have so little in common that their sum grows very large. */
int sum_pieces(struct archive *a, const struct selection *s, const piece_list *pieces,
               struct profile **out, struct error *err);

#endif
