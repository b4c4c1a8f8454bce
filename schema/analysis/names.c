/* names.c - takes demangled names apart. They are untrusted, so brackets need not balance. */
#include "schema/analysis/names.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "common/buffer.h"

enum { RUST_HASH_DIGITS = 16, CRATE_HASH_LEAST = 8, LONGEST_KEPT_ARGUMENTS = 6 };
static const char hex_digits[] = "0123456789abcdef", anonymous[] = "(anonymous namespace)";

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

const char *name_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool is_operator(const char *at)
{
    return starts_with(at, "operator") && !isalnum((unsigned char)at[8]) && at[8] != '_';
}

/* Where the parameters start after the symbol of an operator, which may be made of brackets. */
static const char *skip_operator(const char *at)
{
    at += strlen(starts_with(at, "operator()") ? "operator()" : "operator");
    return at + strcspn(at, "(");
}

struct name_parts name_split(const char *name)
{
    struct name_parts parts = { name, name, NULL };
    int depth = 0;
    for (const char *at = name; *at; at++) {
        if (at == parts.own && is_operator(at))
            at = skip_operator(at) - 1;
        else if (starts_with(at, anonymous))
            at += strlen(anonymous) - 1;
        else if (!depth && (starts_with(at, "::") || starts_with(at, "->")))
            parts = (struct name_parts){ parts.scope, ++at + 1, NULL };
        else if (!depth && *at == ' ' && !parts.end && strchr(at, '(') && at[1] != '(')
            parts.scope = parts.own = at + 1; /* what came before was a return type */
        else if (strchr("(<[{", *at)) {
            if (!depth++ && *at == '(' && at > name && at[-1] != '.' && !parts.end)
                parts.end = at - (at[-1] == ' ' && at > parts.own);
        } else if (strchr(")>]}", *at) && depth && !(*at == '>' && at[-1] == '-'))
            depth--;
    }
    if (!parts.end)
        parts.end = name + strlen(name);
    return parts;
}

const char *name_after_dots(struct name_parts parts)
{
    const char *dot = memrchr(parts.own, '.', parts.end - parts.own);
    return dot ? dot + 1 : parts.own;
}

char *name_class(const char *name)
{
    struct name_parts parts = name_split(name);
    const char *method = strstr(name, ").");
    if (parts.own == parts.scope && method && strstr(name, ".(")) /* Go: pkg.(*Type).Method */
        return xasprintf("%.*s", (int)(method + 1 - name), name);
    return xasprintf("%.*s", parts.own > parts.scope ? (int)(parts.own - 2 - parts.scope) : 0,
                     parts.scope);
}

char *name_dotted_class(const char *name)
{
    struct name_parts parts = name_split(name);
    const char *own = name_after_dots(parts);
    return xasprintf("%.*s", own > parts.own ? (int)(own - 1 - parts.scope) : 0, parts.scope);
}

/* The bracket that closes the one at `open`, or NULL. */
static const char *find_closing(const char *open, char closing)
{
    int depth = 0;
    for (const char *at = open; *at; at++)
        if (!(depth += (*at == *open) - (*at == closing && at[-1] != '-')))
            return at;
    return NULL;
}

/* Only brackets that follow a name hold arguments: those of Rust's <T as Trait> do not. */
static char *elide_arguments(const char *name, char opening, char closing)
{
    struct buffer brief = { 0 };
    bool balanced = true;
    for (const char *at = name; *at; at++) {
        buffer_append(&brief, at, 1);
        if (*at != opening || at == name || !balanced || strchr(" .:<", at[-1]) ||
            (at - name >= 8 && is_operator(at - 8)))
            continue;
        const char *end = find_closing(at, closing);
        balanced = end != NULL;
        if (end && end - at > LONGEST_KEPT_ARGUMENTS) {
            buffer_printf(&brief, "...");
            at = end - 1;
        }
    }
    return brief.data;
}

char *name_brief(const char *name, size_t length)
{
    if (strlen(name) <= length)
        return xstrdup(name);
    char *untemplated = elide_arguments(name, '<', '>');
    if (strlen(untemplated) <= length)
        return untemplated;
    char *bare = elide_arguments(untemplated, '(', ')');
    free(untemplated);
    return bare;
}

