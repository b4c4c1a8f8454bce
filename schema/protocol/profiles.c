#include "schema/protocol/profiles.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "schema/analysis/source.h"
#include "schema/formats/formats.h"
#include "schema/protocol/filter.h"
#include "schema/protocol/naming.h"
#include "schema/protocol/spool.h"

int profile_reference(cJSON *params, const char *reference, struct error *err)
{
    json_add_string(params, "profile", reference);
    if (!strchr(reference, '='))
        return 0;
    struct filter filter = { 0 };
    int rc = filter_parse(&filter, reference, err);
    char *text = filter_text(&filter);
    json_add_string(params, "filter", text);
    free(text);
    filter_free(&filter);
    return rc;
}

/* Only an agent records the processor, so a profile without one came from another tool. */
static void note_origin(struct profile *p, bool own)
{
    if (!own || !*p->meta.cpu_model)
        p->meta.flags |= PROFILE_FOREIGN;
}

/* A file that was downloaded is its reader's too, but was recorded elsewhere. */
static bool is_own_file(const char *path, const struct profile *p)
{
    struct stat status;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host);
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
           strcmp(p->meta.host, host) == 0;
}

int profile_fetch(struct client *c, const char *reference, struct profile **out, struct error *err)
{
    return profile_fetch_newer(c, reference, (char[PROFILE_EDITION_SIZE]){ "" }, out, err);
}

int profile_fetch_newer(struct client *c, const char *reference, char edition[PROFILE_EDITION_SIZE],
                        struct profile **out, struct error *err)
{
    *out = NULL;
    struct buffer body = { 0 };
    cJSON *params = cJSON_CreateObject(), *result = NULL;
    int rc = profile_reference(params, reference, err);
    if (rc < 0) {
        cJSON_Delete(params);
        return rc;
    }
    json_add_string(params, "unless", edition);
    rc = client_exchange(c, "profile.get", params, NULL, &result, &body, err);
    const char *latest = json_get_string(result, "edition", "");
    bool changed = rc == 0 && (!*edition || strcmp(latest, edition) != 0);
    if (changed && (rc = profile_decode(body.data, body.size, out, err)) == 0) {
        note_origin(*out, json_get_bool(result, "own", false));
        snprintf(edition, PROFILE_EDITION_SIZE, "%s", latest);
    }
    cJSON_Delete(result);
    buffer_free(&body);
    return rc;
}

/* `last` is never a file, so that a stray one cannot stand in for it. Whatever cannot be a
 * reference is a file, so that a mistyped name is reported as missing and starts no daemon. */
bool profile_names_file(const char *argument)
{
    struct stat status;
    if (strcmp(argument, "last") == 0 || strncmp(argument, "last~", strlen("last~")) == 0)
        return false;
    if (stat(argument, &status) == 0 && !S_ISDIR(status.st_mode))
        return true;
    return !strchr(argument, '=') && argument[strspn(argument, "0123456789abcdefABCDEF")];
}

int profile_open(const char *argument, const char *hub, struct profile **out, struct error *err)
{
    return profile_open_with(argument, hub, DETAIL_INSTRUCTIONS, out, err);
}

int profile_open_file(const char *path, enum import_detail detail, struct profile **out,
                      struct error *err)
{
    int rc = naming_import(path, detail, out, err);
    if (rc == 0)
        note_origin(*out, is_own_file(path, *out));
    return rc;
}

int profile_open_with(const char *argument, const char *hub, enum import_detail detail,
                      struct profile **out, struct error *err)
{
    if (profile_names_file(argument))
        return profile_open_file(argument, detail, out, err);
    struct client *c;
    int rc = client_open_store(hub, &c, err);
    if (rc == 0)
        rc = profile_fetch(c, argument, out, err);
    client_close(c);
    return rc;
}

int profile_store(struct profile *p, struct error *err)
{
    struct client *c;
    int rc = client_open(LAUNCH_IF_NEEDED, &c, err);
    if (rc < 0)
        return rc;
    char id[PROFILE_ID_LENGTH + 1];
    profile_id_new(id);
    p->meta.id = profile_string(p, id);
    struct buffer body = { 0 };
    profile_encode(p, &body);
    rc = client_exchange(c, "profile.put", NULL, &body, NULL, NULL, err);
    buffer_free(&body);
    client_close(c);
    return rc;
}
