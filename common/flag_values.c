/* flag_values.c - the kinds of value that options take. */
#include "common/flags.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>

#include "common/units.h"

/* Reads a plain decimal number and moves past it. Negative if there is none. */
static double read_number(const char **text)
{
    char *end;
    double number = strtod(*text, &end);
    if (end == *text || (size_t)(end - *text) > strspn(*text, "0123456789."))
        return -1;
    *text = end + strspn(end, " ");
    return number;
}

int flag_bool(void *field, const char *text, struct error *err)
{
    bool yes = !strcasecmp(text, "yes") || !strcasecmp(text, "true");
    if (!yes && strcasecmp(text, "no") != 0 && strcasecmp(text, "false") != 0)
        return error_set(err, ERROR_USAGE, "expected yes or no, not '%s'", text);
    *(bool *)field = yes;
    return 0;
}

int flag_text(void *field, const char *text, struct error *err)
{
    (void)err;
    *(const char **)field = text;
    return 0;
}

int flag_list(void *field, const char *text, struct error *err)
{
    (void)err;
    vector_push((word_list *)field, (char *)text);
    return 0;
}

int flag_count(void *field, const char *text, struct error *err)
{
    char *end;
    errno = 0;
    long long count = strtoll(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno)
        return error_set(err, ERROR_USAGE, "expected a whole number, not '%s'", text);
    *(int64_t *)field = count;
    return 0;
}

int flag_percent(void *field, const char *text, struct error *err)
{
    const char *rest = text;
    double number = read_number(&rest);
    if (number < 0 || rest[*rest == '%'])
        return error_set(err, ERROR_USAGE, "expected a percentage such as 0.5%%, not '%s'", text);
    *(double *)field = number / 100;
    return 0;
}

int flag_duration(void *field, const char *text, struct error *err)
{
    if (units_parse_duration(text, field, NULL) < 0)
        return error_set(err, ERROR_USAGE, "expected a time such as 500ms, 10s or 2h, not '%s'",
                         text);
    return 0;
}
