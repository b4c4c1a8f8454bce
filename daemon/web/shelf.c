#include "daemon/web/shelf.h"

#include <errno.h>
#include <string.h>

#include "schema/analysis/fold.h"

enum { SHELF_SIZE = 6 };

static void study_free(struct study *study)
{
    tree_free(study->tree);
    analysis_free(study->analysis);
    fold_free(study->folded);
    profile_free(study->profile);
    pthread_mutex_destroy(&study->lock);
    free(study->name);
    free(study->stamp);
    free(study);
}

void shelf_init(struct shelf *shelf)
{
    *shelf = (struct shelf){ .lock = PTHREAD_MUTEX_INITIALIZER };
}

void shelf_free(struct shelf *shelf)
{
    for (size_t i = 0; i < shelf->studies.count; i++)
        study_free(shelf->studies.items[i]);
    vector_free(&shelf->studies);
}

static struct study *take_out(struct shelf *shelf, size_t index)
{
    struct study **place = &shelf->studies.items[index];
    struct study *study = *place;
    memmove(place, place + 1, (--shelf->studies.count - index) * sizeof(struct study *));
    return study;
}

static void drop_oldest(struct shelf *shelf, enum study_origin origin)
{
    size_t kept = 0;
    for (size_t i = shelf->studies.count; i-- > 0;) {
        const struct study *study = shelf->studies.items[i];
        bool offered = origin >= STUDY_FILE && !study->superseded;
        if (study->origin == origin && !offered && ++kept > SHELF_SIZE && !study->users)
            study_free(take_out(shelf, i));
    }
}

struct study *shelf_find(struct shelf *shelf, const char *name, const char *stamp)
{
    struct study *found = NULL;
    pthread_mutex_lock(&shelf->lock);
    for (size_t i = 0; i < shelf->studies.count && !found; i++) {
        const struct study *study = shelf->studies.items[i];
        if (strcmp(study->name, name) == 0 &&
            (stamp ? strcmp(study->stamp, stamp) == 0 : !study->superseded)) {
            found = take_out(shelf, i);
            found->users++;
            vector_push(&shelf->studies, found);
        }
    }
    pthread_mutex_unlock(&shelf->lock);
    return found;
}

struct study *shelf_add(struct shelf *shelf, const char *name, const char *stamp, struct profile *p,
                        enum study_origin origin)
{
    struct study *study = xcalloc(1, sizeof *study);
    *study = (struct study){ xstrdup(name), xstrdup(stamp), origin, p, .users = 1 };
    pthread_mutex_init(&study->lock, NULL);
    metrics_init(&study->metrics, p);

    pthread_mutex_lock(&shelf->lock);
    for (size_t i = 0; i < shelf->studies.count; i++)
        shelf->studies.items[i]->superseded |= strcmp(shelf->studies.items[i]->name, name) == 0;
    vector_push(&shelf->studies, study);
    drop_oldest(shelf, origin);
    pthread_mutex_unlock(&shelf->lock);
    return study;
}

void study_rename(struct study *study, const char *name)
{
    free(study->name);
    study->name = xstrdup(name);
}

void shelf_return(struct shelf *shelf, struct study *study)
{
    if (!study)
        return;
    pthread_mutex_lock(&shelf->lock);
    study->users--;
    pthread_mutex_unlock(&shelf->lock);
}

static bool has_part(const struct profile *p, long pid, long tid)
{
    for (size_t i = 0; i < p->parts.count; i++)
        if (p->parts.items[i]->pid == pid && (!tid || p->parts.items[i]->tid == tid))
            return true;
    return false;
}

int study_choose(struct study *study, const char *part, struct error *err)
{
    char *end;
    long pid = strtol(part, &end, 10);
    long tid = *end == '.' ? strtol(end + 1, &end, 10) : 0;
    bool native = strcmp(end, STUDY_NATIVE) == 0;
    if ((*end && !native) || (end != part && !has_part(study->profile, pid, tid)))
        return error_set(err, ENOENT, "this profile has no process or thread '%s'", part);
    if (!native && !study->folded && fold_applies(study->profile))
        study->folded = fold_native(study->profile, &study->estimated);
    const struct profile *shown = native || !study->folded ? study->profile : study->folded;
    if (study->analysis && study->analysis->profile == shown && pid == study->pid &&
        tid == study->tid)
        return 0;
    tree_free(study->tree);
    analysis_free(study->analysis);
    study->tree = NULL;
    study->pid = (int32_t)pid;
    study->tid = (int32_t)tid;
    study->analysis = analysis_new(shown, study->pid, study->tid);
    return 0;
}

const struct tree *study_tree(struct study *study)
{
    if (!study->tree)
        study->tree = tree_new(study->analysis);
    return study->tree;
}
