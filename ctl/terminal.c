/* terminal.c - width, colour and untrusted text. Text is UTF-8 whatever the locale. */
#include "ctl/terminal.h"

#include <locale.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>
#include <wchar.h>

#include "common/buffer.h"
#include "common/memory.h"

enum { NARROWEST = 20, PROSE_WIDTH = 100, ESCAPE_COLUMNS = 4 };
static const char ellipsis[] = "...";

int terminal_width(FILE *out)
{
    const char *columns = getenv("COLUMNS");
    long width = columns ? strtol(columns, NULL, 10) : 0;
    struct winsize size;
    if (width <= 0 && ioctl(fileno(out), TIOCGWINSZ, &size) == 0)
        width = size.ws_col ? size.ws_col : 80;
    return width > 0 ? (int)MIN(MAX(width, NARROWEST), TERMINAL_UNLIMITED) : TERMINAL_UNLIMITED;
}

static bool takes_colour(FILE *out)
{
    static FILE *asked;
    static bool answer;
    if (out != asked) {
        const char *refusal = getenv("NO_COLOR"), *kind = getenv("TERM");
        asked = out;
        answer = !(refusal && *refusal) && !(kind && !strcmp(kind, "dumb")) && isatty(fileno(out));
    }
    return answer;
}

const char *terminal_style(FILE *out, enum style style)
{
    static const char *const sequences[] = {
        [STYLE_PLAIN] = "\033[0m", [STYLE_BOLD] = "\033[1m",   [STYLE_DIM] = "\033[2m",
        [STYLE_RED] = "\033[31m",  [STYLE_GREEN] = "\033[32m", [STYLE_YELLOW] = "\033[33m",
        [STYLE_CYAN] = "\033[36m",
    };
    return takes_colour(out) ? sequences[style] : "";
}

struct glyph {
    int bytes, columns;
    bool escaped;
};

static bool reorders_text(wchar_t c)
{
    return (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

static struct glyph next_glyph(const char *text)
{
    static locale_t utf8;
    if (*text >= ' ' && *text <= '~')
        return (struct glyph){ 1, 1, false };
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t before = uselocale(utf8);
    wchar_t c;
    int bytes = (int)mbrtowc(&c, text, strnlen(text, 4), &(mbstate_t){ 0 });
    int columns = bytes > 0 && !reorders_text(c) ? wcwidth(c) : -1;
    uselocale(before);
    return columns < 0 ? (struct glyph){ 1, ESCAPE_COLUMNS, true }
                       : (struct glyph){ bytes, columns, false };
}

int terminal_columns(const char *text)
{
    int columns = 0;
    for (struct glyph g; *text && columns < INT32_MAX / 2; text += g.bytes) {
        g = next_glyph(text);
        columns += g.columns;
    }
    return columns;
}

static char *shorten(const char *text, int columns, bool keep_end)
{
    int whole = terminal_columns(text), kept = MAX(columns - (int)strlen(ellipsis), 0);
    int tail = keep_end ? kept / 2 : 0;
    int head_end = whole <= columns ? whole : kept - tail, tail_start = whole - tail;
    struct buffer fitted = { 0 };
    bool cut = false;
    int at = 0;
    for (struct glyph g; *text; text += g.bytes, at += g.columns) {
        g = next_glyph(text);
        if (at + g.columns > head_end && at < tail_start) {
            if (!cut)
                buffer_append(&fitted, ellipsis, strlen(ellipsis));
            cut = true;
        } else if (g.escaped) {
            buffer_printf(&fitted, "\\x%02x", (unsigned char)*text);
        } else {
            buffer_append(&fitted, text, g.bytes);
        }
    }
    return fitted.data ? fitted.data : xstrdup("");
}

char *terminal_fit(const char *text, int columns)
{
    return shorten(text, columns, true);
}

char *terminal_clip(const char *text, int columns)
{
    return shorten(text, columns, false);
}

int terminal_print(FILE *out, const char *text, int columns)
{
    char *fitted = terminal_fit(text, columns);
    int used = terminal_columns(fitted);
    fputs(fitted, out);
    free(fitted);
    return used;
}

static void wrap(FILE *out, int width, int column, int indent, const char *text)
{
    for (bool first = true; *text; text += strspn(text, " ")) {
        int length = (int)strcspn(text, " \n");
        if (*text == '\n' || (!first && column + 1 + length > width)) {
            fprintf(out, "%s%*s", *text == '\n' ? "\n\n" : "\n", indent, "");
            column = indent;
            first = true;
        }
        if (*text == '\n') {
            text += strspn(text, "\n");
            continue;
        }
        column += fprintf(out, "%s%.*s", first ? "" : " ", length, text);
        text += length;
        first = false;
    }
    fputc('\n', out);
}

void terminal_paragraph(FILE *out, int column, int indent, const char *text)
{
    wrap(out, MIN(terminal_width(out), PROSE_WIDTH), column, indent, text);
}

int terminal_paragraph_lines(FILE *out, const char *text)
{
    char *safe = terminal_fit(text, TERMINAL_UNLIMITED), *wrapped = NULL;
    size_t size = 0;
    FILE *memory = open_memstream(&wrapped, &size);
    wrap(memory, MIN(terminal_width(out), PROSE_WIDTH), 0, 0, safe);
    fclose(memory);
    int lines = 0;
    for (size_t i = 0; i < size; i++)
        lines += wrapped[i] == '\n';
    free(wrapped);
    free(safe);
    return lines;
}

void terminal_message(const char *format, ...)
{
    char text[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    progress_end();
    char *safe = terminal_fit(text, TERMINAL_UNLIMITED);
    fprintf(stderr, "livegrind: %s\n", safe);
    free(safe);
}
