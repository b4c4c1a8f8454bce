#include "schema/options/environment.h"

#include <string.h>
#include <unistd.h>

#include "common/buffer.h"

#define CLEAN_PATH "/usr/local/bin:/usr/bin:/bin"

static int compare_entries(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void environment_apply(const struct options *o)
{
    word_list entries = { 0 }; /* putenv() keeps them */
    for (size_t i = 0; i < o->variables.count; i++) {
        const char *given = o->variables.items[i];
        const char *inherited = strchr(given, '=') ? NULL : getenv(given);
        if (inherited || strchr(given, '='))
            vector_push(&entries,
                        inherited ? xasprintf("%s=%s", given, inherited) : xstrdup(given));
    }
    if (o->clean_env) {
        clearenv();
        setenv("PATH", CLEAN_PATH, true);
    }
    for (size_t i = 0; i < entries.count; i++)
        putenv(entries.items[i]);
    vector_free(&entries);

    size_t count = 0;
    while (o->clean_env && environ[count])
        count++;
    if (count) /* the order of the options is not to change what getenv() costs */
        qsort(environ, count, sizeof *environ, compare_entries);
}

char *environment_locale(char *const *entries)
{
    struct buffer found = { 0 };
    for (; entries && *entries; entries++)
        if (strncmp(*entries, "LANG=", 5) == 0 || strncmp(*entries, "LC_", 3) == 0)
            buffer_printf(&found, "%s%.100s", found.size ? " " : "", *entries);
    return found.data ?: xstrdup("C");
}
