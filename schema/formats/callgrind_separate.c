/* callgrind_separate.c - Callgrind's --separate-recs and --separate-callers, after the fact.
 *
 * A context is a function under a longer name. The call paths tell what each context cost, and what
 * it spent on calling each other context, but not at which instruction. So the rows of a function
 * are dealt out among its contexts. Its last context takes what is left, which keeps the totals
 * right where paths were cut. */
#include <string.h>

#include "schema/analysis/apportion.h"
#include "schema/analysis/tree.h"
#include "schema/formats/callgrind.h"
#include "schema/formats/text.h"

#define NO_CALLEE UINT32_MAX

/* A function's self cost (NO_CALLEE), or its calls of another. */
struct pair {
    uint32_t function, callee;
};

/* All that belongs to one pair of plain functions. */
struct group {
    VECTOR(uint32_t) rows;   /* of the table that is being split */
    VECTOR(uint32_t) claims; /* rows of split.claims */
};

struct split {
    struct table claims; /* pair of contexts -> what it must get, shaped like a value of `rows` */
    struct table groups; /* pair of plain functions -> struct group */
    struct table *rows;
    uint32_t words;
    bool of_calls;
};

static struct split split_new(struct table *rows, bool of_calls)
{
    struct split s = { .rows = rows, .of_calls = of_calls };
    s.words = (rows->row_size - rows->key_size) / sizeof(int64_t);
    table_init(&s.claims, sizeof(struct pair), s.words * sizeof(int64_t));
    table_init(&s.groups, sizeof(struct pair), sizeof(struct group));
    for (uint32_t row = 0; row < rows->count; row++) {
        const struct profile_call *key = table_key(rows, row);
        struct pair pair = { key->site.function, of_calls ? key->callee : NO_CALLEE };
        struct group *group = table_at(&s.groups, &pair);
        vector_push(&group->rows, row);
    }
    return s;
}

static int64_t *claim(struct split *s, struct pair plain, struct pair contexts)
{
    uint32_t known = s->claims.count, row = table_intern(&s->claims, &contexts);
    struct group *group = table_at(&s->groups, &plain);
    if (row == known)
        vector_push(&group->claims, row);
    return table_value(&s->claims, row);
}

/* What `calls` calls from a site cost on average, but at least 1 if there are any. */
static int64_t expected_cost(const int64_t *site, uint32_t word, int64_t calls)
{
    if (site[0] <= 0)
        return site[word];
    return (int64_t)((__int128)site[word] * calls / site[0]) ?: calls > 0;
}

/* Moves one word of a claim from `left` to `given`. Both hold, word by word, a count for each row.
 */
static void deal_word(const struct split *s, const struct group *group, uint32_t word,
                      const int64_t *wanted, int64_t *left, int64_t *given)
{
    size_t count = group->rows.count;
    int64_t available = 0, calls = 0, *shares = given + word * count;
    left += word * count;
    for (size_t i = 0; i < count; i++) {
        cost_add(&available, &left[i], 1);
        cost_add(&calls, &given[i], 1);
        shares[i] = left[i];
    }
    /* The cost of calls goes where the calls went. */
    for (size_t i = 0; s->of_calls && word > 0 && calls > 0 && i < count; i++)
        shares[i] = expected_cost(table_value(s->rows, group->rows.items[i]), word, given[i]);
    int64_t amount = wanted && wanted[word] < available ? wanted[word] : available;
    apportion(wanted && amount < 0 ? 0 : amount, shares, shares, count);
    for (size_t i = 0; i < count; i++)
        left[i] -= shares[i];
}

static void add_given(const struct split *s, const struct group *group, const struct pair *contexts,
                      const int64_t *given, struct table *result)
{
    for (size_t i = 0; i < group->rows.count; i++) {
        int64_t value[PROFILE_MAX_EVENTS + 1], any = 0;
        for (uint32_t word = 0; word < s->words; word++)
            any |= value[word] = given[word * group->rows.count + i];
        struct profile_call key = { 0 };
        memcpy(&key, table_key(s->rows, group->rows.items[i]), s->rows->key_size);
        key.site.function = contexts->function;
        key.callee = contexts->callee;
        if (any)
            cost_add(table_at(result, &key), value, s->words);
    }
}

static void deal_group(const struct split *s, const struct pair *plain, const struct group *group,
                       struct table *result)
{
    size_t count = group->rows.count, claims = group->claims.count;
    int64_t *left = xcalloc(2 * count * s->words, sizeof *left), *given = left + count * s->words;
    for (size_t i = 0; i < count; i++)
        for (uint32_t word = 0; word < s->words; word++)
            left[word * count + i] = ((int64_t *)table_value(s->rows, group->rows.items[i]))[word];
    if (claims <= 1)
        add_given(s, group, claims ? table_key(&s->claims, group->claims.items[0]) : plain, left,
                  result);
    for (size_t c = 0; claims > 1 && c < claims; c++) {
        uint32_t row = group->claims.items[c];
        for (uint32_t word = 0; word < s->words; word++)
            deal_word(s, group, word, c + 1 < claims ? table_value(&s->claims, row) : NULL, left,
                      given);
        add_given(s, group, table_key(&s->claims, row), given, result);
    }
    free(left);
}

