/* lookup.c - finds functions by what people type. */
#include <errno.h>
#include <string.h>

#include "common/buffer.h"
#include "schema/analysis/cost.h"
#include "schema/analysis/names.h"

enum fit { FIT_NONE, FIT_PART, FIT_PATTERN, FIT_UNQUALIFIED, FIT_BARE, FIT_WHOLE };
enum { CANDIDATES_SHOWN = 5 };

/* Whether `typed` is name[start, end), or that without its template arguments. */
static bool spells(const char *typed, const char *start, const char *end)
{
    size_t length = strlen(typed);
    return start + length <= end && !strncmp(start, typed, length) &&
           (start + length == end || (start[length] == '<' && end[-1] == '>'));
}

static enum fit fit_of(const char *name, const char *typed)
{
    if (!strcmp(name, typed))
        return FIT_WHOLE;
    enum fit fit = FIT_NONE;
    char *stable = name_stable(name);
    if (strstr(stable, typed)) {
        struct name_parts parts = name_split(stable);
        if (!strcmp(stable, typed) || spells(typed, parts.scope, parts.end))
            fit = FIT_BARE;
        else if (spells(typed, parts.own, parts.end) ||
                 spells(typed, name_after_dots(parts), parts.end))
            fit = FIT_UNQUALIFIED;
    }
    free(stable);
    if (fit == FIT_NONE && name_matches(name, typed))
        return FIT_PATTERN;
    return fit == FIT_NONE && strcasestr(name, typed) ? FIT_PART : fit;
}

static bool lives_in(const struct profile *p, const struct profile_function *f, const char *place)
{
    return !place || name_is_object(p->objects.items[f->object].path, place) ||
           name_is_file(p->files.items[f->file].path, place);
}

static size_t mark_best(const struct analysis *a, const char *place, const char *typed,
                        enum fit worst, bool *marks)
{
    uint8_t *fits = xcalloc(a->function_count, sizeof *fits), best = worst;
    for (uint32_t i = 0; i < a->function_count; i++) {
        const struct profile_function *f = &a->profile->functions.items[i];
        if (a->functions[i].present && lives_in(a->profile, f, place))
            fits[i] = fit_of(f->name, typed);
        if (fits[i] > best)
            best = fits[i];
    }
    size_t count = 0;
    for (uint32_t i = 0; i < a->function_count; i++)
        if (fits[i] == best) {
            marks[i] = true;
            count++;
        }
    free(fits);
    return count;
}

size_t name_mark_functions(const struct analysis *a, const char *typed, bool loosely, bool *marks)
{
    enum fit worst = loosely ? FIT_PART : FIT_PATTERN;
    size_t count = mark_best(a, NULL, typed, worst, marks);
    const char *colon = strchr(typed, ':');
    if (count || !colon || colon[1] == ':')
        return count;
    char *place = xasprintf("%.*s", (int)(colon - typed), typed);
    count = mark_best(a, place, colon + 1, worst, marks);
    free(place);
    return count;
}

static int compare_inclusive(const void *left, const void *right, void *analysis)
{
    const struct function_cost *functions = ((const struct analysis *)analysis)->functions;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    int64_t first = functions[a].inclusive[0], second = functions[b].inclusive[0];
    return first != second ? (first < second) - (first > second) : (a > b) - (a < b);
}

bool name_are_clones(const struct profile *p, uint32_t one, uint32_t other)
{
    const struct profile_function *a = &p->functions.items[one], *b = &p->functions.items[other];
    char *first = name_stable(a->name), *second = name_stable(b->name);
    bool clones = a->object == b->object && !strcmp(first, second) && strcmp(a->name, b->name) != 0;
    free(first);
    free(second);
    return clones;
}

int64_t name_calls_with_clones(const struct analysis *a, uint32_t function)
{
    const struct profile_function *functions = a->profile->functions.items;
    bool *family = xcalloc(a->function_count, sizeof *family);
    int64_t calls = 0;
    for (uint32_t f = 0; f < a->function_count; f++)
        if ((family[f] = f == function || name_are_clones(a->profile, function, f)))
            cost_add(&calls, &a->functions[f].calls, 1);
    for (const struct arc *arc = a->arcs; arc < a->arcs + a->arc_count; arc++)
        if (family[arc->caller] && family[arc->callee] && arc->caller != arc->callee &&
            !name_is_nested(functions[arc->callee].name))
            cost_subtract(&calls, &arc->calls, 1);
    free(family);
    return calls;
}

static int refuse_ambiguous(const struct profile *p, const char *typed, const uint32_t *found,
                            size_t count, struct error *err)
{
    struct buffer list = { 0 };
    bool namesakes = true;
    for (size_t i = 1; i < count; i++)
        namesakes &= p->functions.items[found[i]].name == p->functions.items[found[0]].name;
    for (size_t i = 0; i < count && i < CANDIDATES_SHOWN; i++) {
        const struct profile_function *f = &p->functions.items[found[i]];
        const struct profile_function *other = &p->functions.items[found[i ? 0 : 1]];
        const char *place = f->object != other->object || !f->file
                                ? p->objects.items[f->object].path
                                : p->files.items[f->file].path;
        buffer_printf(&list, "%s'%s:%.150s'", i ? ", " : "", name_base(place), f->name);
    }
    int rc = error_set(err, namesakes ? EEXIST : EINVAL,
                       "'%s' fits %zu functions; choose one, such as %s", typed, count, list.data);
    buffer_free(&list);
    return rc;
}

int name_find_function(const struct analysis *a, const char *typed, uint32_t *out,
                       struct error *err)
{
    bool *marks = xcalloc(a->function_count, sizeof *marks);
    uint32_t *found = xcalloc(a->function_count, sizeof *found);
    size_t count = 0;
    name_mark_functions(a, typed, true, marks);
    for (uint32_t f = 0; f < a->function_count; f++)
        if (marks[f])
            found[count++] = f;
    qsort_r(found, count, sizeof *found, compare_inclusive, (void *)a);
    int rc = count ? 0
                   : error_set(err, ENOENT,
                               "no function like '%s' ran in this profile; 'report --search' finds "
                               "names, and 'report --inlines' shows those that were inlined",
                               typed);
    for (size_t i = 1; i < count && rc == 0; i++)
        if (!name_are_clones(a->profile, found[0], found[i]))
            rc = refuse_ambiguous(a->profile, typed, found, count, err);
    *out = found[0];
    free(found);
    free(marks);
    return rc;
}
