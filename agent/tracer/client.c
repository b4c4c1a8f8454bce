#include "agent/tracer/client.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "agent/model/client.h"
#include "common/buffer.h"

enum { MAX_TEXT = 4096 };

void client_read_text(int memory_fd, uint64_t address, char *text, size_t size)
{
    ssize_t length = pread(memory_fd, text, size - 1, (off_t)address);
    text[length > 0 ? length : 0] = '\0';
}

static bool read_memory(const struct client *c, uint64_t address, void *into, size_t size)
{
    return pread(c->memory_fd, into, size, (off_t)address) == (ssize_t)size;
}

static bool ask(const struct client *c, enum engine_request_kind kind, const char *text)
{
    return c->listener.request(c->listener.context,
                               &(struct engine_request){ kind, c->pid, c->tid, text });
}

/* A va_list, as the ABI lays it out. */
struct argument_list {
    uint32_t general_offset, vector_offset;
    uint64_t stack, registers;
};

static uint64_t next_argument(const struct client *c, struct argument_list *list, bool is_double)
{
    enum { GENERAL_END = 48, VECTOR_END = 176 };
    uint32_t *offset = is_double ? &list->vector_offset : &list->general_offset;
    uint64_t value = 0, address = list->stack;
    if (*offset < (is_double ? VECTOR_END : GENERAL_END)) {
        address = list->registers + *offset;
        *offset += is_double ? 16 : 8;
    } else {
        list->stack += sizeof value;
    }
    read_memory(c, address, &value, sizeof value);
    return value;
}

/* The format is the program's, so each conversion is taken apart and made with one of ours. */
static const char *convert(const struct client *c, const char *at, struct argument_list *list,
                           struct buffer *out)
{
    size_t flags = strspn(at, "-0+ #,'");
    bool left = memchr(at, '-', flags), zeroes = memchr(at, '0', flags);
    char *end;
    int width = (int)(strtoul(at + flags, &end, 10) % MAX_TEXT);
    int precision = *end == '.' ? (int)(strtoul(end + 1, &end, 10) % MAX_TEXT) : -1;
    size_t longs = strspn(end, "lzjt");
    char kind = end[longs], text[MAX_TEXT] = { kind };
    uint64_t value = kind && kind != '%' ? next_argument(c, list, kind == 'f') : 0;
    int digits = zeroes ? width : 1;
    double real;
    memcpy(&real, &value, sizeof real);

    if (kind == 'd' || kind == 'i')
        snprintf(text, sizeof text, "%0*" PRId64, digits, longs ? (int64_t)value : (int32_t)value);
    else if (kind == 'u' || kind == 'x' || kind == 'X')
        snprintf(text, sizeof text,
                 kind == 'u'   ? "%0*" PRIu64
                 : kind == 'x' ? "%0*" PRIx64
                               : "%0*" PRIX64,
                 digits, longs ? value : (uint32_t)value);
    else if (kind == 'p')
        snprintf(text, sizeof text, "0x%" PRIX64, value);
    else if (kind == 'f')
        snprintf(text, sizeof text, "%.*f", precision, real);
    else if (kind == 'c')
        text[0] = (char)value;
    else if (kind == 's')
        client_read_text(c->memory_fd, value, text,
                         precision < 0 ? sizeof text : (size_t)precision + 1);
    buffer_printf(out, "%*s", left ? -width : width, text);
    return end + longs + (kind != '\0');
}

static uint64_t print(const struct client *c, const char *format, uint64_t list_address)
{
    struct argument_list list = { 0 };
    struct buffer out = { 0 };
    read_memory(c, list_address, &list, sizeof list);
    for (const char *at = format; *at && out.size < MAX_TEXT;) {
        size_t plain = strcspn(at, "%");
        buffer_append(&out, at, plain);
        at = at[plain] ? convert(c, at + plain + 1, &list, &out) : at + plain;
    }
    if (out.data)
        ask(c, REQUEST_PRINT, out.data);
    uint64_t length = out.size;
    buffer_free(&out);
    return length;
}

static void set_counting(const struct client *c, bool counting, enum valgrind_tool ignored_by)
{
    if (c->tool == ignored_by)
        return;
    if (ignored_by == TOOL_CALLGRIND && counting == c->counting)
        ask(c, REQUEST_WARN,
            counting ? "warning: CACHEGRIND_START_INSTRUMENTATION finds counting already on\n"
                     : "warning: CACHEGRIND_STOP_INSTRUMENTATION finds counting already off\n");
    c->set_counting(c->context, counting);
}

uint64_t client_serve(const struct client *c, uint64_t words_address, uint64_t default_result)
{
    static const char dump_trigger[] = "Client Request: ";
    uint64_t words[3];
    char text[MAX_TEXT] = "";
    if (!read_memory(c, words_address, words, sizeof words))
        return default_result;

    switch (words[0]) {
    case CLIENT_MONITOR:
        client_read_text(c->memory_fd, words[1], text, sizeof text);
        return !ask(c, REQUEST_MONITOR, text);
    case CLIENT_PRINTF:
    case CLIENT_PRINTF_BACKTRACE: {
        client_read_text(c->memory_fd, words[1], text, sizeof text);
        uint64_t length = print(c, text, words[2]);
        if (words[0] == CLIENT_PRINTF_BACKTRACE)
            ask(c, REQUEST_BACKTRACE, NULL);
        return length;
    }
    case CLIENT_DUMP:
        ask(c, REQUEST_DUMP, "Client Request");
        break;
    case CLIENT_DUMP_WITH_TEXT:
        client_read_text(c->memory_fd, words[1], stpcpy(text, dump_trigger),
                         sizeof text - sizeof dump_trigger);
        ask(c, REQUEST_DUMP, text);
        break;
    case CLIENT_ZERO:
        ask(c, REQUEST_ZERO, NULL);
        break;
    case CLIENT_START:
    case CLIENT_STOP:
        set_counting(c, words[0] == CLIENT_START, TOOL_CACHEGRIND);
        break;
    case CLIENT_CACHEGRIND_START:
    case CLIENT_CACHEGRIND_STOP:
        set_counting(c, words[0] == CLIENT_CACHEGRIND_START, TOOL_CALLGRIND);
        break;
    default:
        break;
    }
    return default_result;
}

void client_act(const struct client *c, struct symbols *symbols, enum function_action action,
                struct place function)
{
    if (action == FUNCTION_ZERO_BEFORE) {
        ask(c, REQUEST_ZERO, NULL);
        return;
    }
    const struct object *object = symbols_object(symbols, function.object);
    const struct extent *extent = object_find_extent(object, function.address);
    const char *name = extent ? symbols_name(symbols, object, extent - object->extents) : NULL;
    char *trigger = xasprintf("--dump-%s=%s", action == FUNCTION_DUMP_BEFORE ? "before" : "after",
                              name ?: "???");
    ask(c, REQUEST_DUMP, trigger);
    free(trigger);
}
