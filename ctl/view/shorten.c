#include "ctl/view/shorten.h"

#include <ctype.h>
#include <string.h>

#include "common/memory.h"
#include "ctl/terminal.h"
#include "schema/analysis/names.h"

enum { ELLIPSIS = sizeof "..." - 1 };

/* Where the function's own name starts, with the "::", dot or slash before it. A closure has none
 * of its own, and goes by the function that holds it. */
static const char *find_own(const char *name)
{
    struct name_parts parts = name_split(name);
    if (parts.own == parts.scope) {
        const char *at = parts.end;
        while (at > name && *at != '.' && *at != '/')
            at--;
        return at;
    }
    const char *own = parts.own - strlen("::");
    while (own[2] == '{') {
        const char *before = own;
        do
            before--;
        while (before > name && strncmp(before, "::", 2) != 0);
        if (before <= name)
            break;
        own = before;
    }
    return own;
}

/* The innermost classes and namespaces that fit whole; if none does, the start. */
static char *fit_scope(const char *scope, int columns)
{
    size_t length = strlen(scope), far = 4 * (size_t)columns; /* the most bytes that could fit */
    for (const char *at = scope + (length > far ? length - far : 0); (at = strpbrk(at, ":./"));
         at++) {
        const char *inner = at + strspn(at, ":./");
        if (!isalpha((unsigned char)*inner) || terminal_columns(inner) + ELLIPSIS > columns)
            continue;
        char *safe = terminal_fit(inner, columns), *fitted = xasprintf("...%s", safe);
        free(safe);
        return fitted;
    }
    return terminal_clip(scope, columns);
}

static char *keep_own(char *name, int columns)
{
    const char *own = find_own(name);
    char *end = name + (name_split(name).end - name);
    if (terminal_columns(own) + ELLIPSIS > columns && end > own)
        *end = '\0';
    int room = columns - terminal_columns(own);
    if (terminal_columns(name) <= columns || own == name)
        return terminal_fit(name, columns);
    if (room < ELLIPSIS)
        return terminal_fit(own + strspn(own, ":./"), columns);
    char *scope = xasprintf("%.*s", (int)(own - name), name);
    char *head = fit_scope(scope, room), *tail = terminal_fit(own, columns);
    char *fitted = xasprintf("%s%s", head, tail);
    free(tail);
    free(head);
    free(scope);
    return fitted;
}

/* The indentation and the mark with which a call graph starts a name. */
static int mark_length(const char *text)
{
    size_t blanks = strspn(text, " ");
    bool marked = text[blanks] && strchr("<>*", text[blanks]) && text[blanks + 1] == ' ';
    return (int)blanks + (marked ? 2 : 0);
}

char *shorten_name(const char *name, int columns)
{
    int mark = mark_length(name);
    if (terminal_columns(name) <= columns || mark + ELLIPSIS > columns)
        return terminal_fit(name, columns);
    int room = columns - mark;
    char *brief = name_brief(name + mark, (size_t)room);
    char *bare =
        terminal_columns(brief) > room ? name_stable(name_split(brief).scope) : xstrdup(brief);
    char *fitted = terminal_columns(bare) > room ? keep_own(bare, room) : terminal_fit(bare, room);
    char *marked = xasprintf("%.*s%s", mark, name, fitted);
    free(fitted);
    free(bare);
    free(brief);
    return marked;
}

int shorten_least_columns(const char *name)
{
    int mark = mark_length(name);
    char *brief = name_brief(name + mark, 0), *bare = name_stable(name_split(brief).scope);
    const char *own = find_own(bare), *end = name_split(bare).end;
    int columns = mark + (own > bare ? ELLIPSIS : 0) + terminal_columns(own);
    columns -= end > own ? terminal_columns(end) : 0;
    free(bare);
    free(brief);
    return columns;
}
