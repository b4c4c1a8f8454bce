/* file_names.c - Valgrind's patterns for the names of output files. */
#include "schema/options/file_names.h"

#include <errno.h>
#include <string.h>

#include "common/buffer.h"
#include "common/memory.h"

/* *cursor is at the q of %q{VAR}, and is left at the closing brace. */
static int append_variable(struct buffer *name, const char **cursor, struct error *err)
{
    const char *open = *cursor + 1, *close = strchr(open, '}');
    if (*open != '{' || !close)
        return error_set(err, EINVAL, "%%q must be followed by {VARIABLE}");
    char *variable = xasprintf("%.*s", (int)(close - open - 1), open + 1);
    const char *value = getenv(variable);
    int rc = value ? 0 : error_set(err, EINVAL, "environment variable %s is not set", variable);
    buffer_printf(name, "%s", value ?: "");
    free(variable);
    *cursor = close;
    return rc;
}

int file_name_expand(const char *pattern, pid_t pid, unsigned sequence, char **out,
                     struct error *err)
{
    struct buffer name = { 0 };
    int rc = 0;
    for (const char *c = pattern; rc == 0 && *c; c++) {
        if (*c != '%' || *++c == '%')
            buffer_append(&name, c, 1);
        else if (*c == 'p')
            buffer_printf(&name, "%d", pid);
        else if (*c == 'n')
            buffer_printf(&name, "%u", sequence);
        else if (*c == 'q')
            rc = append_variable(&name, &c, err);
        else
            rc = error_set(err, EINVAL, "expected p, q, n or %% after %%");
    }
    if (rc == 0 && !name.size)
        rc = error_set(err, EINVAL, "it is empty");
    if (rc < 0)
        error_prefix(err, "in the file name '%s'", pattern);
    else
        *out = xstrdup(name.data);
    buffer_free(&name);
    return rc;
}

bool file_name_is_per_process(const char *pattern)
{
    for (const char *c = pattern; c && (c = strchr(c, '%')) && c[1]; c += 2)
        if (c[1] == 'p' || c[1] == 'n')
            return true;
    return false;
}
