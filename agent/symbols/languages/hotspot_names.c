/* hotspot_names.c - from a Method to "java.util.HashMap.get(Object)", its file and its first line.
 *
 *   Method --> ConstMethod, bytecode, lines --> ConstantPool, its entries <--> InstanceKlass */
#include <string.h>

#include "agent/symbols/languages/hotspot_tables.h"

enum { HAS_LINES = 1, LONG_LINE_ENTRY = 0xff };

static void read_symbol(struct runtime *rt, uint64_t symbol, char text[REMOTE_MAX_TEXT])
{
    uint64_t size = hotspot_field(rt, symbol, SYMBOL_LENGTH) + 1;
    remote_text(rt->remote, symbol + hotspot_fact(rt, SYMBOL_BODY), text,
                size < REMOTE_MAX_TEXT ? size : REMOTE_MAX_TEXT);
}

static void read_pool_text(struct runtime *rt, uint64_t pool, uint64_t index,
                           char text[REMOTE_MAX_TEXT])
{
    uint64_t entry = pool + hotspot_fact(rt, POOL_SIZE) + index * sizeof entry;
    bool exists = index && index < hotspot_field(rt, pool, POOL_LENGTH);
    read_symbol(rt, exists ? remote_word(rt->remote, entry) : 0, text);
}

/* The name of a hidden class, as of a lambda, ends with its address, which no other run shares. */
static void append_class(struct buffer *out, const char *class)
{
    const char *address = strstr(class, "+0x") ?: strstr(class, "/0x");
    for (const char *c = class; *c && c != address; c++)
        buffer_append(out, *c == '/' ? "." : c, 1);
}

/* "(I[Ljava/lang/String;)V" gives "(int, String[])". */
static void append_parameters(struct buffer *out, const char *signature)
{
    static const char letters[] = "BCDFIJSZ";
    static const char *const types[] = { "byte", "char", "double", "float",
                                         "int",  "long", "short",  "boolean" };
    buffer_printf(out, "(");
    for (const char *at = signature + (*signature == '('), *comma = ""; *at && *at != ')';
         comma = ", ") {
        size_t dimensions = strspn(at, "[");
        at += dimensions;
        size_t length = *at == 'L' ? strcspn(at, ";") : 0;
        const char *primitive = *at ? strchr(letters, *at) : NULL;
        const char *simple = (const char *)(memrchr(at, '/', length) ?: at) + 1;
        if (primitive)
            buffer_printf(out, "%s%s", comma, types[primitive - letters]);
        else if (length)
            buffer_printf(out, "%s%.*s", comma, (int)(at + length - simple), simple);
        while (dimensions--)
            buffer_printf(out, "[]");
        at += length + (at[length] != '\0');
    }
    buffer_printf(out, ")");
}

/* The table of lines follows the bytecode, as differences from offset 0 and line 0: in one byte if
 * they are small, and else as two signed numbers. */
static uint32_t first_line(struct runtime *rt, uint64_t constant)
{
    if (!(hotspot_field(rt, constant, CONSTANT_FLAGS) & HAS_LINES))
        return 0;
    uint64_t at = constant + hotspot_fact(rt, CONSTANT_SIZE) +
                  hotspot_field(rt, constant, CONSTANT_CODE_SIZE);
    uint8_t first = remote_number(rt->remote, at++, 1);
    if (first != LONG_LINE_ENTRY)
        return first & 7;
    hotspot_take_number(rt, &at);
    return hotspot_take_number(rt, &at) >> 1;
}

static uint32_t name_method(struct runtime *rt, uint64_t constant)
{
    uint64_t pool = hotspot_field(rt, constant, CONSTANT_POOL);
    uint64_t holder = hotspot_field(rt, pool, POOL_HOLDER);
    char class[REMOTE_MAX_TEXT], method[REMOTE_MAX_TEXT], text[REMOTE_MAX_TEXT];
    if (!holder ||
        hotspot_field(rt, hotspot_field(rt, holder, CLASS_CONSTANTS), POOL_HOLDER) != holder)
        return 0;
    read_symbol(rt, hotspot_field(rt, holder, CLASS_NAME), class);
    read_pool_text(rt, pool, hotspot_field(rt, constant, CONSTANT_NAME), method);
    read_pool_text(rt, pool, hotspot_field(rt, constant, CONSTANT_SIGNATURE), text);
    if (!*class || !*method || *text != '(')
        return 0;

    struct buffer name = { 0 }, file = { 0 };
    append_class(&name, class);
    buffer_printf(&name, ".%s", method);
    append_parameters(&name, text);
    read_pool_text(rt, pool,
                   hotspot_field(rt, pool, POOL_SOURCE) ?: hotspot_field(rt, holder, CLASS_SOURCE),
                   text);
    const char *package_end = strrchr(class, '/');
    if (*text)
        buffer_printf(&file, "%.*s%s", package_end ? (int)(package_end + 1 - class) : 0, class,
                      text);
    struct catalog_function f = { LANGUAGE_JAVA, name.data, file.data, first_line(rt, constant) };
    uint32_t function = catalog_add(rt->catalog, f);
    buffer_free(&name);
    buffer_free(&file);
    return function;
}

uint32_t hotspot_function(struct runtime *rt, uint64_t method)
{
    struct memo_key key = { method, HOTSPOT_ASKED_METHOD };
    uint32_t function = 0;
    if (method % 8 || remote_recall(rt->remote, key, &function, sizeof function))
        return function;
    uint64_t constant = hotspot_field(rt, method, METHOD_CONSTANT);
    if ((function = name_method(rt, constant)))
        remote_remember(rt->remote, key, constant, hotspot_fact(rt, CONSTANT_SIZE), &function,
                        sizeof function);
    return function;
}
