#include "common/date.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>

#include "common/memory.h"
#include "common/units.h"

#define LAST_SECOND (INT64_MAX / NS_PER_SECOND - 1)

static const char *skip_spaces(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

/* Reads ".25" if it is there. */
static const char *parse_fraction(const char *text, int64_t *ns)
{
    *ns = 0;
    if (*text != '.')
        return text;
    for (int64_t worth = NS_PER_SECOND / 10; isdigit((unsigned char)*++text); worth /= 10)
        *ns += (*text - '0') * worth;
    return text;
}

static bool parse_epoch(const char *text, int64_t *ns)
{
    char *end;
    int64_t fraction_ns, seconds = strtoll(text, &end, 10);
    if (end == text || seconds < 0 || seconds > LAST_SECOND ||
        *skip_spaces(parse_fraction(end, &fraction_ns)))
        return false;
    *ns = seconds * NS_PER_SECOND + fraction_ns;
    return true;
}

/* A bare number is not taken for an age: it might as well be a year, or seconds since 1970. */
static bool parse_age(const char *text, int64_t now_ns, int64_t *ns)
{
    text += *text == '-';
    const char *ago = strcasestr(text, "ago");
    char *amount = xasprintf("%.*s", (int)(ago && !*skip_spaces(ago + 3) ? ago - text : -1), text);
    int64_t age_ns;
    bool valid = amount[strspn(amount, "0123456789. \t\r\n")] &&
                 units_parse_duration(amount, &age_ns, NULL) == 0;
    if (valid)
        *ns = now_ns - age_ns;
    free(amount);
    return valid;
}

/* Sets the day in `date`, which holds today, and returns the rest of the text; NULL for a day that
 * its month does not have. */
static const char *parse_day(const char *text, struct tm *date)
{
    static const char *const formats[] = { "%Y-%m-%d", "%Y/%m/%d",  "%Y.%m.%d", "%d %b %Y",
                                           "%d-%b-%Y", "%b %d, %Y", "%b %d %Y", "%4Y%2m%2d" };
    if (strncasecmp(text, "today", strlen("today")) == 0)
        return text + strlen("today");
    if (strncasecmp(text, "yesterday", strlen("yesterday")) == 0) {
        date->tm_mday--;
        return text + strlen("yesterday");
    }
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        struct tm found = { 0 };
        const char *rest = strptime(text, formats[i], &found);
        if (!rest || found.tm_year < 70)
            continue;
        *date = found;
        timegm(&found);
        return found.tm_mday == date->tm_mday ? rest : NULL;
    }
    return text;
}

static bool parse_calendar(const char *text, int64_t now_ns, int64_t *ns)
{
    struct tm date, zone = { 0 };
    localtime_r(&(time_t){ now_ns / NS_PER_SECOND }, &date);
    date.tm_hour = date.tm_min = date.tm_sec = 0;
    const char *rest = parse_day(text, &date);
    if (!rest)
        return false;
    const char *clock = skip_spaces(rest + (rest > text && toupper((unsigned char)*rest) == 'T'));
    struct tm timed = date;
    const char *after = strptime(clock, "%H:%M:%S", &timed) ?: strptime(clock, "%H:%M", &timed);
    int64_t fraction_ns = 0;
    if (after) {
        date = timed;
        rest = parse_fraction(after, &fraction_ns);
    }
    if (rest == text)
        return false;

    rest = skip_spaces(rest);
    bool local = !*rest, utc = !strcasecmp(rest, "z") || !strcasecmp(rest, "utc");
    if (!local && !utc && (!after || !(rest = strptime(rest, "%z", &zone)) || *skip_spaces(rest)))
        return false;
    date.tm_isdst = -1;
    time_t seconds = local ? mktime(&date) : timegm(&date) - zone.tm_gmtoff;
    *ns = (seconds < LAST_SECOND ? seconds : LAST_SECOND) * NS_PER_SECOND + fraction_ns;
    return true;
}

int date_parse(const char *text, int64_t now_ns, int64_t *ns, struct error *err)
{
    text = skip_spaces(text);
    if (strcasecmp(text, "now") == 0) {
        *ns = now_ns;
        return 0;
    }
    if (*text == '@' ? parse_epoch(text + 1, ns)
                     : parse_age(text, now_ns, ns) || parse_calendar(text, now_ns, ns))
        return 0;
    return error_set(err, EINVAL,
                     "'%s' is not a time, or could mean more than one; write it like 2h, "
                     "yesterday, 2025-01-31 (year first) or '2025-01-31 14:05'",
                     text);
}
