#include "schema/options/rules.h"

#include <fnmatch.h>
#include <string.h>

#include "common/buffer.h"
#include "schema/analysis/apportion.h"
#include "schema/analysis/cost.h"
#include "schema/analysis/names.h"
#include "schema/analysis/tree.h"

#define OWN_COST UINT32_MAX

/* What a function that stays got through its calls of a skipped one. */
struct bequest {
    uint32_t heir, skipped;
    uint64_t callee; /* or OWN_COST */
};

struct skipping {
    struct profile_part *part;
    uint32_t event_count;
    struct tree *tree;
    bool *skipped;         /* by function */
    struct table bequests; /* bequest -> profile_inclusive */
    struct table sites;    /* bequest of OWN_COST -> row_list, of the part's calls */
};

typedef VECTOR(uint32_t) row_list;

char *rule_glob(const struct function_rule *rule)
{
    struct buffer glob = { 0 }; /* only * and ? are special: think of operator[] */
    buffer_append(&glob, "", 0);
    for (const char *at = rule->pattern; *at; at++)
        buffer_printf(&glob, strchr("[\\", *at) ? "\\%c" : "%c", *at);
    return glob.data;
}

const char *rule_option(const struct function_rule *rule)
{
    static const char *const names[] = {
        [FUNCTION_TOGGLE_COLLECT] = "toggle-collect",
        [FUNCTION_DUMP_BEFORE] = "dump-before",
        [FUNCTION_DUMP_AFTER] = "dump-after",
        [FUNCTION_ZERO_BEFORE] = "zero-before",
        [FUNCTION_SKIP] = "fn-skip",
        [FUNCTION_EACH_CALL] = "each-call",
        [FUNCTION_KEY] = "key",
    };
    if (rule->action & FUNCTION_ALLOCATOR)
        return rule->action >> ROLE_SHIFT & ROLE_SIZE ? "alloc-fn" : "free-fn";
    return names[rule->action];
}

/* Returns how many functions match. marks may be NULL. */
static size_t mark_rule(const struct function_rule *rule, const struct profile *p, bool *marks)
{
    char *glob = rule_glob(rule);
    size_t count = 0;
    for (size_t f = 1; f < p->functions.count; f++)
        if (fnmatch(glob, p->functions.items[f].name, 0) == 0 && ++count && marks)
            marks[f] = true;
    free(glob);
    return count;
}

bool rule_matches_profile(const struct function_rule *rule, const struct profile *p)
{
    return mark_rule(rule, p, NULL) > 0;
}

static bool *choose_skipped(const struct tree *t, const bool *matched, size_t function_count)
{
    bool *skipped = xcalloc(function_count, sizeof *skipped);
    for (uint32_t node = 1; node < t->nodes.count; node++)
        skipped[t->nodes.items[node].function] = matched[t->nodes.items[node].function];
    for (uint32_t node = t->nodes.items[0].first_child; node;
         node = t->nodes.items[node].next_sibling)
        skipped[t->nodes.items[node].function] = false;
    return skipped;
}

/* Takes the skipped functions out of the paths, and notes who inherits what. */
static void shorten_paths(struct skipping *s)
{
    const struct tree_node *nodes = s->tree->nodes.items;
    struct descent {
        uint32_t path, heir, skipped; /* skipped: the first since the heir, or 0 */
    } *at = xcalloc(s->tree->nodes.count, sizeof *at);
    at[0].path = PROFILE_NO_PARENT;
    table_free(&s->part->paths);
    for (uint32_t node = 1; node < s->tree->nodes.count; node++) {
        struct descent above = at[nodes[node].parent];
        uint32_t function = nodes[node].function;
        int64_t self[PROFILE_MAX_EVENTS], *cost = tree_inclusive(s->tree, node);
        if (s->skipped[function]) {
            at[node] = (struct descent){ above.path, above.heir, above.skipped ?: function };
            tree_self(s->tree, node, self);
            inclusive_add(
                table_at(&s->bequests, &(struct bequest){ above.heir, at[node].skipped, OWN_COST }),
                0, self, s->event_count);
            continue;
        }
        uint32_t path =
            table_intern(&s->part->paths, &(struct profile_path){ above.path, function });
        at[node] = (struct descent){ path, function, 0 };
        inclusive_add(table_value(&s->part->paths, path), nodes[node].calls, cost, s->event_count);
        if (above.skipped)
            inclusive_add(
                table_at(&s->bequests, &(struct bequest){ above.heir, above.skipped, function }),
                nodes[node].calls, cost, s->event_count);
    }
    free(at);
}

/* Keeps the rows that name no skipped function. Returns the table as it was. */
static struct table drop_rows(const struct skipping *s, struct table *t)
{
    struct table old = *t;
    table_init(t, old.key_size, old.row_size - old.key_size);
    for (uint32_t row = 0; row < old.count; row++) {
        const struct profile_call *key = table_key(&old, row);
        bool drop = t == &s->part->inclusive
                        ? s->skipped[*(const uint64_t *)key]
                        : s->skipped[key->site.function] ||
                              (t == &s->part->calls && s->skipped[key->callee]);
        if (!drop)
            memcpy(table_key(t, table_append(t, key)), key, old.row_size);
    }
    return old;
}

