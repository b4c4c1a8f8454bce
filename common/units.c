/* units.c - durations and sizes as people type them. */
#include "common/units.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define LARGEST 0x1p62

struct unit {
    const char *names; /* each followed by a space */
    double factor;
};

static const struct unit time_units[] = {
    { "ns nsec ", 1 },
    { "us usec ", 1e3 },
    { "ms msec ", 1e6 },
    { " s sec secs second seconds ", 1e9 },
    { "m min mins minute minutes ", 60e9 },
    { "h hr hour hours ", 3600e9 },
    { "d day days ", 86400e9 },
    { "w week weeks ", 604800e9 },
    { 0 },
};

static const struct unit size_units[] = {
    { " b ", 1 },
    { "k kb kib ", 0x1p10 },
    { "m mb mib ", 0x1p20 },
    { "g gb gib ", 0x1p30 },
    { "t tb tib ", 0x1p40 },
    { 0 },
};

static double factor_of(const struct unit *units, const char *name, size_t length)
{
    for (const struct unit *unit = units; unit->names; unit++)
        for (const char *n = unit->names; *n; n = strchr(n, ' ') + 1)
            if (strcspn(n, " ") == length && strncasecmp(n, name, length) == 0)
                return unit->factor;
    return 0;
}

/* Adds up terms such as "1h 30m". Only a lone term may go without its unit. */
static bool parse_terms(const char *text, const struct unit *units, double *sum)
{
    int terms = 0;
    *sum = 0;
    for (text += strspn(text, " \t"); *text; text += strspn(text, " \t"), terms++) {
        char *end;
        double number = strtod(text, &end);
        if (end == text || end != text + strspn(text, "0123456789."))
            return false;
        const char *name = end + strspn(end, " \t");
        for (text = name; isalpha((unsigned char)*text);)
            text++;
        double factor = factor_of(units, name, (size_t)(text - name));
        if (factor == 0 || (text == name && (terms > 0 || *text)))
            return false;
        *sum += number * factor;
    }
    return terms > 0;
}

int units_parse_duration(const char *text, int64_t *ns, struct error *err)
{
    double sum;
    if (!parse_terms(text, time_units, &sum))
        return error_set(err, EINVAL, "'%s' is not a duration; write it like 500ms, 10s, 2h or 30d",
                         text);
    if (sum > LARGEST)
        return error_set(err, ERANGE, "'%s' is too long; the limit is 100 years", text);
    *ns = (int64_t)(sum + 0.5);
    return 0;
}

int units_parse_size(const char *text, uint64_t *bytes, struct error *err)
{
    double sum;
    if (!parse_terms(text, size_units, &sum))
        return error_set(err, EINVAL, "'%s' is not a size; write it like 512K, 64M or 10G", text);
    if (sum > LARGEST)
        return error_set(err, ERANGE, "'%s' is too large a size", text);
    *bytes = (uint64_t)sum;
    return 0;
}
