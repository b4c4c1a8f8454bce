/* Each 64 KiB of addresses belongs to one shard, which is a chained hash table with its own lock.
 * Within such a stretch, neighbouring blocks have neighbouring buckets. */
#include "agent/runtime/ledger/blocks.h"

#include <stdatomic.h>

#include "agent/runtime/sys/map.h"

enum {
    STRETCH_BYTES = 1 << 16,
    GRAIN_BYTES = 16,
    FIRST_BUCKETS = PAGE_BYTES / sizeof(uint32_t),
    BATCH = 64, /* of entries that a shard takes at once */
    LOCATING_REACH = 1 << 20,
};

struct __attribute__((packed, aligned(4))) entry {
    uint64_t address;
    uint64_t size : 64 - ROW_BITS, account : ROW_BITS;
    uint32_t next;
};
_Static_assert(sizeof(struct entry) == LIVE_BLOCK_BYTES, "LIVE_BLOCK_BYTES");

static struct entry *entry_at(uint32_t number)
{
    return (struct entry *)in_arena(process.layout.live_blocks) + number;
}

static uint32_t stretch_hash(uint64_t address)
{
    return hash_word((address & ~BLOCK_CHUNK) / STRETCH_BYTES);
}

static struct block_shard *shard_of(uint64_t address)
{
    return &ledger()->shards[stretch_hash(address) / (UINT32_MAX / BLOCK_SHARDS + 1)];
}

static uint32_t *buckets_of(const struct block_shard *shard)
{
    return (uint32_t *)in_arena(process.layout.block_buckets) +
           (shard - ledger()->shards) * process.layout.max_shard_buckets;
}

static uint32_t *bucket_of(const struct block_shard *shard, uint64_t address)
{
    return buckets_of(shard) + ((address / GRAIN_BYTES + stretch_hash(address)) & shard->mask);
}

/* Doubles the buckets in place. */
static void grow(struct block_shard *shard)
{
    uint32_t old_count = shard->mask ? shard->mask + 1 : 0, *buckets = buckets_of(shard);
    shard->mask = (old_count ? 2 * old_count : FIRST_BUCKETS) - 1;
    process_charge((shard->mask + 1 - old_count) * (int64_t)sizeof *buckets);
    for (uint32_t i = 0; i < old_count; i++) {
        uint32_t number = buckets[i], next;
        for (buckets[i] = 0; number; number = next) {
            uint32_t *bucket = bucket_of(shard, entry_at(number)->address);
            next = entry_at(number)->next;
            entry_at(number)->next = *bucket;
            *bucket = number;
        }
    }
}

static bool make_room(struct block_shard *shard)
{
    if (shard->count >= shard->mask && shard->mask + 1 < process.layout.max_shard_buckets)
        grow(shard);
    uint32_t first = atomic_fetch_add(&ledger()->blocks_taken, BATCH) + BATCH;
    if (first >= process.layout.max_live_blocks) {
        process_leave(LEAVE_MEMORY_CAP, 0);
        return false;
    }
    process_charge(BATCH * sizeof(struct entry));
    for (uint32_t number = first + BATCH; number-- > first; shard->spare = number)
        entry_at(number)->next = shard->spare;
    return true;
}

static struct block block_in(const struct entry *entry)
{
    return (struct block){ entry->address, entry->size, entry->account };
}

static struct block unlink(struct block_shard *shard, uint32_t *link)
{
    uint32_t number = *link;
    struct entry *entry = entry_at(number);
    *link = entry->next;
    entry->next = shard->spare;
    shard->spare = number;
    shard->count--;
    return block_in(entry);
}

static inline struct block take(struct block_shard *shard, uint64_t address)
{
    for (uint32_t *link = bucket_of(shard, address); shard->count && *link;
         link = &entry_at(*link)->next)
        if (entry_at(*link)->address == address)
            return unlink(shard, link);
    return (struct block){ 0 };
}

struct block blocks_put(struct block block)
{
    struct block_shard *shard = shard_of(block.address);
    bool locked = ledger_lock(&shard->lock);
    struct block old = take(shard, block.address);
    if (shard->spare || make_room(shard)) {
        uint32_t number = shard->spare, *bucket = bucket_of(shard, block.address);
        shard->spare = entry_at(number)->next;
        *entry_at(number) = (struct entry){ block.address, block.size, block.account, *bucket };
        *bucket = number;
        shard->count++;
    }
    ledger_unlock(&shard->lock, locked);
    if (block.size > ledger()->largest_block)
        ledger()->largest_block = block.size;
    return old;
}

struct block blocks_take(uint64_t address)
{
    struct block_shard *shard = shard_of(address);
    bool locked = ledger_lock(&shard->lock);
    struct block block = take(shard, address);
    ledger_unlock(&shard->lock, locked);
    return block;
}

/* The link to a block that starts in the grain of `address`, and within the span; or NULL. */
static uint32_t *find_in_grain(const struct block_shard *shard, uint64_t address, struct span span)
{
    for (uint32_t *link = bucket_of(shard, address); *link; link = &entry_at(*link)->next) {
        uint64_t start = entry_at(*link)->address;
        if (start / GRAIN_BYTES == address / GRAIN_BYTES && start >= span.start && start < span.end)
            return link;
    }
    return NULL;
}

struct block blocks_take_within(struct span *span)
{
    struct block block = { 0 };
    while (span->start < span->end && !block.address) {
        struct block_shard *shard = shard_of(span->start);
        uint64_t stretch_end = (span->start | (STRETCH_BYTES - 1)) + 1;
        uint32_t *link = NULL;
        bool locked = ledger_lock(&shard->lock);
        while (shard->count && span->start < stretch_end && span->start < span->end &&
               !(link = find_in_grain(shard, span->start, *span)))
            span->start = (span->start | (GRAIN_BYTES - 1)) + 1;
        if (link)
            block = unlink(shard, link);
        else
            span->start = stretch_end;
        ledger_unlock(&shard->lock, locked);
    }
    return block;
}

struct block_offset blocks_locate(uint64_t address)
{
    uint64_t reach =
        ledger()->largest_block < LOCATING_REACH ? ledger()->largest_block : LOCATING_REACH;
    struct span span = { address > reach ? address - reach : 1, address + 1 };
    struct block block = { 0 };
    for (uint64_t at = address | (GRAIN_BYTES - 1);
         reach && !block.address && at >= span.start && at >= STRETCH_BYTES;) {
        struct block_shard *shard = shard_of(at);
        uint64_t stretch = at & -(uint64_t)STRETCH_BYTES;
        const uint32_t *link = NULL;
        bool locked = ledger_lock(&shard->lock);
        while (shard->count && at >= stretch && at >= span.start &&
               !(link = find_in_grain(shard, at, span)))
            at -= GRAIN_BYTES;
        if (link)
            block = block_in(entry_at(*link));
        ledger_unlock(&shard->lock, locked);
        at = stretch - 1;
    }
    return address - block.address < block.size
               ? (struct block_offset){ block.account, address - block.address }
               : (struct block_offset){ 0 };
}