/* Where paths were cut they overstate self costs; the total must be what the dropped rows had. */
static void settle_own_costs(struct skipping *s, const struct table *old_self)
{
    int64_t *shares = xcalloc(s->bequests.count, sizeof *shares);
    VECTOR(int64_t *) costs = { 0 };
    for (uint32_t row = 0; row < s->bequests.count; row++)
        if (((const struct bequest *)table_key(&s->bequests, row))->callee == OWN_COST)
            vector_push(&costs, ((struct profile_inclusive *)table_value(&s->bequests, row))->cost);
    for (uint32_t e = 0; e < s->event_count; e++) {
        int64_t dropped = 0;
        for (uint32_t row = 0; row < old_self->count; row++)
            if (s->skipped[((const struct profile_position *)table_key(old_self, row))->function])
                dropped += ((const int64_t *)table_value(old_self, row))[e];
        for (size_t i = 0; i < costs.count; i++)
            shares[i] = costs.items[i][e];
        apportion(dropped, shares, shares, costs.count);
        for (size_t i = 0; i < costs.count; i++)
            costs.items[i][e] = shares[i];
    }
    vector_free(&costs);
    free(shares);
}

static int64_t *value_at(struct skipping *s, const struct bequest *b, struct profile_position site,
                         uint32_t word)
{
    if (b->callee == OWN_COST)
        return (int64_t *)table_at(&s->part->self, &site) + word - 1;
    return (int64_t *)table_at(&s->part->calls, &(struct profile_call){ site, b->callee }) + word;
}

/* Shares a bequest among the places that called the skipped function, by what each spent on it. */
static void pay(struct skipping *s, const struct table *old_calls, const struct bequest *b,
                const int64_t *value)
{
    const row_list *sites = table_at(&s->sites, &(struct bequest){ b->heir, b->skipped, OWN_COST });
    size_t count = sites->count ?: 1;
    int64_t *shares = xcalloc(count, sizeof *shares);
    for (uint32_t word = b->callee == OWN_COST; word <= s->event_count; word++) {
        for (size_t i = 0; i < sites->count; i++)
            shares[i] = ((const int64_t *)table_value(old_calls, sites->items[i]))[word];
        apportion(value[word], shares, shares, count);
        for (size_t i = 0; i < count; i++) {
            struct profile_position site = { .function = b->heir };
            if (sites->count)
                site = ((const struct profile_call *)table_key(old_calls, sites->items[i]))->site;
            if (shares[i])
                *value_at(s, b, site, word) += shares[i];
        }
    }
    free(shares);
}

static void skip_in_part(struct skipping *s)
{
    struct profile_part *part = s->part;
    table_init(&s->bequests, sizeof(struct bequest), part->calls.row_size - part->calls.key_size);
    table_init(&s->sites, sizeof(struct bequest), sizeof(row_list));
    shorten_paths(s);
    struct table old[] = { drop_rows(s, &part->self), drop_rows(s, &part->calls),
                           drop_rows(s, &part->jumps), drop_rows(s, &part->inclusive) };
    const struct table *old_self = &old[0], *old_calls = &old[1];
    settle_own_costs(s, old_self);
    for (uint32_t row = 0; row < old_calls->count; row++) {
        const struct profile_call *call = table_key(old_calls, row);
        if (!s->skipped[call->callee])
            continue;
        row_list *sites =
            table_at(&s->sites, &(struct bequest){ call->site.function, call->callee, OWN_COST });
        vector_push(sites, row);
    }
    for (uint32_t row = 0; row < s->bequests.count; row++)
        pay(s, old_calls, table_key(&s->bequests, row), table_value(&s->bequests, row));

    for (uint32_t row = 0; row < s->sites.count; row++)
        vector_free((row_list *)table_value(&s->sites, row));
    for (size_t i = 0; i < COUNT_OF(old); i++)
        table_free(&old[i]);
    table_free(&s->sites);
    table_free(&s->bequests);
}

/* Returns NULL if no rule skips anything. */
static bool *match_functions(const struct options *o, const struct profile *p)
{
    bool *matched = xcalloc(p->functions.count, sizeof *matched);
    size_t count = 0;
    for (size_t i = 0; i < o->rules.count; i++)
        if (o->rules.items[i].action == FUNCTION_SKIP)
            count += mark_rule(&o->rules.items[i], p, matched);
    for (size_t i = 0; i < o->skipped_objects.count; i++)
        count += name_mark_objects(p, o->skipped_objects.items[i], matched);
    if (count)
        return matched;
    free(matched);
    return NULL;
}

void rules_skip_functions(const struct options *o, struct profile *p)
{
    bool *matched = o->rules.count || o->skipped_objects.count ? match_functions(o, p) : NULL;
    for (size_t i = 0; matched && i < p->parts.count; i++) {
        struct skipping s = { .part = p->parts.items[i], .event_count = p->event_count };
        s.tree = tree_of_parts(&(const struct profile_part *){ s.part }, 1, p->event_count);
        s.skipped = choose_skipped(s.tree, matched, p->functions.count);
        skip_in_part(&s);
        free(s.skipped);
        tree_free(s.tree);
    }
    free(matched);
}
