/* opening.c - Nothing on the shelf is given out for a reference until its source has been asked
 * whether that is still what it means: the store for its edition, a file for its status. */
#include "daemon/web/opening.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "common/hash.h"
#include "daemon/web/api.h"
#include "schema/protocol/profiles.h"
#include "schema/protocol/spool.h"

#define UPLOAD_PREFIX "upload:"

/* *out is the newest that is known under this reference, or NULL. */
static int refresh_stored(struct web *web, const char *reference, struct study **out,
                          struct error *err)
{
    struct client *client = NULL;
    struct profile *p = NULL;
    char stamp[PROFILE_EDITION_SIZE];
    snprintf(stamp, sizeof stamp, "%s", *out ? (*out)->stamp : "");
    int rc = web->settings.connect(web->settings.context, WEB_STORE, &client, err);
    if (rc == 0)
        rc = profile_fetch_newer(client, reference, stamp, &p, err);
    client_close(client);
    if (rc == 0 && (p || !*out)) {
        shelf_return(&web->shelf, *out);
        *out = shelf_add(&web->shelf, reference, stamp, p, STUDY_STORED);
    }
    return rc;
}

/* A pipe cannot be read twice, and a file that has gone is still worth looking at. */
static int refresh_file(struct web *web, const char *path, struct study **out, struct error *err)
{
    struct stat status;
    char stamp[PROFILE_EDITION_SIZE] = "0";
    bool regular = strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode);
    if (regular) {
        int64_t facts[] = { (int64_t)status.st_ino, status.st_size, status.st_mtim.tv_sec,
                            status.st_mtim.tv_nsec };
        snprintf(stamp, sizeof stamp, "%016" PRIx64, hash_text((char *)facts, sizeof facts));
    }
    if (*out && (!regular || strcmp((*out)->stamp, stamp) == 0))
        return 0;
    struct profile *p;
    int rc = profile_open_file(path, DETAIL_INSTRUCTIONS, &p, err);
    if (rc == 0) {
        shelf_return(&web->shelf, *out);
        *out = shelf_add(&web->shelf, path, stamp, p, STUDY_FILE);
    }
    return rc;
}

/* An upload is called "upload:STAMP:NAME", and shelved under UPLOAD_PREFIX alone. */
static int find_upload(struct web *web, const char *reference, struct study **out,
                       struct error *err)
{
    char stamp[PROFILE_ID_LENGTH + 1];
    snprintf(stamp, sizeof stamp, "%s", reference + strlen(UPLOAD_PREFIX));
    *out = shelf_find(&web->shelf, UPLOAD_PREFIX, stamp);
    return *out ? 0 : error_set(err, ENOENT, "that file is no longer open; drop it here again");
}

char *opening_add_upload(struct web *web, const char *name, struct profile *p)
{
    char stamp[PROFILE_ID_LENGTH + 1];
    profile_id_new(stamp);
    shelf_return(&web->shelf, shelf_add(&web->shelf, UPLOAD_PREFIX, stamp, p, STUDY_UPLOADED));
    return xasprintf(UPLOAD_PREFIX "%s:%s", stamp, name);
}

int opening_find(struct web *web, const char *reference, const char *stamp, struct study **out,
                 struct error *err)
{
    if (strncmp(reference, UPLOAD_PREFIX, strlen(UPLOAD_PREFIX)) == 0)
        return find_upload(web, reference, out, err);
    if (*stamp && (*out = shelf_find(&web->shelf, reference, stamp)))
        return 0;
    *out = shelf_find(&web->shelf, reference, NULL);
    enum study_origin origin = *out ? (*out)->origin : STUDY_STORED;
    int rc = origin == STUDY_STORED ? refresh_stored(web, reference, out, err)
             : origin == STUDY_FILE ? refresh_file(web, reference, out, err)
                                    : 0;
    if (rc == 0 && *stamp && strcmp((*out)->stamp, stamp) != 0)
        return error_set(err, ESTALE, "'%s' now stands for other profiles; reload the page",
                         reference);
    return rc;
}

bool opening_moves(const struct study *study)
{
    return study->origin == STUDY_STORED &&
           (strchr(study->name, '=') || strncmp(study->name, "last", strlen("last")) == 0);
}

void web_offer(struct web *web, const char *name, struct profile *p)
{
    vector_push(&web->offered, xstrdup(name));
    shelf_return(&web->shelf, shelf_add(&web->shelf, name, "0", p, STUDY_GIVEN));
}

int web_offer_argument(struct web *web, const char *argument, struct error *err)
{
    struct study *study = NULL;
    int rc =
        (profile_names_file(argument) ? refresh_file : refresh_stored)(web, argument, &study, err);
    /* Whoever starts on `last` means that profile, and a link to it should not move on. */
    if (rc == 0 && opening_moves(study) && !strchr(argument, '='))
        study_rename(study, study->profile->meta.id);
    if (rc == 0)
        vector_push(&web->offered, xstrdup(study->name));
    shelf_return(&web->shelf, study);
    return rc;
}
