/* diff_lines.c - pairs the lines of functions that a diff has paired. */
#include <string.h>

#include "common/hash.h"
#include "schema/analysis/cost.h"
#include "schema/analysis/diff.h"
#include "schema/analysis/names.h"

struct line_key {
    uint64_t file; /* a hash of its name; 0 for the function's own */
    uint32_t row;
    uint32_t line; /* in the function's own file, from the function's first line */
};

struct pairing {
    const struct diff *diff;
    struct diff_lines *result;
    uint32_t chosen;
    int side;
    uint32_t *first_lines; /* by row of the diff */
    uint64_t *file_hashes;
};

static const struct profile_function *head_of(const struct pairing *p, uint32_t row)
{
    uint32_t function = p->diff->functions.items[row].sides[p->side].function;
    return &p->diff->sides[p->side]->profile->functions.items[function];
}

static uint32_t row_at(const struct pairing *p, const struct profile_position *at)
{
    uint32_t row = p->diff->row_of[p->side][at->function];
    return p->chosen == ANALYSIS_ANY || row == p->chosen ? row : ANALYSIS_ANY;
}

/* Imported profiles do not say where a function starts; its lowest line stands in. */
static void find_first_lines(struct pairing *p, const struct profile_part *part)
{
    for (uint32_t i = 0; i < part->self.count; i++) {
        const struct profile_position *at = table_key(&part->self, i);
        uint32_t row = row_at(p, at);
        if (row == ANALYSIS_ANY || at->file != head_of(p, row)->file || !at->line)
            continue;
        if (head_of(p, row)->line)
            p->first_lines[row] = head_of(p, row)->line;
        else if (!p->first_lines[row] || at->line < p->first_lines[row])
            p->first_lines[row] = at->line;
    }
}

static int64_t *costs_of(const struct diff *d, const struct table *storage, uint32_t line, int side)
{
    return (int64_t *)table_value(storage, line) +
           (size_t)side * 2 * d->sides[DIFF_OLD]->event_count;
}

/* The line's self cost, followed by its inclusive cost. NULL if its function is not chosen. */
static int64_t *line_at(struct pairing *p, const struct profile_position *at)
{
    uint32_t row = row_at(p, at);
    if (row == ANALYSIS_ANY)
        return NULL;
    bool own = at->file == head_of(p, row)->file && at->line;
    struct line_key key = { own ? 0 : p->file_hashes[at->file], row,
                            own ? at->line - p->first_lines[row] : at->line };
    uint32_t line = table_intern(&p->result->storage, &key);
    if (line == p->result->lines.count)
        vector_push(&p->result->lines, (struct diff_line){ .row = row });
    p->result->lines.items[line].sides[p->side] =
        (struct diff_line_side){ .present = true, .file = at->file, .line = at->line };
    return costs_of(p->diff, &p->result->storage, line, p->side);
}

static void add_part(struct pairing *p, const struct profile_part *part)
{
    const struct analysis *a = p->diff->sides[p->side];
    uint32_t n = a->event_count;
    for (uint32_t i = 0; i < part->self.count; i++) {
        int64_t *costs = line_at(p, table_key(&part->self, i));
        if (!costs)
            continue;
        cost_add(costs, table_value(&part->self, i), n);
        cost_add(costs + n, table_value(&part->self, i), n);
    }
    for (uint32_t i = 0; i < part->calls.count; i++) {
        const struct profile_call *call = table_key(&part->calls, i);
        const struct profile_inclusive *value = table_value(&part->calls, i);
        int64_t *costs = line_at(p, &call->site);
        if (!costs)
            continue;
        cost_add(costs + n, value->cost, n);
        cost_at_most(costs + n,
                     p->diff->functions.items[row_at(p, &call->site)].sides[p->side].inclusive, n,
                     a->signed_columns);
    }
}

static void add_side(struct pairing *p)
{
    const struct analysis *a = p->diff->sides[p->side];
    p->first_lines = xcalloc(p->diff->functions.count, sizeof *p->first_lines);
    p->file_hashes = xcalloc(a->profile->files.count, sizeof *p->file_hashes);
    for (size_t i = 0; i < a->profile->files.count; i++) {
        const char *name = name_base(a->profile->files.items[i].path);
        p->file_hashes[i] = hash_text(name, strlen(name)) | 1;
    }
    for (size_t i = 0; i < a->parts.count; i++)
        find_first_lines(p, a->parts.items[i]);
    for (size_t i = 0; i < a->parts.count; i++)
        add_part(p, a->parts.items[i]);
    free(p->first_lines);
    free(p->file_hashes);
}

struct diff_lines diff_lines_new(const struct diff *d, uint32_t row)
{
    struct diff_lines result = { 0 };
    size_t columns = d->sides[DIFF_OLD]->event_count + d->sides[DIFF_NEW]->event_count;
    table_init(&result.storage, sizeof(struct line_key), 2 * columns * sizeof(int64_t));
    for (int side = 0; side < DIFF_SIDES; side++)
        add_side(&(struct pairing){ .diff = d, .result = &result, .chosen = row, .side = side });
    for (uint32_t line = 0; line < result.lines.count; line++)
        for (int side = 0; side < DIFF_SIDES; side++) {
            struct diff_line_side *s = &result.lines.items[line].sides[side];
            s->self = costs_of(d, &result.storage, line, side);
            s->inclusive = s->self + d->sides[side]->event_count;
        }
    return result;
}

void diff_lines_free(struct diff_lines *lines)
{
    vector_free(&lines->lines);
    table_free(&lines->storage);
}
