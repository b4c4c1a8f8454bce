/* receipt.c - what an agent says of a dump that it has written. */
#include "ctl/control/receipt.h"

#include <errno.h>
#include <stdlib.h>

#include "ctl/terminal.h"

void receipt_print(FILE *out, const cJSON *receipt)
{
    const char *file = json_get_string(receipt, "file", NULL);
    const char *id = json_get_string(receipt, "id", NULL);
    char *name = terminal_fit(file ?: id ?: "", TERMINAL_UNLIMITED);
    if (*name)
        fprintf(out, "%s %s: ", file ? "Wrote" : "Stored profile", name);
    else
        fputs("Wrote the dump in Valgrind's format: ", out);
    fprintf(out, "%s of ", format_duration(json_get_int(receipt, "wall_ns", 0)).text);
    terminal_print(out, json_get_string(receipt, "service", ""), TERMINAL_UNLIMITED);

    int64_t instructions = json_get_int(json_get(receipt, "totals"), "Ir", -1);
    if (json_get_bool(receipt, "sampled", false))
        fputs(", sampled", out);
    else if (instructions >= 0)
        fprintf(out, ", %s instructions", format_count(instructions).text);
    fputc('\n', out);
    if (*name)
        fprintf(out, "See it with: livegrind report %s\n", name);
    free(name);
}

void receipt_warn(const cJSON *receipt)
{
    const cJSON *warning, *warnings = json_get(receipt, "warnings");
    cJSON_ArrayForEach(warning, warnings)
    {
        terminal_message("%s", cJSON_GetStringValue(warning) ?: "");
    }
}

int receipt_check(const cJSON *receipt, struct error *err)
{
    const char *id = json_get_string(receipt, "id", "");
    const char *failure = json_get_string(receipt, "failure", NULL);
    const char *waiting = json_get_string(receipt, "waiting", NULL);
    if (failure)
        return error_set(err, EIO, "%s; the counts are kept as profile %s", failure, id);
    if (waiting)
        return error_set(err, EIO, "profile %s is safe in the spool, and will be stored later: %s",
                         id, waiting);
    return 0;
}
