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

#define catalog_each(entry)                                                                 \
    for (const struct catalog_entry *entry = catalog; (entry)->section || (entry)->command; \
         (entry)++)

int catalog_find(const char *name, const struct command **out, struct error *err);
/* What `livegrind --help` shows. */
void catalog_print(FILE *out);

#endif
