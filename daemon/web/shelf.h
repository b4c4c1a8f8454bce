/* shelf.h - the profiles that pages have open, so that a click costs no loading.
 *
 * A reference such as `last` or `since=2h` means other profiles as time passes, and functions are
 * numbered within one. So each entry has a stamp, which stands for its contents, and which a page
 * repeats in its later questions. Of each origin only the few entries used last are kept, besides
 * the latest reading of what was offered. */
#ifndef DAEMON_WEB_SHELF_H
#define DAEMON_WEB_SHELF_H

#include <pthread.h>

#include "schema/analysis/metric.h"
#include "schema/analysis/tree.h"

enum study_origin { STUDY_STORED, STUDY_UPLOADED, STUDY_FILE, STUDY_GIVEN };

/* A profile, and what has been worked out for the part of it that was asked about last. */
struct study {
    char *name, *stamp;
    enum study_origin origin;
    struct profile *profile;
    struct metrics metrics;
    pthread_mutex_t lock;      /* held while the profile or what follows is in use */
    struct analysis *analysis; /* NULL until study_choose() */
    bool estimated;            /* it was folded without all its call paths */
    /* Private. */
    struct profile *folded; /* NULL until it is asked for */
    struct tree *tree;
    int32_t pid, tid;
    unsigned users;
    bool superseded; /* by a later one of its name */
};

struct shelf {
    pthread_mutex_t lock;
    VECTOR(struct study *) studies; /* the most recently used comes last */
};

void shelf_init(struct shelf *shelf);
void shelf_free(struct shelf *shelf);

/* Both give a study that stays until shelf_return(). shelf_add() takes p.
 * shelf_find() with a NULL stamp finds the latest of that name, and returns NULL for none. */
struct study *shelf_add(struct shelf *shelf, const char *name, const char *stamp, struct profile *p,
                        enum study_origin origin);
struct study *shelf_find(struct shelf *shelf, const char *name, const char *stamp);
/* Only while no other thread uses the shelf. */
void study_rename(struct study *study, const char *name);
/* Accepts NULL. */
void shelf_return(struct shelf *shelf, struct study *study);

/* `part` is "PID", "PID.TID", or "" for all. An interpreter is shown by its language's own
 * functions, unless STUDY_NATIVE follows. */
#define STUDY_NATIVE "native"
int study_choose(struct study *study, const char *part, struct error *err);
const struct tree *study_tree(struct study *study);

#endif
