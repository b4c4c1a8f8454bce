/* tally_ended.c - a bound on what is kept about processes and threads that have ended. A build or a
 * server starts them without end, so only the first have parts of their own. No total changes. */
#include "agent/tracer/tally.h"

enum {
    FEWEST_APART = 8,
    BYTES_APART = 32 << 20,
    LEAST_PART_BYTES = 32 << 10,
    THREAD_DISCOUNT = 4 /* the user has asked to see those apart */
};

/* The levels of a process that lives on are yet to be replaced, which a sum's cannot be. */
static bool may_be_summed(const struct tally_part *part)
{
    return part->pid && part->program &&
           (part->ended || (part->thread_ended && !part->watched.has_levels));
}

static uint64_t bytes_of(const struct tally_part *part)
{
    const struct table *tables[] = { &part->self,  &part->calls,         &part->paths,
                                     &part->jumps, &part->watched.steps, &part->watched.charges };
    uint64_t bytes = LEAST_PART_BYTES;
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        bytes += (uint64_t)tables[i]->count * tables[i]->row_size;
    return part->tid ? bytes / THREAD_DISCOUNT : bytes;
}

/* The number of the first part that need not stay apart. */
static size_t end_of_allowance(const struct tally *t)
{
    uint64_t bytes = 0;
    size_t end = 0;
    for (size_t apart = 0; end < t->parts.count && (apart < FEWEST_APART || bytes < BYTES_APART);
         end++) {
        const struct tally_part *part = t->parts.items[end];
        apart += may_be_summed(part);
        bytes += may_be_summed(part) ? bytes_of(part) : 0;
    }
    return end;
}

void tally_fold_ended(struct tally *t)
{
    VECTOR(struct tally_part *) later = { 0 };
    size_t kept = end_of_allowance(t);
    for (size_t i = kept; i < t->parts.count; i++) {
        if (may_be_summed(t->parts.items[i]))
            vector_push(&later, t->parts.items[i]);
        else
            t->parts.items[kept++] = t->parts.items[i];
    }
    t->parts.count = kept;
    for (size_t i = 0; i < later.count; i++) {
        if (later.items[i]->ended)
            vector_push(&t->summed, later.items[i]->pid);
        tally_move_part(tally_sum(t, later.items[i]->program), later.items[i]);
    }
    if (later.count)
        tally_trim_measured(t);
    vector_free(&later);
}
