/* tally_ended.c - a bound on what is kept about processes that have ended. A build or a shell
 * script starts them without end, so only the first have parts of their own. Every sum stays as it
 * is. */
#include "agent/tracer/tally.h"

#include <string.h>

enum { FEWEST_APART = 8, BYTES_APART = 32 << 20, LEAST_PART_BYTES = 32 << 10 };

static uint64_t bytes_of(const struct tally_part *part)
{
    const struct table *tables[] = { &part->self,  &part->calls,         &part->paths,
                                     &part->jumps, &part->watched.steps, &part->watched.charges };
    uint64_t bytes = LEAST_PART_BYTES;
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        bytes += (uint64_t)tables[i]->count * tables[i]->row_size;
    return bytes;
}

/* The number of the first part that need not stay apart. */
static size_t end_of_allowance(const struct tally *t)
{
    uint64_t bytes = 0;
    size_t end = 0;
    for (size_t apart = 0; end < t->parts.count && (apart < FEWEST_APART || bytes < BYTES_APART);
         end++) {
        const struct tally_part *part = t->parts.items[end];
        apart += part->ended;
        bytes += part->ended ? bytes_of(part) : 0;
    }
    return end;
}

/* The first ended part between two numbers that ran the same program, or NULL. */
static struct tally_part *find_sum(const struct tally *t, size_t first, size_t end,
                                   const char *command)
{
    size_t length = strcspn(command, " ");
    for (size_t i = first; i < end; i++) {
        struct tally_part *part = t->parts.items[i];
        if (part->ended && strcspn(part->command, " ") == length &&
            memcmp(part->command, command, length) == 0)
            return part;
    }
    return NULL;
}

void tally_fold_ended(struct tally *t)
{
    size_t first = end_of_allowance(t), kept = first;
    for (size_t i = first; i < t->parts.count; i++) {
        struct tally_part *part = t->parts.items[i];
        struct tally_part *sum = part->ended ? find_sum(t, first, kept, part->command) : NULL;
        if (!sum) {
            t->parts.items[kept++] = part;
            continue;
        }
        if (part->watched.has_levels)
            vector_push(&t->superseded, part->pid);
        sum->command[strcspn(sum->command, " ")] = '\0';
        tally_move_part(sum, part);
    }
    if (kept == t->parts.count)
        return;
    t->parts.count = kept;
    tally_trim_measured(t);
    tally_remark(t, "so many processes ended that the later ones of each program are added up "
                    "under one pid; dump more often to keep each apart");
}
