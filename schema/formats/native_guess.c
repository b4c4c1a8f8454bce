/* native_guess.c - what the call paths say of a part's other tables, for the `livegrind` format. */
#include "schema/formats/native.h"

struct path_sums path_sums_new(const struct table *paths)
{
    struct path_sums sums;
    uint32_t value_size = paths->row_size - paths->key_size, words = value_size / sizeof(int64_t);
    table_init(&sums.calls, sizeof(struct profile_path), value_size);
    table_init(&sums.functions, sizeof(uint64_t), value_size);
    for (uint32_t row = 0; row < paths->count; row++) {
        struct profile_path arc = *(const struct profile_path *)table_key(paths, row);
        if (arc.parent != PROFILE_NO_PARENT)
            arc.parent = ((const struct profile_path *)table_key(paths, arc.parent))->function;
        cost_add(table_at(&sums.calls, &arc), table_value(paths, row), words);
    }
    for (uint32_t row = 0; row < sums.calls.count; row++) {
        uint64_t callee = ((const struct profile_path *)table_key(&sums.calls, row))->function;
        cost_add(table_at(&sums.functions, &callee), table_value(&sums.calls, row), words);
    }
    return sums;
}

static struct profile_inclusive *find(struct table *t, const void *key)
{
    uint32_t row = t->count ? table_find(t, key) : TABLE_NONE;
    return row == TABLE_NONE ? NULL : table_value(t, row);
}

struct profile_inclusive *path_sums_of_call(struct path_sums *sums, const struct profile_call *call)
{
    return find(&sums->calls, &(struct profile_path){ call->site.function, call->callee });
}

struct profile_inclusive *path_sums_of_function(struct path_sums *sums, uint64_t function)
{
    return find(&sums->functions, &function);
}

void path_sums_free(struct path_sums *sums)
{
    table_free(&sums->calls);
    table_free(&sums->functions);
}