/* Replaces the rows, and frees the split. */
static void split_finish(struct split *s)
{
    struct table result;
    table_init(&result, s->rows->key_size, s->words * sizeof(int64_t));
    for (uint32_t i = 0; i < s->groups.count; i++) {
        struct group *group = table_value(&s->groups, i);
        deal_group(s, table_key(&s->groups, i), group, &result);
        vector_free(&group->rows);
        vector_free(&group->claims);
    }
    table_free(&s->groups);
    table_free(&s->claims);
    table_free(s->rows);
    *s->rows = result;
}

static uint32_t function_named(struct profile *p, uint32_t plain, const char *name)
{
    struct profile_function f = p->functions.items[plain];
    if (strcmp(name, f.name) == 0)
        return plain;
    uint32_t number = profile_function(p, name, f.object, f.file);
    p->functions.items[number].line = f.line;
    p->functions.items[number].address = f.address;
    return number;
}

/* The context of each node. As in Callgrind, a function that calls itself is not its own caller. */
static uint32_t *name_contexts(struct profile *p, const struct tree *t, uint64_t recursions,
                               uint64_t callers)
{
    const struct tree_node *nodes = t->nodes.items;
    uint32_t *contexts = xcalloc(t->nodes.count, sizeof *contexts);
    uint32_t *caller = xcalloc(t->nodes.count, sizeof *caller);
    uint32_t *depths = xcalloc(p->functions.count, sizeof *depths);
    struct buffer name = { 0 };
    for (struct tree_walk walk = { 0, false }; tree_next(t, &walk);) {
        uint32_t node = walk.node, function = nodes[node].function, parent = nodes[node].parent;
        if (node == 0)
            continue;
        depths[function] += walk.leaving ? -1 : 1;
        if (walk.leaving)
            continue;
        caller[node] = parent && nodes[parent].function == function ? caller[parent] : parent;
        uint64_t depth = depths[function] < recursions ? depths[function] : recursions;
        name.size = 0;
        text_put(&name, p->functions.items[function].name);
        if (depth > 1)
            buffer_printf(&name, "'%ju", (uintmax_t)depth);
        for (uint32_t up = caller[node], n = 0; up && n < callers; up = caller[up], n++)
            buffer_printf(&name, "'%s", p->functions.items[nodes[up].function].name);
        contexts[node] = function_named(p, function, name.data);
    }
    buffer_free(&name);
    free(depths);
    free(caller);
    return contexts;
}

/* The paths say nothing of jumps, so a function's all go to its costliest context. */
static void move_jumps(struct table *jumps, struct split *self)
{
    for (uint32_t row = 0; row < jumps->count; row++) {
        struct profile_jump *jump = table_key(jumps, row);
        uint32_t plain = jump->from.function;
        const struct group *group = table_at(&self->groups, &(struct pair){ plain, NO_CALLEE });
        int64_t most = INT64_MIN;
        for (size_t c = 0; c < group->claims.count; c++) {
            int64_t cost = *(const int64_t *)table_value(&self->claims, group->claims.items[c]);
            if (cost <= most)
                continue;
            most = cost;
            jump->from.function =
                ((const struct pair *)table_key(&self->claims, group->claims.items[c]))->function;
        }
        if (jump->to.function == plain)
            jump->to.function = jump->from.function;
    }
}

void callgrind_separate(struct profile *p, uint64_t recursions, uint64_t callers)
{
    struct profile_part *part = p->parts.items[0];
    if (!part->paths.count || (recursions < 2 && callers == 0))
        return;
    struct tree *t = tree_of_parts(&(const struct profile_part *){ part }, 1, p->event_count);
    uint32_t *contexts = name_contexts(p, t, recursions, callers);
    struct split self = split_new(&part->self, false), calls = split_new(&part->calls, true);
    for (uint32_t i = 1; i < t->nodes.count; i++) {
        const struct tree_node *node = &t->nodes.items[i];
        int64_t cost[PROFILE_MAX_EVENTS];
        tree_self(t, i, cost);
        cost_add(claim(&self, (struct pair){ node->function, NO_CALLEE },
                       (struct pair){ contexts[i], NO_CALLEE }),
                 cost, p->event_count);
        if (node->parent == 0)
            continue;
        int64_t *arc =
            claim(&calls, (struct pair){ t->nodes.items[node->parent].function, node->function },
                  (struct pair){ contexts[node->parent], contexts[i] });
        cost_add(arc, &node->calls, 1);
        cost_add(arc + 1, tree_inclusive(t, i), p->event_count);
    }
    move_jumps(&part->jumps, &self);
    split_finish(&self);
    split_finish(&calls);
    table_free(&part->paths);
    table_free(&part->inclusive);
    free(contexts);
    tree_free(t);
}
