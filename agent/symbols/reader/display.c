#include "agent/symbols/reader/display.h"

#include <libiberty/demangle.h>
#include <string.h>

enum { MAX_NAME_BYTES = 1 << 16 };

struct sink {
    struct buffer *out;
    size_t start;
};

static void collect(const char *text, size_t size, void *context)
{
    const struct sink *sink = context;
    size_t room = MAX_NAME_BYTES - (sink->out->size - sink->start);
    buffer_append(sink->out, text, size < room ? size : room);
}

/* Rust's older names are valid C++ names too, so Rust is tried first. Without NO_RECURSE_LIMIT no
 * name above 1,024 characters is demangled; one that exhausts the stack ends only this process. */
static bool demangle(const char *symbol, struct sink *sink)
{
    int options = DMGL_PARAMS | DMGL_ANSI;
    if (symbol[0] != '_' || (symbol[1] != 'Z' && symbol[1] != 'R'))
        return false;
    if (rust_demangle_callback(symbol, options, collect, sink))
        return true;
    sink->out->size = sink->start;
    return cplus_demangle_v3_callback(symbol, options | DMGL_NO_RECURSE_LIMIT, collect, sink);
}

void symbol_display(const char *symbol, bool keep_mangled, struct buffer *out)
{
    /* Whether a name has its version depends on the table it came from, so it never does. */
    char plain[MAX_NAME_BYTES / 4];
    size_t length = strcspn(symbol, "@");
    length = length < sizeof plain ? length : sizeof plain - 1;
    memcpy(plain, symbol, length);
    plain[length] = '\0';
    struct sink sink = { out, out->size };
    if (keep_mangled || !demangle(plain, &sink)) {
        out->size = sink.start;
        collect(plain, length, &sink);
    }
    buffer_append(out, "", 1);
}
