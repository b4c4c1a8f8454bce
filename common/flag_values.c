/* flag_values.c - the kinds of value that options take. */
#include "common/flags.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>

struct unit {
    const char *spellings; /* each between bars */
    double factor;
};

static const struct unit time_units[] = {
    { "|ns|", 1 },
    { "|us|", 1e3 },
    { "|ms|", 1e6 },
    { "||s|sec|secs|second|seconds|", 1e9 },
    { "|m|min|mins|minute|minutes|", 60e9 },
    { "|h|hr|hour|hours|", 3600e9 },
    { "|d|day|days|", 86400e9 },
    { "|w|week|weeks|", 604800e9 },
    { 0 },
};

static const struct unit size_units[] = {
    { "||b|", 1 },
    { "|k|kb|kib|", 0x1p10 },
    { "|m|mb|mib|", 0x1p20 },
    { "|g|gb|gib|", 0x1p30 },
    { "|t|tb|tib|", 0x1p40 },
    { 0 },
};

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

/* Reads a number with its unit and moves past them. Negative if either is wrong. */
static double read_quantity(const char **text, const struct unit *units)
{
    double number = read_number(text);
    size_t length = 0;
    while (isalpha((unsigned char)(*text)[length]))
        length++;
    char *wanted = xasprintf("|%.*s|", (int)length, *text);
    while (units->spellings && !strcasestr(units->spellings, wanted))
        units++;
    free(wanted);
    *text += length + strspn(*text + length, " ");
    return number >= 0 && units->spellings ? number * units->factor : -1;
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
    const char *rest = text;
    double sum = 0, term;
    do
        sum += term = read_quantity(&rest, time_units);
    while (term >= 0 && *rest);
    if (term < 0 || sum >= 0x1p62)
        return error_set(err, ERROR_USAGE, "expected a time such as 500ms, 10s or 2h, not '%s'",
                         text);
    *(int64_t *)field = (int64_t)(sum + 0.5);
    return 0;
}

int flag_size(void *field, const char *text, struct error *err)
{
    const char *rest = text;
    double bytes = read_quantity(&rest, size_units);
    if (bytes < 0 || bytes >= 0x1p62 || *rest)
        return error_set(err, ERROR_USAGE, "expected a size such as 512K, 64M or 2G, not '%s'",
                         text);
    *(uint64_t *)field = (uint64_t)bytes;
    return 0;
}
