#include "agent/tracer/translate/ranks.h"

#include "agent/symbols/addresses.h"
#include "common/memory.h"

enum { WORD_BITS = 64 };

/* A row of the table, whose key is `start`. Bit i stands for the address start + i. */
struct word {
    uint64_t start, bits, first_rank;
};

void ranks_init(struct ranks *r)
{
    *r = (struct ranks){ .last = TABLE_NONE };
    table_init(&r->words, sizeof(uint64_t), sizeof(struct word) - sizeof(uint64_t));
}

void ranks_free(struct ranks *r)
{
    table_free(&r->words);
    ranks_init(r);
}

static struct word *word_of(struct ranks *r, uint64_t address,
                            uint32_t (*search)(struct table *t, const void *key))
{
    uint64_t start = address - address % WORD_BITS;
    if (r->last == TABLE_NONE || ((struct word *)table_key(&r->words, r->last))->start != start)
        r->last = search(&r->words, &start);
    return r->last == TABLE_NONE ? NULL : table_key(&r->words, r->last);
}

static uint64_t bit_of(uint64_t address)
{
    return UINT64_C(1) << address % WORD_BITS;
}

void ranks_add(struct ranks *r, uint64_t address)
{
    struct word *word = word_of(r, address, table_intern);
    r->count += !(word->bits & bit_of(address));
    word->bits |= bit_of(address);
}

void ranks_assign(struct ranks *r, void (*visit)(void *context, uint64_t address), void *context)
{
    struct {
        uint64_t start;
        struct word *word;
    } *sorted = xcalloc(r->words.count, sizeof *sorted);
    for (uint32_t row = 0; row < r->words.count; row++) {
        sorted[row].word = table_key(&r->words, row);
        sorted[row].start = sorted[row].word->start;
    }
    addresses_sort(sorted, r->words.count, sizeof *sorted);
    for (uint32_t i = 0, rank = 0; i < r->words.count; i++) {
        sorted[i].word->first_rank = rank;
        for (uint64_t bits = sorted[i].word->bits; bits; bits &= bits - 1, rank++)
            visit(context, sorted[i].start + __builtin_ctzll(bits));
    }
    free(sorted);
}

uint32_t ranks_find(struct ranks *r, uint64_t address)
{
    const struct word *word = word_of(r, address, table_find);
    if (!word || !(word->bits & bit_of(address)))
        return TABLE_NONE;
    return word->first_rank + __builtin_popcountll(word->bits & (bit_of(address) - 1));
}
