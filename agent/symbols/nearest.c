/* nearest.c - compares a rule's pattern with the name of every function. */
#include "agent/symbols/nearest.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "agent/symbols/image.h"
#include "schema/analysis/names.h"

/* Without its class, its parameters and the wildcards around it. The caller frees it. */
static char *bare(const char *name)
{
    struct name_parts parts = name_split(name);
    const char *own = parts.own + strspn(parts.own, "*"), *end = MAX(parts.end, own);
    while (end > own && end[-1] == '*')
        end--;
    return xasprintf("%.*s", (int)(end - own), own);
}

/* The usual mistake is to leave out a class, the parameters or the suffix of a clone, so the bare
 * names come first, and the whole ones only break ties. */
static uint64_t distance(const char *pattern, const char *wanted, const char *name)
{
    char *stable = name_stable(name), *own = bare(stable);
    uint64_t apart = (uint64_t)flags_distance(own, wanted) << 32 | flags_distance(name, pattern);
    free(own);
    free(stable);
    return apart;
}

static bool matches_in(struct symbols *s, const struct object *object,
                       const struct function_rule *rule)
{
    struct function_rule copy = { rule->pattern, 1 };
    struct options alone = { .rules = { &copy, 1, 1 } };
    uint8_t *actions = xcalloc(object->extent_count + 1, sizeof *actions);
    symbols_match(s, object, &alone, actions);
    bool matched = memchr(actions, (int)copy.action, object->extent_count) != NULL;
    free(actions);
    return matched;
}

/* NULL after the last. */
static const struct object *object_numbered(struct symbols *s, uint64_t number)
{
    const struct object *object = &symbols_image(s, number)->object;
    return object->number == number ? object : NULL;
}

bool symbols_find_nearest(struct symbols *s, const struct function_rule *rule, char **nearest)
{
    const struct object *object;
    for (uint64_t number = 1; (object = object_numbered(s, number)); number++)
        if (matches_in(s, object, rule))
            return true;

    char *wanted = bare(rule->pattern);
    const char *best = NULL;
    uint64_t least = UINT64_MAX;
    for (uint64_t number = 1; (object = object_numbered(s, number)); number++)
        for (size_t i = 0; i < object->extent_count; i++) {
            const char *name = symbols_name(s, object, i);
            uint64_t apart = name ? distance(rule->pattern, wanted, name) : UINT64_MAX;
            if (apart < least) {
                least = apart;
                best = name;
            }
        }
    if (best)
        *nearest = xstrdup(best);
    free(wanted);
    return false;
}
