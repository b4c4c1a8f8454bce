#include "agent/runtime/ledger.h"

#include "agent/runtime/arena.h"

static void add_words(const struct arena_layout *l, int64_t *costs, const uint64_t *words)
{
    if (!l->lanes)
        costs[0] += (int64_t)words[0];
    for (unsigned column = 0; column < l->lanes; column++)
        costs[column] += (int64_t)(words[lane_word(column)] >> column % LANES_PER_WORD * LANE_BITS &
                                   ((1u << LANE_BITS) - 1));
}

/* The running counts as they were when the ledger had these words. */
static void count_up(const struct thread_area *area, const struct arena_layout *l,
                     const uint64_t *words, int64_t *counts)
{
    for (unsigned column = 0; column < l->columns; column++)
        counts[column] = area->ledger.totals[column];
    add_words(l, counts, words);
}

static bool is_widened(const struct thread_area *area, const struct arena_layout *l,
                       const struct frame *frame)
{
    return l->columns > 1 && offset_in_area(area, frame) >= area->ledger.widened;
}

static int64_t *totals_of(const struct arena_layout *l, const struct frame *frame)
{
    return (int64_t *)frame->words + l->words;
}

static int64_t *sum_numbered(const struct thread_area *area, const struct arena_layout *l,
                             uint64_t number)
{
    return (int64_t *)in_area(area, l->sums) + number % l->max_sums * l->columns;
}

static int64_t *sum_of(struct thread_area *area, const struct arena_layout *l,
                       struct account *account)
{
    uint64_t *number = &account->words[l->words];
    if (*number)
        return sum_numbered(area, l, *number);
    *number = ++area->ledger.sum_count;
    int64_t *sum = sum_numbered(area, l, *number);
    for (unsigned column = 0; column < l->columns; column++)
        sum[column] = 0;
    return sum;
}

static void charge(struct thread_area *area, const struct arena_layout *l, uint32_t offset,
                   const struct frame *frame)
{
    struct account *account = in_area(area, offset);
    if (is_widened(area, l, frame)) {
        int64_t costs[EVENT_COUNT], *sum = sum_of(area, l, account);
        ledger_frame_cost(area, l, frame, costs);
        for (unsigned column = 0; column < l->columns; column++)
            sum[column] += costs[column];
        return;
    }
    for (unsigned i = 0; i < l->words; i++)
        account->words[i] += area->ledger.words[i] - frame->words[i];
    if (l->lanes && account->words[0] & ACCOUNT_FULL) {
        add_words(l, sum_of(area, l, account), account->words);
        for (unsigned i = 0; i < l->words; i++)
            account->words[i] = 0;
    }
}

void ledger_open(struct thread_area *area, const struct arena_layout *l, struct frame *frame)
{
    for (unsigned i = 0; i < l->words; i++)
        frame->words[i] = area->ledger.words[i];
    if (is_widened(area, l, frame))
        count_up(area, l, frame->words, totals_of(l, frame));
    ((struct account *)in_area(area, frame->function))->count++;
}

void ledger_close(struct thread_area *area, const struct arena_layout *l, const struct frame *frame)
{
    if (--((struct account *)in_area(area, frame->function))->count > 0)
        charge(area, l, frame->function, frame);
    charge(area, l, frame->arc, frame);
    if (frame->path)
        charge(area, l, frame->path + sizeof(struct path), frame);
}

void ledger_settle(struct thread_area *area, const struct arena_layout *l)
{
    struct ledger *ledger = &area->ledger;
    uint32_t top = offset_in_area(area, area->top);
    for (uint32_t offset = top; offset < ledger->widened; offset += l->frame_size) {
        struct frame *frame = in_area(area, offset);
        if (frame->arc) {
            count_up(area, l, frame->words, totals_of(l, frame));
            frame->return_pc |= FRAME_WATCHED;
        }
    }
    ledger->widened = top;
    add_words(l, ledger->totals, ledger->words);
    for (unsigned i = 0; i < l->words; i++)
        ledger->words[i] = 0;
}

void ledger_frame_cost(const struct thread_area *area, const struct arena_layout *l,
                       const struct frame *frame, int64_t *costs)
{
    int64_t unwidened[EVENT_COUNT];
    const int64_t *before = is_widened(area, l, frame) ? totals_of(l, frame) : unwidened;
    if (before == unwidened)
        count_up(area, l, frame->words, unwidened);
    count_up(area, l, area->ledger.words, costs);
    for (unsigned column = 0; column < l->columns; column++)
        costs[column] -= before[column];
}

void ledger_account_cost(const struct thread_area *area, const struct arena_layout *l,
                         const struct account *account, int64_t *costs)
{
    uint64_t number = l->columns > 1 ? account->words[l->words] : 0;
    const int64_t *sum = number ? sum_numbered(area, l, number) : NULL;
    for (unsigned column = 0; column < l->columns; column++)
        costs[column] = sum ? sum[column] : 0;
    add_words(l, costs, account->words);
}
