/* display.h - symbols as people read them. It stands alone because libiberty's header declares
 * allocators under the names of ours. */
#ifndef AGENT_READER_DISPLAY_H
#define AGENT_READER_DISPLAY_H

#include <stdbool.h>

#include "common/buffer.h"

/* Appends the name, demangled and without its version, and a NUL. */
void symbol_display(const char *symbol, bool keep_mangled, struct buffer *out);

#endif
