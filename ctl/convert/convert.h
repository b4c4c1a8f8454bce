/* convert.h - what `export`, `import` and `merge` share. */
#ifndef CTL_CONVERT_CONVERT_H
#define CTL_CONVERT_CONVERT_H

#include "common/buffer.h"
#include "common/json.h"
#include "schema/profile/profile.h"

/* Writes to standard output if path is NULL or "-". An existing file is replaced only once the new
 * one is complete. */
int convert_write(const char *path, const struct buffer *bytes, struct error *err);

/* Adds "totals": {"Ir": n, ...}. */
void convert_add_totals(cJSON *object, const struct profile *p);
/* Prints "1,234 Ir". */
void convert_print_total(const struct profile *p);

#endif
