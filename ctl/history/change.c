/* change.c - `livegrind pin` and `livegrind delete`. Every argument is resolved before anything
 * changes, so a mistake in one changes nothing, and `last last~1` means what it did when typed. */
#include <string.h>

#include "ctl/history/search.h"
#include "ctl/terminal.h"
#include "schema/protocol/profiles.h"

struct change {
    bool unpin, force, dry_run;
    const char *method, *done;
    struct client *client;
};

static int send_change(const struct change *c, const char *reference, bool dry_run, cJSON **result,
                       struct error *err)
{
    cJSON *params = cJSON_CreateObject();
    if (profile_reference(params, reference, err) < 0) {
        cJSON_Delete(params);
        return -(err->code = ERROR_USAGE);
    }
    cJSON_AddBoolToObject(params, "pinned", !c->unpin);
    cJSON_AddBoolToObject(params, "force", c->force);
    cJSON_AddBoolToObject(params, "dry_run", dry_run);
    return client_call(c->client, c->method, params, result, err);
}

static int compare_ids(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static void drop_repeats(word_list *ids)
{
    size_t kept = 0;
    if (ids->count)
        qsort(ids->items, ids->count, sizeof *ids->items, compare_ids);
    for (size_t i = 0; i < ids->count; i++) {
        if (kept && strcmp(ids->items[kept - 1], ids->items[i]) == 0)
            free(ids->items[i]);
        else
            ids->items[kept++] = ids->items[i];
    }
    ids->count = kept;
}

static int resolve(const struct change *c, const char *reference, bool dry_run, word_list *ids,
                   struct error *err)
{
    cJSON *result = NULL;
    int rc = send_change(c, reference, dry_run, &result, err);
    const cJSON *found = json_get(result, "ids");
    for (const cJSON *id = found ? found->child : NULL; id; id = id->next)
        vector_push(ids, xstrdup(cJSON_GetStringValue(id) ?: ""));
    cJSON_Delete(result);
    return rc;
}

/* One argument takes one call, however many profiles it means. */
static int apply(const struct change *c, const word_list *references, word_list *ids,
                 struct error *err)
{
    bool at_once = references->count == 1;
    int rc = 0;
    for (size_t i = 0; i < references->count && rc == 0; i++)
        rc = resolve(c, references->items[i], c->dry_run || !at_once, ids, err);
    drop_repeats(ids);
    for (size_t i = 0; i < ids->count && rc == 0 && !at_once && !c->dry_run; i++)
        rc = send_change(c, ids->items[i], false, NULL, err);
    return rc;
}

static void print_ids(const struct change *c, const word_list *ids, bool json)
{
    cJSON *result = cJSON_CreateObject(), *array = cJSON_AddArrayToObject(result, "ids");
    for (size_t i = 0; i < ids->count; i++) {
        cJSON_AddItemToArray(array, cJSON_CreateString(ids->items[i]));
        if (!json)
            printf("%s %s\n", c->done, ids->items[i]);
    }
    if (json)
        json_print(stdout, result);
    cJSON_Delete(result);
}

static int run_change(struct change *c, const struct invocation *call, struct error *err)
{
    const char *hub = getenv("LIVEGRIND_HUB");
    if (hub && *hub)
        return error_set(err, EINVAL,
                         "LIVEGRIND_HUB is set, but a hub's profiles can be changed only on the "
                         "hub; unset it to change this machine's");
    word_list ids = { 0 };
    int rc = client_open(LAUNCH_IF_NEEDED, &c->client, err);
    if (rc == 0 && (rc = apply(c, &call->operands, &ids, err)) == 0)
        print_ids(c, &ids, call->json);
    for (size_t i = 0; i < ids.count; i++)
        free(ids.items[i]);
    vector_free(&ids);
    client_close(c->client);
    return rc;
}

static int run_pin(struct invocation *call, struct error *err)
{
    struct change c = { .method = "profile.pin" };
    int rc = command_parse(call, &c, err);
    c.done = c.unpin ? "Unpinned" : "Pinned";
    return rc < 0 ? rc : run_change(&c, call, err);
}

static int run_delete(struct invocation *call, struct error *err)
{
    struct change c = { .method = "profile.delete" };
    int rc = command_parse(call, &c, err);
    c.done = c.dry_run ? "Would delete" : "Deleted";
    return rc < 0 ? rc : run_change(&c, call, err);
}

static const struct flag pin_flags[] = {
    FLAG("remove", NULL, "unpin them", flag_bool, struct change, unpin),
    { 0 },
};

static const struct flag delete_flags[] = {
    FLAG("force", NULL, "delete pinned ones too", flag_bool, struct change, force, .letter = 'f'),
    FLAG("dry-run", NULL, "only list what would be deleted", flag_bool, struct change, dry_run),
    { 0 },
};

const struct command command_pin = {
    .name = "pin",
    .operands = "PROFILE...",
    .summary = "keep profiles from being summed or deleted",
    .description = "Retention leaves a pinned profile as it is, whatever its age. A selector pins "
                   "every profile that matches it now.",
    .examples = "livegrind pin last\nlivegrind pin service=cache,version=7.2",
    .groups = (const struct flag_group[]){ { "Options", pin_flags, 0 }, { 0 } },
    .min_operands = 1,
    .max_operands = OPERANDS_ANY,
    .json = true,
    .run = run_pin,
};

const struct command command_delete = {
    .name = "delete",
    .operands = "PROFILE...",
    .summary = "remove profiles from the history",
    .description = "A selector deletes every profile that matches it. If any of them is pinned, "
                   "nothing is deleted. Copies that have reached a hub stay there.",
    .examples = "livegrind delete last\nlivegrind delete service=test,until=yesterday",
    .groups = (const struct flag_group[]){ { "Options", delete_flags, 0 }, { 0 } },
    .min_operands = 1,
    .max_operands = OPERANDS_ANY,
    .json = true,
    .run = run_delete,
};
