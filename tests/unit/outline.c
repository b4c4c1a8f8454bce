/* Random call trees, turned and pruned, against sums over their stacks taken the slow way. */
#include <math.h>

#include "daemon/web/outline.h"
#include "tests/lib/unit.h"

enum { ROUNDS = 200, NODES = 60, FUNCTIONS = 5 };

static const struct metric first_event = { .sum = { 1, { { 0, 1 } } } };

struct sample {
    struct tree tree;
    int64_t self[NODES];
};

static void grow(struct sample *s, uint64_t *seed)
{
    *s = (struct sample){ .tree.event_count = 1 };
    for (uint32_t i = 0; i < NODES; i++) {
        struct tree_node node = { .function = random_below(seed, FUNCTIONS) };
        vector_push(&s->tree.costs, 0);
        if (i > 0) {
            node.parent = random_below(seed, i);
            node.next_sibling = s->tree.nodes.items[node.parent].first_child;
            s->tree.nodes.items[node.parent].first_child = i;
            s->self[i] = (int64_t)random_below(seed, 4) * 10;
        }
        vector_push(&s->tree.nodes, node);
        for (uint32_t up = i; up; up = s->tree.nodes.items[up].parent)
            s->tree.costs.items[up] += s->self[i];
        s->tree.costs.items[0] += s->self[i];
    }
}

/* The rows that a node's self cost belongs in: its stack, cut at the outermost `root`. Returns the
 * number of functions after the root, or -1 if it is not on the stack. */
static int stack_of(const struct sample *s, uint32_t node, uint32_t root, bool up, uint32_t *steps)
{
    uint32_t stack[NODES];
    int depth = 0, outermost = -1, count = 0;
    for (; node; node = s->tree.nodes.items[node].parent, depth++)
        if ((stack[depth] = s->tree.nodes.items[node].function) == root)
            outermost = depth;
    if (root != ANALYSIS_ANY && outermost < 0)
        return -1;
    if (up)
        for (int i = outermost + 1; i < depth; i++)
            steps[count++] = stack[i];
    else
        for (int i = (outermost < 0 ? depth : outermost) - 1; i >= 0; i--)
            steps[count++] = stack[i];
    return count;
}

static int64_t *cost_in(const struct table *outline, uint32_t row)
{
    return ((struct profile_inclusive *)table_value(outline, row))->cost;
}

/* Taking every stack's cost out of the rows on its way must leave nothing. */
static void check_outline(const struct sample *s, uint32_t root, bool up)
{
    struct table outline =
        (up ? outline_up : outline_down)(&s->tree, root, (struct lenses){ &first_event, 1 }, 0);
    for (uint32_t node = 1; node < NODES; node++) {
        uint32_t steps[NODES], row = 0;
        int count = s->self[node] ? stack_of(s, node, root, up, steps) : -1;
        for (int i = -1; count >= 0 && i < count; i++) {
            row = i < 0 ? 0 : table_find(&outline, &(struct profile_path){ row, steps[i] });
            assert_int_not_equal(row, TABLE_NONE);
            *cost_in(&outline, row) -= s->self[node];
        }
    }
    for (uint32_t row = 0; row < outline.count; row++)
        assert_int_equal(*cost_in(&outline, row), 0);
    table_free(&outline);
}

static void check_pruning(const struct sample *s, uint32_t limit)
{
    struct table outline =
        outline_down(&s->tree, ANALYSIS_ANY, (struct lenses){ &first_event, 1 }, 0);
    double weights[NODES], lightest_kept = 1e9, heaviest_left = 0;
    for (uint32_t row = 0; row < outline.count; row++)
        weights[row] = (double)*cost_in(&outline, row);
    uint32_t *numbers = outline_keep(&outline, weights, limit), kept = 1;
    for (uint32_t row = 1; row < outline.count; row++) {
        if (numbers[row] == TABLE_NONE) {
            heaviest_left = fmax(heaviest_left, weights[row]);
            continue;
        }
        assert_int_equal(numbers[row], kept++);
        assert_true(numbers[((struct profile_path *)table_key(&outline, row))->parent] <
                    numbers[row]);
        lightest_kept = fmin(lightest_kept, weights[row]);
    }
    assert_true(heaviest_left <= lightest_kept);
    assert_true(kept == limit || (kept < limit && heaviest_left == 0));
    free(numbers);
    table_free(&outline);
}

static void outlines_hold_every_stack_once(UNUSED void **state)
{
    for (uint64_t round = 0; round < ROUNDS; round++) {
        uint64_t seed = round;
        struct sample s;
        grow(&s, &seed);
        for (int up = 0; up <= 1; up++) {
            check_outline(&s, ANALYSIS_ANY, up);
            check_outline(&s, random_below(&seed, FUNCTIONS), up);
        }
        check_pruning(&s, 1 + random_below(&seed, NODES));
        vector_free(&s.tree.nodes);
        vector_free(&s.tree.costs);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(outlines_hold_every_stack_once) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
