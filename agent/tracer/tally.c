#include "agent/tracer/tally.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void tally_set_columns(struct tally *t, const struct profile_event *leading, uint32_t leading_count,
                       uint32_t events)
{
#define EVENT_COLUMN(id, name, help) { name, help },
    static const struct profile_event known[EVENT_COUNT] = { EVENTS(EVENT_COLUMN) };
#undef EVENT_COLUMN
    if (t->parts.count)
        return;
    t->events = events;
    t->event_count = 0;
    for (uint32_t i = 0; i < leading_count; i++)
        t->columns[t->event_count++] = leading[i];
    for (int event = 0; event < EVENT_COUNT; event++)
        if (events & EVENT_BIT(event))
            t->columns[t->event_count++] = known[event];
}

static struct tally_part *add_part(struct tally *t, pid_t pid, pid_t tid)
{
    size_t cost = t->event_count * sizeof(int64_t);
    size_t inclusive = sizeof(struct profile_inclusive) + cost;
    struct tally_part *part = xcalloc(1, sizeof *part);
    *part = (struct tally_part){ .pid = pid, .tid = tid, .command = xstrdup("") };
    table_init(&part->self, sizeof(struct place), cost);
    table_init(&part->calls, sizeof(struct tally_call), inclusive);
    table_init(&part->paths, sizeof(struct tally_path), inclusive);
    table_init(&part->jumps, sizeof(struct tally_jump), sizeof(struct profile_jump_counts));
    table_init(&part->inclusive, sizeof(struct place), inclusive);
    table_init(&part->measured, sizeof(struct place), sizeof(struct measured));
    table_init(&part->stretches, sizeof(struct tally_stretch), 0);
    table_init(&part->places, sizeof(struct place), 0);
    tally_init_watched(&part->watched);
    vector_push(&t->parts, part);
    return part;
}

struct tally_part *tally_part(struct tally *t, pid_t pid, pid_t tid, const char *command)
{
    struct tally_part *part = NULL;
    for (size_t i = t->parts.count; i-- > 0 && !part;)
        if (t->parts.items[i]->pid == pid && t->parts.items[i]->tid == tid &&
            !t->parts.items[i]->ended)
            part = t->parts.items[i];
    if (!part)
        part = add_part(t, pid, tid);
    if (command && strcmp(part->command, command) != 0) {
        free(part->command);
        part->command = xstrdup(command);
    }
    return part;
}

void tally_set_program(struct tally_part *part, const char *program)
{
    free(part->program);
    part->program = xstrdup(program);
}

struct tally_part *tally_sum(struct tally *t, const char *program)
{
    for (size_t i = t->parts.count; i-- > 0;)
        if (!t->parts.items[i]->pid && strcmp(t->parts.items[i]->command, program) == 0)
            return t->parts.items[i];
    struct tally_part *sum = tally_part(t, 0, 0, program);
    sum->ended = true;
    tally_remark(
        t, "so many processes or threads ended that the later ones of each program are added up; "
           "dump more often to keep each apart");
    return sum;
}

__attribute__((format(printf, 2, 0))) static void add_text(tally_texts *texts, const char *format,
                                                           va_list args)
{
    char text[1024];
    vsnprintf(text, sizeof text, format, args);
    for (size_t i = 0; i < texts->count; i++)
        if (strcmp(texts->items[i], text) == 0)
            return;
    if (texts->count < PROFILE_MAX_REMARKS)
        vector_push(texts, xstrdup(text));
}

static void free_texts(tally_texts *texts)
{
    for (size_t i = 0; i < texts->count; i++)
        free(texts->items[i]);
    vector_free(texts);
}

void tally_remark(struct tally *t, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add_text(&t->remarks, format, args);
    va_end(args);
}

void tally_gap(struct tally *t, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add_text(&t->gaps, format, args);
    va_end(args);
}