/* The length of ".isra.0" or its like at the start of text, or 0. */
static size_t clone_suffix(const char *text)
{
    static const char *const kinds[] = { ".isra",     ".constprop",   ".part",   ".cold",
                                         ".lto_priv", ".localalias",  ".llvm",   ".__uniq",
                                         ".clone",    ".specialized", ".argprom" };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (!starts_with(text, kinds[i]))
            continue;
        const char *end = text + strlen(kinds[i]);
        bool numbered = end[0] == '.' && isdigit((unsigned char)end[1]);
        if (numbered)
            end += 1 + strspn(end + 1, "0123456789");
        /* The number tells most of them from a Go function of that name. */
        if (strchr(".@' ", *end) &&
            (numbered || starts_with(text, ".cold") || starts_with(text, ".localalias")))
            return end - text;
    }
    return 0;
}

/* The length of what starts text and differs from build to build, or 0. */
static size_t unstable_length(const char *text)
{
    size_t length;
    switch (*text) {
    case '.':
        return clone_suffix(text);
    case ' ':
        length = strcspn(text, "]");
        return starts_with(text, " [clone .") && text[length] ? length + 1 : 0;
    case ':':
        return starts_with(text, "::h") && strspn(text + 3, hex_digits) == RUST_HASH_DIGITS
                   ? 3 + RUST_HASH_DIGITS
                   : 0;
    case '[':
        length = strspn(text + 1, hex_digits);
        return length >= CRATE_HASH_LEAST && starts_with(text + 1 + length, "]::") ? length + 2 : 0;
    case '@':
        length = strspn(text, "@");
        return isupper((unsigned char)text[length]) ? strcspn(text, "' ") : 0;
    case '\'': /* Callgrind's depth of recursion */
        length = strspn(text + 1, "0123456789");
        return length && !text[1 + length] ? length + 1 : 0;
    default:
        return 0;
    }
}

char *name_stable(const char *name)
{
    char *stable = xstrdup(name), *to = stable;
    for (const char *at = name; *at;) {
        size_t skipped = at > name ? unstable_length(at) : 0;
        if (skipped)
            at += skipped;
        else
            *to++ = *at++;
    }
    *to = 0;
    return stable;
}

char *name_stable_object(const char *path)
{
    const char *base = name_base(path), *library = strstr(base, ".so"), *dash = strrchr(base, '-');
    size_t length = library ? (size_t)(library - base) : strlen(base);
    if (dash && dash < base + length &&
        dash + 1 + strspn(dash + 1, ".0123456789abcdef") >= base + length)
        length = dash - base;
    return xasprintf("%.*s", (int)length, base);
}

bool name_is_nested(const char *name)
{
    const char *mark = strrchr(name, '\'');
    return mark && unstable_length(mark);
}

/* Only * and ? are special: brackets and backslashes are ordinary in names. */
bool name_matches(const char *name, const char *pattern)
{
    if (!strpbrk(pattern, "*?"))
        return false;
    struct buffer quoted = { 0 };
    for (; *pattern; pattern++)
        buffer_printf(&quoted, "%s%c", *pattern == '[' || *pattern == '\\' ? "\\" : "", *pattern);
    bool matches = fnmatch(quoted.data, name, 0) == 0;
    buffer_free(&quoted);
    return matches;
}

bool name_contains(const char *name, const char *typed)
{
    return strcasestr(name, typed) || name_matches(name, typed);
}

bool name_is_file(const char *path, const char *typed)
{
    size_t whole = strlen(path), length = strlen(typed);
    const char *tail = length <= whole ? path + whole - length : NULL;
    return (tail && !strcmp(tail, typed) && (tail == path || tail[-1] == '/')) ||
           name_matches(path, typed) || name_matches(name_base(path), typed);
}

bool name_is_object(const char *path, const char *typed)
{
    const char *base = name_base(path);
    return name_is_file(path, typed) ||
           (starts_with(base, typed) && strchr(".-", base[strlen(typed)]));
}

size_t name_mark_objects(const struct profile *p, const char *typed, bool *marks)
{
    bool *named = xcalloc(p->objects.count, sizeof *named);
    size_t count = 0;
    for (size_t i = 0; i < p->objects.count; i++)
        count += named[i] = name_is_object(p->objects.items[i].path, typed);
    /* A program is recorded under the link that started it, and may be asked for by its file. */
    for (size_t i = 0; !count && i < p->objects.count; i++) {
        char *real = realpath(p->objects.items[i].path, NULL);
        count += named[i] = real && name_is_object(real, typed);
        free(real);
    }
    for (size_t f = 0; f < p->functions.count; f++)
        marks[f] |= named[p->functions.items[f].object];
    free(named);
    return count;
}
