/* catalog.h - all the commands, for `livegrind-tools` alone. */
#ifndef CTL_CATALOG_H
#define CTL_CATALOG_H

#include <stdio.h>

#include "ctl/command.h"

/* Either a heading or a command. A row of zeroes ends the list. */
struct catalog_entry {
    const char *section;
    const struct command *command;
};

extern const struct catalog_entry catalog[];

static inline bool catalog_has(const struct catalog_entry *entry)
{
    return entry->section || entry->command;
}

int catalog_find(const char *name, const struct command **out, struct error *err);
/* What `livegrind --help` shows. */
void catalog_print(FILE *out);

#endif