static void free_part(struct tally_part *part)
{
    table_free(&part->self);
    table_free(&part->calls);
    table_free(&part->paths);
    table_free(&part->jumps);
    table_free(&part->stretches);
    table_free(&part->inclusive);
    tally_free_measured(part);
    tally_free_watched(&part->watched);
    free(part->command);
    free(part->program);
    free(part);
}

void tally_add_rows(struct table *into, struct table *from, bool is_tree)
{
    uint32_t *moved_to = xcalloc(from->count, sizeof *moved_to);
    for (uint32_t row = 0; row < from->count; row++) {
        uint64_t *key = table_key(from, row);
        if (is_tree && *key != PROFILE_NO_PARENT)
            *key = moved_to[*key];
        moved_to[row] = table_intern(into, key);
        cost_add(table_value(into, moved_to[row]), table_value(from, row),
                 (from->row_size - from->key_size) / sizeof(int64_t));
    }
    free(moved_to);
}

static void move_rows(struct table *into, struct table *from, bool is_tree)
{
    if (into->count) {
        tally_add_rows(into, from, is_tree);
        return;
    }
    struct table empty = *into;
    *into = *from;
    *from = empty;
}

void tally_move_part(struct tally_part *into, struct tally_part *from)
{
    if (into) {
        move_rows(&into->self, &from->self, false);
        move_rows(&into->calls, &from->calls, false);
        move_rows(&into->paths, &from->paths, true);
        move_rows(&into->jumps, &from->jumps, false);
        move_rows(&into->stretches, &from->stretches, false);
        move_rows(&into->inclusive, &from->inclusive, false);
        tally_move_measured(into, from);
        tally_move_watched(&into->watched, &from->watched);
        into->ended |= from->ended;
        into->thread_ended = from->thread_ended;
        if (from->program)
            tally_set_program(into, from->program);
    }
    free_part(from);
}

/* What a process had here before its last counts went into a sum. Those had its last levels. */
static void end_earlier_parts(struct tally *t, pid_t pid)
{
    tally_renew_levels(t, pid);
    for (size_t i = 0; i < t->parts.count; i++)
        t->parts.items[i]->ended |= t->parts.items[i]->pid == pid;
}

void tally_take(struct tally *into, struct tally *from, pid_t only)
{
    size_t kept = 0;
    for (size_t i = 0; into && !only && i < from->summed.count; i++)
        end_earlier_parts(into, from->summed.items[i]);
    for (size_t i = 0; into && i < from->parts.count; i++)
        if (from->parts.items[i]->watched.has_levels &&
            (!only || from->parts.items[i]->pid == only))
            tally_renew_levels(into, from->parts.items[i]->pid);
    for (size_t i = 0; i < from->parts.count; i++) {
        struct tally_part *part = from->parts.items[i];
        if (only && part->pid != only) {
            from->parts.items[kept++] = part;
            continue;
        }
        if (into)
            tally_set_columns(into, NULL, 0, from->events);
        struct tally_part *sum = NULL;
        if (into && into->events == from->events) {
            sum = part->pid ? tally_part(into, part->pid, part->tid, part->command)
                            : tally_sum(into, part->command);
            into->flags |= from->flags;
            into->seen |= from->seen;
        }
        tally_move_part(sum, part);
    }
    from->parts.count = kept;
    for (size_t i = 0; into && i < from->remarks.count; i++)
        tally_remark(into, "%s", from->remarks.items[i]);
    for (size_t i = 0; into && i < from->gaps.count; i++)
        tally_gap(into, "%s", from->gaps.items[i]);
    if (!kept)
        tally_free(from);
}

bool tally_is_empty(const struct tally *t)
{
    for (size_t i = 0; i < t->parts.count; i++)
        if (t->parts.items[i]->self.count || t->parts.items[i]->watched.charges.count)
            return false;
    return true;
}

void tally_free(struct tally *t)
{
    for (size_t i = 0; i < t->parts.count; i++)
        free_part(t->parts.items[i]);
    vector_free(&t->parts);
    vector_free(&t->summed);
    free_texts(&t->remarks);
    free_texts(&t->gaps);
    *t = (struct tally){ 0 };
}
