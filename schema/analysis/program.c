#include "schema/analysis/program.h"

#include <string.h>

uint32_t program_object(const struct profile *p)
{
    char *command = xasprintf("%.*s", (int)strcspn(p->meta.command, " "), p->meta.command);
    uint32_t named = 0, unlike_library = 0;
    for (uint32_t i = p->objects.count; --i > 0;) {
        const char *name = basename(p->objects.items[i].path);
        if (strcmp(name, basename(command)) == 0)
            named = i;
        if (!strstr(name, ".so") && *name != '[')
            unlike_library = i;
    }
    free(command);
    return named ?: unlike_library ?: p->objects.count > 1;
}
