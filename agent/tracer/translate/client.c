/* client.c - what a program asks for by Valgrind's client requests, or through a rule on one of its
 * functions. */
#include "agent/model/client.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "agent/tracer/translate/translator.h"
#include "common/buffer.h"

enum { MAX_TEXT = 4096 };

void client_read_text(const struct stay *stay, uint64_t address, char *text, size_t size)
{
    ssize_t length = pread(stay->host.memory_fd, text, size - 1, (off_t)address);
    text[length > 0 ? length : 0] = '\0';
}

/* A va_list, as the ABI lays it out. */
struct argument_list {
    uint32_t general_offset, vector_offset;
    uint64_t stack, registers;
};

static uint64_t next_argument(const struct stay *stay, struct argument_list *list, bool is_double)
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
    memory_read(stay->host.memory_fd, address, &value, sizeof value);
    return value;
}

/* The format is the program's, so each conversion is taken apart and made with one of ours. */
static const char *convert(const struct stay *stay, const char *at, struct argument_list *list,
                           struct buffer *out)
{
    size_t flags = strspn(at, "-0+ #,'");
    bool left = memchr(at, '-', flags), zeroes = memchr(at, '0', flags);
    char *end;
    int width = (int)(strtoul(at + flags, &end, 10) % MAX_TEXT);
    int precision = *end == '.' ? (int)(strtoul(end + 1, &end, 10) % MAX_TEXT) : -1;
    size_t longs = strspn(end, "lzjt");
    char kind = end[longs], text[MAX_TEXT] = { kind };
    uint64_t value = kind && kind != '%' ? next_argument(stay, list, kind == 'f') : 0;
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
        client_read_text(stay, value, text, precision < 0 ? sizeof text : (size_t)precision + 1);
    buffer_printf(out, "%*s", left ? -width : width, text);
    return end + longs + (kind != '\0');
}

static uint64_t print(struct stay *stay, pid_t tid, const char *format, uint64_t list_address)
{
    struct argument_list list = { 0 };
    struct buffer out = { 0 };
    memory_read(stay->host.memory_fd, list_address, &list, sizeof list);
    for (const char *at = format; *at && out.size < MAX_TEXT;) {
        size_t plain = strcspn(at, "%");
        buffer_append(&out, at, plain);
        at = at[plain] ? convert(stay, at + plain + 1, &list, &out) : at + plain;
    }
    if (out.data)
        translator_ask(stay->translator, REQUEST_PRINT, stay->host.pid, tid, out.data);
    uint64_t length = out.size;
    buffer_free(&out);
    return length;
}

static void set_counting(struct stay *stay, bool counting, enum valgrind_tool ignored_by)
{
    struct translator *tr = stay->translator;
    pthread_mutex_lock(&tr->lock);
    bool heard = tr->options.files.tool != ignored_by;
    pthread_mutex_unlock(&tr->lock);
    if (!heard)
        return;
    if (ignored_by == TOOL_CALLGRIND && counting == (stay->header->mode == MODE_COUNT))
        translator_ask(
            tr, REQUEST_WARN, stay->host.pid, 0,
            counting ? "warning: CACHEGRIND_START_INSTRUMENTATION finds counting already on\n"
                     : "warning: CACHEGRIND_STOP_INSTRUMENTATION finds counting already off\n");
    stay_set_mode(stay, counting ? MODE_COUNT : MODE_STANDBY);
    tr->listener.changed(tr->listener.context);
}

uint64_t client_serve(struct stay *stay, pid_t tid, uint64_t words_address, uint64_t default_result)
{
    static const char dump_trigger[] = "Client Request: ";
    struct translator *tr = stay->translator;
    pid_t pid = stay->host.pid;
    uint64_t words[3];
    char text[MAX_TEXT] = "";
    if (!memory_read(stay->host.memory_fd, words_address, words, sizeof words))
        return default_result;

    switch (words[0]) {
    case CLIENT_MONITOR:
        client_read_text(stay, words[1], text, sizeof text);
        return !translator_ask(tr, REQUEST_MONITOR, pid, tid, text);
    case CLIENT_PRINTF:
    case CLIENT_PRINTF_BACKTRACE: {
        client_read_text(stay, words[1], text, sizeof text);
        uint64_t length = print(stay, tid, text, words[2]);
        if (words[0] == CLIENT_PRINTF_BACKTRACE)
            translator_ask(tr, REQUEST_BACKTRACE, pid, tid, NULL);
        return length;
    }
    case CLIENT_DUMP:
        translator_ask(tr, REQUEST_DUMP, pid, tid, "Client Request");
        break;
    case CLIENT_DUMP_WITH_TEXT:
        client_read_text(stay, words[1], stpcpy(text, dump_trigger),
                         sizeof text - sizeof dump_trigger);
        translator_ask(tr, REQUEST_DUMP, pid, tid, text);
        break;
    case CLIENT_ZERO:
        translator_ask(tr, REQUEST_ZERO, pid, tid, NULL);
        break;
    case CLIENT_START:
    case CLIENT_STOP:
        set_counting(stay, words[0] == CLIENT_START, TOOL_CACHEGRIND);
        break;
    case CLIENT_CACHEGRIND_START:
    case CLIENT_CACHEGRIND_STOP:
        set_counting(stay, words[0] == CLIENT_CACHEGRIND_START, TOOL_CALLGRIND);
        break;
    default:
        break;
    }
    return default_result;
}

void client_act(struct stay *stay, pid_t tid, unsigned action, arena_place function)
{
    struct translator *tr = stay->translator;
    size_t number = function >> PLACE_OBJECT_SHIFT;
    if (action == ACTION_ZERO_BEFORE || number >= stay->objects.count) {
        translator_ask(tr, REQUEST_ZERO, stay->host.pid, tid, NULL);
        return;
    }
    const struct object *object = stay->objects.items[number].object;
    const struct extent *extent = object_find_extent(object, function & PLACE_ADDRESS_MASK);
    const char *name = extent ? symbols_name(tr->symbols, object, extent - object->extents) : NULL;
    char *trigger =
        xasprintf("--dump-%s=%s", action == ACTION_DUMP_BEFORE ? "before" : "after", name ?: "???");
    translator_ask(tr, REQUEST_DUMP, stay->host.pid, tid, trigger);
    free(trigger);
}
