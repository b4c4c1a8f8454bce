#include "agent/tracer/sample/samples.h"

#include <string.h>

enum { MAX_NODES = 1 << 18, LEADING_COLUMNS = 3 };

struct node {
    uint64_t parent; /* an earlier row, or PROFILE_NO_PARENT */
    struct stack_frame frame;
};

struct tree {
    char *command;
    struct table nodes; /* node -> the cost of the samples that end there */
    int64_t samples, truncated;
    bool cut;
};

struct tree_key {
    pid_t pid, tid;
};

struct samples {
    bool wall;
    uint32_t events, columns;
    size_t node_count;
    struct table trees; /* tree_key -> tree */
};

struct samples *samples_new(bool wall, uint32_t events)
{
    struct samples *s = xcalloc(1, sizeof *s);
    s->wall = wall;
    s->events = events;
    s->columns = LEADING_COLUMNS - !wall + __builtin_popcount(events);
    table_init(&s->trees, sizeof(struct tree_key), sizeof(struct tree));
    return s;
}

void samples_free(struct samples *s)
{
    if (!s)
        return;
    samples_harvest(s, 0, NULL);
    table_free(&s->trees);
    free(s);
}

static struct tree *tree_of(struct samples *s, struct sample_owner owner)
{
    struct tree *tree = table_at(&s->trees, &(struct tree_key){ owner.pid, owner.tid });
    if (!tree->command)
        table_init(&tree->nodes, sizeof(struct node), s->columns * sizeof(int64_t));
    if (!tree->command || strcmp(tree->command, owner.command) != 0) {
        free(tree->command);
        tree->command = xstrdup(owner.command);
    }
    return tree;
}

/* At the cap, a new stack keeps only its innermost frame, so that self costs stay right. */
static uint32_t find_leaf(struct samples *s, struct tree *tree, const struct stack *stack)
{
    uint32_t before = tree->nodes.count, row = PROFILE_NO_PARENT;
    for (size_t i = 0; i < stack->frames.count; i++) {
        struct node node = { row, stack->frames.items[i] };
        row = (s->node_count < MAX_NODES ? table_intern : table_find)(&tree->nodes, &node);
        if (row == TABLE_NONE) {
            node = (struct node){ PROFILE_NO_PARENT, stack->frames.items[stack->frames.count - 1] };
            row = table_intern(&tree->nodes, &node);
            tree->cut = true;
            break;
        }
    }
    s->node_count += tree->nodes.count - before;
    return row;
}

void samples_add(struct samples *s, struct sample_owner owner, const struct stack *stack,
                 const struct sample_cost *cost)
{
    if (!stack->frames.count)
        return;
    struct tree *tree = tree_of(s, owner);
    int64_t *column = table_value(&tree->nodes, find_leaf(s, tree, stack));
    if (s->wall)
        *column++ += cost->wall_ns;
    *column++ += cost->cpu_ns;
    *column++ += cost->samples;
    for (int event = 0; event < EVENT_COUNT; event++)
        if (s->events & EVENT_BIT(event))
            *column++ += cost->events[event];
    tree->samples += cost->samples;
    tree->truncated += stack->complete ? 0 : cost->samples;
}

static struct place entry_of(const struct node *node)
{
    return (struct place){ node->frame.place.object, node->frame.function };
}

static void add_self_costs(const struct table *nodes, uint32_t columns, struct tally_part *part)
{
    static const int64_t nothing[LEADING_COLUMNS + EVENT_COUNT];
    for (uint32_t row = 0; row < nodes->count; row++) {
        const struct node *node = table_key(nodes, row);
        if (memcmp(table_value(nodes, row), nothing, columns * sizeof *nothing) != 0)
            cost_add(table_at(&part->self, &node->frame.place), table_value(nodes, row), columns);
    }
}

static void make_costs_inclusive(struct table *nodes, uint32_t columns)
{
    for (uint32_t row = nodes->count; row-- > 0;) {
        const struct node *node = table_key(nodes, row);
        if (node->parent != PROFILE_NO_PARENT)
            cost_add(table_value(nodes, node->parent), table_value(nodes, row), columns);
    }
}

static void add_calls_and_paths(const struct table *nodes, uint32_t columns,
                                struct tally_part *part)
{
    uint32_t *paths = xcalloc(nodes->count, sizeof *paths);
    for (uint32_t row = 0; row < nodes->count; row++) {
        const struct node *node = table_key(nodes, row);
        struct tally_path path = { PROFILE_NO_PARENT, entry_of(node) };
        if (node->parent != PROFILE_NO_PARENT) {
            const struct node *caller = table_key(nodes, node->parent);
            struct profile_inclusive *call =
                table_at(&part->calls, &(struct tally_call){ caller->frame.place, path.function });
            cost_add(call->cost, table_value(nodes, row), columns);
            path.parent = paths[node->parent];
        }
        paths[row] = table_intern(&part->paths, &path);
        struct profile_inclusive *value = table_value(&part->paths, paths[row]);
        cost_add(value->cost, table_value(nodes, row), columns);
    }
    free(paths);
}

static void deliver(const struct samples *s, const struct tree_key *key, struct tree *tree,
                    struct tally *tally)
{
    struct tally_part *part = tally_part(tally, key->pid, key->tid, tree->command);
    add_self_costs(&tree->nodes, s->columns, part);
    make_costs_inclusive(&tree->nodes, s->columns);
    add_calls_and_paths(&tree->nodes, s->columns, part);
    tally->samples += tree->samples;
    if (tree->cut) {
        tally->flags |= PROFILE_PATHS_CUT;
        tally_remark(tally, "there were too many different stacks, so later ones lack their "
                            "callers; dump more often (--dump-every)");
    }
    if (tree->truncated > 10 && tree->truncated > tree->samples / 20)
        tally_remark(tally,
                     "some stacks lack their outer callers: they are deeper than %d KB, or "
                     "pass through code with neither unwind tables nor frame pointers",
                     STACK_COPY_BYTES >> 10);
}

void samples_harvest(struct samples *s, pid_t only, struct tally *tally)
{
    static const struct profile_event leading[LEADING_COLUMNS] = {
        { "WallTime", "nanoseconds of elapsed time, running or waiting, over all threads" },
        { "CpuTime", "nanoseconds of processor time" },
        { "Samples", "samples" },
    };
    if (tally) {
        tally_set_columns(tally, leading + !s->wall, LEADING_COLUMNS - !s->wall, s->events);
        if (s->events) /* under the name Ir, they would pass for all that the program ran */
            tally->columns[LEADING_COLUMNS - !s->wall] =
                (struct profile_event){ EVENT_NAME_STEPS, "instructions single-stepped" };
        tally->flags |= PROFILE_SAMPLED;
    }
    struct table kept;
    table_init(&kept, sizeof(struct tree_key), sizeof(struct tree));
    for (uint32_t row = 0; row < s->trees.count; row++) {
        const struct tree_key *key = table_key(&s->trees, row);
        struct tree *tree = table_value(&s->trees, row);
        if (only && key->pid != only) {
            *(struct tree *)table_at(&kept, key) = *tree;
            continue;
        }
        if (tally)
            deliver(s, key, tree, tally);
        s->node_count -= tree->nodes.count;
        table_free(&tree->nodes);
        free(tree->command);
    }
    table_free(&s->trees);
    s->trees = kept;
}
