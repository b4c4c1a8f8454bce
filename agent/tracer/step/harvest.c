/* harvest.c - hands the step engine's counts over. Its own tally is emptied each time, so that it
 * holds only what has happened since, and the paths of the frames that are still open. */
#include "agent/tracer/step/stepper.h"

static bool is_all_zeroes(const struct table *table, uint32_t row)
{
    const int64_t *counts = table_value(table, row);
    for (size_t i = 0; i < (table->row_size - table->key_size) / sizeof(*counts); i++)
        if (counts[i])
            return false;
    return true;
}

/* The value of every row, in every table of a part, is an array of counts. */
static void add_row(int64_t *sum, const struct table *table, uint32_t row)
{
    const int64_t *counts = table_value(table, row);
    for (size_t i = 0; i < (table->row_size - table->key_size) / sizeof(*counts); i++)
        sum[i] += counts[i];
}

static void add_table(struct table *into, const struct table *from)
{
    for (uint32_t row = 0; row < from->count; row++)
        if (!is_all_zeroes(from, row))
            add_row(table_at(into, table_key(from, row)), from, row);
}

/* Takes the paths that have counts, and their ancestors. A parent's row comes before its child's.
 */
static void add_paths(struct table *into, const struct table *from)
{
    bool *wanted = xcalloc(from->count, sizeof(*wanted));
    uint32_t *new_rows = xcalloc(from->count, sizeof(*new_rows));
    for (uint32_t row = from->count; row-- > 0;) {
        const struct tally_path *path = table_key(from, row);
        wanted[row] |= !is_all_zeroes(from, row);
        if (wanted[row] && path->parent != PROFILE_NO_PARENT)
            wanted[path->parent] = true;
    }
    for (uint32_t row = 0; row < from->count; row++) {
        struct tally_path path = *(const struct tally_path *)table_key(from, row);
        if (!wanted[row])
            continue;
        if (path.parent != PROFILE_NO_PARENT)
            path.parent = new_rows[path.parent];
        new_rows[row] = table_intern(into, &path);
        add_row(table_value(into, new_rows[row]), from, row);
    }
    free(wanted);
    free(new_rows);
}

static void move_part(struct tally_part *part, struct tally *into)
{
    if (into && (part->self.count || part->calls.count)) {
        struct tally_part *sum = tally_part(into, part->pid, part->tid, part->command);
        add_table(&sum->self, &part->self);
        add_table(&sum->calls, &part->calls);
        add_table(&sum->jumps, &part->jumps);
        add_table(&sum->inclusive, &part->inclusive);
        add_paths(&sum->paths, &part->paths);
    }
    table_free(&part->self);
    table_free(&part->calls);
    table_free(&part->jumps);
    table_free(&part->inclusive);
    table_free(&part->paths);
}

void stepper_harvest(struct stepper *s, pid_t only, struct tally *into)
{
    uint32_t events = s->tally.events;
    if (!events)
        return;
    if (into) {
        tally_set_columns(into, NULL, 0, events);
        into->flags |= s->tally.flags;
        for (size_t i = 0; i < s->tally.remarks.count; i++)
            tally_remark(into, "%s", s->tally.remarks.items[i]);
    }
    for (size_t i = 0; i < s->threads.count; i++) {
        struct stepped_thread *t = s->threads.items[i];
        if (!only || t->process->pid == only)
            simulator_flush(t->simulator, &t->graph);
        graph_flush(&t->graph);
    }
    for (size_t i = 0; i < s->tally.parts.count; i++)
        if (!only || s->tally.parts.items[i]->pid == only)
            move_part(s->tally.parts.items[i], into);
    if (!only) {
        tally_free(&s->tally);
        tally_set_columns(&s->tally, NULL, 0, events);
    }
    for (size_t i = 0; i < s->threads.count; i++)
        graph_rebind(&s->threads.items[i]->graph, stepper_part(s, s->threads.items[i]));
}
