/* naming.h - names and lines for a profile that was made without them, from livegrind-symbols. */
#ifndef SCHEMA_PROTOCOL_NAMING_H
#define SCHEMA_PROTOCOL_NAMING_H

#include "schema/formats/import.h"

/* Replaces *p by a profile with the same costs, and all that its binaries and the debug files in
 * these folders can add. On failure *p is as it was. */
int naming_add(struct profile **p, char *const *folders, size_t count, struct error *err);
/* import_file(). Code that the file knows only by address is named from the binaries that it lists,
 * if they are on this machine, as pprof does. */
int naming_import(const char *path, enum import_detail detail, struct profile **out,
                  struct error *err);

#endif
