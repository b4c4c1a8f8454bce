#include "ctl/compat/runs.h"

#include <string.h>

#include "ctl/compat/compat.h"
#include "ctl/compat/valgrind_options.h"
#include "ctl/control/target.h"

static const char *prefix_of(const cJSON *record)
{
    const char *prefix = "";
    const cJSON *word, *words = json_get(record, "options");
    cJSON_ArrayForEach(word, words) prefix =
        compat_value(cJSON_GetStringValue(word) ?: "", "--label=" VGDB_LABEL) ?: prefix;
    return prefix;
}

int runs_list(const char *tool, const char *prefix, cJSON **runs, struct error *err)
{
    int rc = target_list(NULL, runs, err);
    for (cJSON *record = rc == 0 ? (*runs)->child : NULL, *next; record; record = next) {
        const char *its_tool = json_get_string(record, "tool", NULL);
        next = record->next;
        if (!its_tool || (tool && strcmp(its_tool, tool) != 0) ||
            strcmp(prefix_of(record), prefix ?: "") != 0)
            cJSON_Delete(cJSON_DetachItemViaPointer(*runs, record));
    }
    return rc;
}

int runs_send(int pid, const char *command, struct buffer *reply, struct error *err)
{
    char name[16];
    snprintf(name, sizeof name, "%d", pid);
    fflush(stdout);
    fprintf(stderr, "sending command %s to pid %d\n", command, pid);
    buffer_append(reply, "", 0);
    return target_monitor(name, command, reply, err);
}
