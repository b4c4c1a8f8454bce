#include "schema/protocol/naming.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "common/filter.h"
#include "schema/formats/formats.h"
#include "schema/protocol/paths.h"

int naming_add(struct profile **p, char *const *folders, size_t count, struct error *err)
{
    char program[PATH_MAX];
    int rc = paths_sibling("livegrind-symbols", program, err);
    if (rc < 0)
        return rc;
    char **argv = xcalloc(count + 3, sizeof *argv);
    argv[0] = program;
    argv[1] = "add";
    for (size_t i = 0; i < count; i++)
        argv[2 + i] = folders[i];
    struct buffer before = { 0 }, after = { 0 };
    struct profile *named;
    profile_encode(*p, &before);
    rc = filter_run(argv, &before, &after, err);
    if (rc == 0)
        rc = profile_decode(after.data, after.size, &named, err);
    if (rc == 0) {
        named->meta.flags = (*p)->meta.flags;
        profile_free(*p);
        *p = named;
    }
    buffer_free(&before);
    buffer_free(&after);
    free(argv);
    return rc;
}

/* The first object on this machine whose code has no names. */
static const struct profile_object *find_nameless(const struct profile *p)
{
    for (size_t i = 0; i < p->functions.count; i++) {
        const struct profile_object *object = &p->objects.items[p->functions.items[i].object];
        if (import_nameless_offset(p, &p->functions.items[i]) && access(object->path, R_OK) == 0)
            return object;
    }
    return NULL;
}

int naming_import(const char *path, enum import_detail detail, struct profile **out,
                  struct error *err)
{
    int rc = import_file(path, &(struct import_request){ .detail = detail }, out, err);
    const struct profile_object *object = rc == 0 ? find_nameless(*out) : NULL;
    if (!object)
        return rc;
    if (!*object->build_id)
        profile_remark(*out, "The file holds only addresses. They were named from the binaries as "
                             "they are now, so the names are wrong if those were rebuilt.");
    rc = naming_add(out, NULL, 0, err);
    if (rc < 0) {
        profile_free(*out);
        *out = NULL;
    }
    return rc;
}
