#include "schema/profile/commands.h"

#include <string.h>

#include "common/secrets.h"

static bool edit_commands(struct profile *p, char *(*edit)(const char *command))
{
    bool changed = false;
    for (size_t i = 0; i <= p->parts.count; i++) {
        const char **command = i < p->parts.count ? &p->parts.items[i]->command : &p->meta.command;
        char *edited = edit(*command);
        changed |= strcmp(edited, *command) != 0;
        *command = profile_string(p, edited);
        free(edited);
    }
    return changed;
}

bool profile_mask_secrets(struct profile *p)
{
    return edit_commands(p, secrets_mask);
}

static char *program_of(const char *command)
{
    command += strspn(command, " ");
    return xasprintf("%.*s", (int)strcspn(command, " "), command);
}

bool profile_drop_arguments(struct profile *p)
{
    return edit_commands(p, program_of);
}
