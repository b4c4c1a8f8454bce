#include "ctl/compat/substitution.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <ctype.h>
#include <pcre2.h>
#include <string.h>

#include "common/buffer.h"
#include "common/flags.h"

struct substitution {
    pcre2_code *pattern;
    struct buffer replacement;
    bool global;
};

/* The next delimiter that no backslash hides, or NULL. */
static const char *find_delimiter(const char *text, char delimiter)
{
    for (; *text && *text != delimiter; text++)
        text += *text == '\\' && text[1];
    return *text ? text : NULL;
}

/* PCRE2 knows only the dollar. */
static void translate_replacement(const char *text, const char *end, struct buffer *out)
{
    buffer_append(out, "", 0);
    for (; text < end; text++) {
        bool escaped = *text == '\\';
        text += escaped;
        if (isdigit((unsigned char)text[!escaped]) && (escaped || *text == '$'))
            buffer_printf(out, "${%c}", *(text += !escaped));
        else if (*text == '$' && (escaped || (text[1] != '{' && text[1] != '&')))
            buffer_append(out, "$$", 2);
        else if (*text == '$' && text[1] == '&' && text++)
            buffer_append(out, "${0}", 4);
        else
            buffer_append(out, text, 1);
    }
}

static int run(const struct substitution *s, const char *text, char *result, size_t *size)
{
    uint32_t options = PCRE2_SUBSTITUTE_OVERFLOW_LENGTH | PCRE2_SUBSTITUTE_UNKNOWN_UNSET |
                       PCRE2_SUBSTITUTE_UNSET_EMPTY | (s->global ? PCRE2_SUBSTITUTE_GLOBAL : 0);
    return pcre2_substitute(s->pattern, (PCRE2_SPTR)text, strlen(text), 0, options, NULL, NULL,
                            (PCRE2_SPTR)s->replacement.data, s->replacement.size,
                            (PCRE2_UCHAR *)result, size);
}

int substitution_parse(const char *expression, struct substitution **out, struct error *err)
{
    bool starts_well = expression[0] == 's' && ispunct((unsigned char)expression[1]);
    const char *pattern = expression + (starts_well ? 2 : 0);
    const char *middle = starts_well ? find_delimiter(pattern, expression[1]) : NULL;
    const char *end = middle ? find_delimiter(middle + 1, expression[1]) : NULL;
    if (!end || end[1 + strspn(end + 1, "gi")])
        return error_set(err, ERROR_USAGE,
                         "'%s' is not like s/old/new/, with g or i after it if any", expression);
    int code;
    size_t offset;
    pcre2_code *compiled =
        pcre2_compile((PCRE2_SPTR)pattern, middle - pattern, strchr(end, 'i') ? PCRE2_CASELESS : 0,
                      &code, &offset, NULL);
    if (!compiled) {
        PCRE2_UCHAR cause[200];
        pcre2_get_error_message(code, cause, sizeof cause);
        return error_set(err, ERROR_USAGE, "'%s': %s", expression, (const char *)cause);
    }
    substitution_free(*out);
    *out = xcalloc(1, sizeof **out);
    **out = (struct substitution){ .pattern = compiled, .global = strchr(end, 'g') };
    translate_replacement(middle + 1, end, &(*out)->replacement);
    return 0;
}

char *substitution_apply(const struct substitution *s, const char *text)
{
    size_t size = 0;
    if (!s || run(s, text, (char[1]){ 0 }, &size) != PCRE2_ERROR_NOMEMORY)
        return xstrdup(text);
    char *result = xcalloc(size, 1);
    run(s, text, result, &size);
    return result;
}

void substitution_free(struct substitution *s)
{
    if (!s)
        return;
    pcre2_code_free(s->pattern);
    buffer_free(&s->replacement);
    free(s);
}
