#include "daemon/fleet/skipped.h"

#include <string.h>

#include "common/clock.h"
#include "schema/protocol/spool.h"

#define RETRY_NS (600 * NS_PER_SECOND)
#define MOST_LISTED 10

struct id {
    char text[PROFILE_ID_LENGTH + 8];
};

struct skip {
    int64_t owner, size, retry_ns;
    char reason[256];
};

static struct id id_of(const cJSON *row)
{
    struct id id = { 0 };
    snprintf(id.text, sizeof id.text, "%s", json_get_string(row, "id", ""));
    return id;
}

void skipped_init(struct table *skipped)
{
    table_init(skipped, sizeof(struct id), sizeof(struct skip));
}

void skipped_add(struct table *skipped, const cJSON *row, const char *reason)
{
    struct id id = id_of(row);
    struct skip *skip = table_at(skipped, &id);
    skip->owner = json_get_int(row, "owner", 0);
    skip->size = json_get_int(row, "size", 0);
    skip->retry_ns = clock_ns(CLOCK_MONOTONIC) + RETRY_NS;
    snprintf(skip->reason, sizeof skip->reason, "%s", reason);
}

static const struct skip *find(struct table *skipped, const struct id *id)
{
    uint32_t row = table_find(skipped, id);
    return row == TABLE_NONE ? NULL : table_value(skipped, row);
}

bool skipped_holds(struct table *skipped, const cJSON *row)
{
    struct id id = id_of(row);
    const struct skip *skip = find(skipped, &id);
    return skip && clock_ns(CLOCK_MONOTONIC) < skip->retry_ns;
}

void skipped_keep(struct table *skipped, const cJSON *rows)
{
    struct table kept;
    skipped_init(&kept);
    for (const cJSON *row = rows ? rows->child : NULL; row; row = row->next) {
        struct id id = id_of(row);
        const struct skip *skip = find(skipped, &id);
        if (skip)
            *(struct skip *)table_at(&kept, &id) = *skip;
    }
    table_free(skipped);
    *skipped = kept;
}

cJSON *skipped_list(const struct table *skipped, const struct caller *caller)
{
    cJSON *list = cJSON_CreateArray();
    for (uint32_t row = 0, listed = 0; row < skipped->count && listed < MOST_LISTED; row++) {
        const struct skip *skip = table_value(skipped, row);
        if (!caller->sees_all && skip->owner != caller->uid)
            continue;
        cJSON *item = json_append_object(list);
        json_add_string(item, "id", table_key(skipped, row));
        json_add_int(item, "size", skip->size);
        json_add_string(item, "reason", skip->reason);
        listed++;
    }
    return list;
}
