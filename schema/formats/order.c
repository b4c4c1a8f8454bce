#include "schema/formats/order.h"

#include <string.h>

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

int position_compare(const struct profile_position *a, const struct profile_position *b)
{
    if (a->function != b->function)
        return COMPARE(a->function, b->function);
    if (a->address != b->address)
        return COMPARE(a->address, b->address);
    if (a->file != b->file)
        return COMPARE(a->file, b->file);
    if (a->line != b->line)
        return COMPARE(a->line, b->line);
    return COMPARE(a->inlined, b->inlined);
}

static int compare_rows(const void *left, const void *right, void *table)
{
    const struct table *t = table;
    const struct profile_position *a = table_key(t, *(const uint32_t *)left);
    const struct profile_position *b = table_key(t, *(const uint32_t *)right);
    int order = position_compare(a, b);
    return order ? order : memcmp(a + 1, b + 1, t->key_size - sizeof *a);
}

static void sort_rows(const struct table *t, uint32_t *rows, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        if (compare_rows(&rows[i - 1], &rows[i], (void *)t) > 0) {
            qsort_r(rows, count, sizeof *rows, compare_rows, (void *)t);
            return;
        }
    }
}

static uint32_t function_of(const struct table *t, uint32_t row)
{
    return ((const struct profile_position *)table_key(t, row))->function;
}

uint32_t *rows_in_order(const struct profile *p, const struct table *t)
{
    uint32_t *rows = xcalloc(t->count, sizeof *rows);
    if (t->count < p->functions.count / 8) { /* many small parts must not each pay for all names */
        for (uint32_t row = 0; row < t->count; row++)
            rows[row] = row;
        sort_rows(t, rows, t->count);
        return rows;
    }

    /* Dealing the rows out by function leaves short runs, most of them already in order. */
    uint32_t *next = xcalloc(p->functions.count + 1, sizeof *next);
    for (uint32_t row = 0; row < t->count; row++)
        next[function_of(t, row) + 1]++;
    for (size_t f = 0; f < p->functions.count; f++)
        next[f + 1] += next[f];
    for (uint32_t row = 0; row < t->count; row++)
        rows[next[function_of(t, row)]++] = row;
    for (uint32_t f = 0, start = 0; f < p->functions.count; start = next[f++])
        sort_rows(t, rows + start, next[f] - start);
    free(next);
    return rows;
}
