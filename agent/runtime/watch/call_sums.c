#include "agent/runtime/watch/call_sums.h"

#include "agent/runtime/sys/kernel.h"
#include "agent/runtime/sys/map.h"
#include "agent/runtime/sys/string.h"

/* The first place that has the function or, with 0, that is empty. */
static _Atomic uint16_t *number_for(struct measure_board *board, arena_place place)
{
    for (uint32_t at = hash_word(place);; at++) {
        _Atomic uint16_t *number = &board->numbers[at % (2 * MEASURED_MAX_FUNCTIONS)];
        uint16_t known = *number;
        if (!known || board->functions[known - 1].place == place)
            return number;
    }
}

uint32_t call_function_number(struct thread_area *area, arena_place place)
{
    struct measure_board *board = call_board();
    uint32_t number = *number_for(board, place);
    if (number && board->functions[number - 1].place == place)
        return number - 1;
    if (board->function_count < MEASURED_MAX_FUNCTIONS) {
        process_lock(area);
        _Atomic uint16_t *entry = number_for(board, place);
        if (!*entry && board->function_count < MEASURED_MAX_FUNCTIONS) {
            board->functions[board->function_count].place = place;
            board->functions[board->function_count].greatest_lot = UINT32_MAX;
            *entry = ++board->function_count;
        }
        process_unlock();
    }
    number = *number_for(board, place);
    if (!number)
        call_note_loss(LOSS_FUNCTIONS);
    return number ? number - 1 : MEASURED_MAX_FUNCTIONS;
}

static struct call_sums *sums_of(const struct thread_area *area)
{
    return in_area(area, process.layout.call_sums);
}

static void add_value(struct bucket_sums *buckets, struct value_range *range, bool first,
                      uint64_t value)
{
    range->least = first || value < range->least ? value : range->least;
    range->most = value > range->most ? value : range->most;
    buckets[bucket_for(value)].count++;
    buckets[bucket_for(value)].sum += value;
}

static uint64_t hash_key(const struct key_text *key, uint32_t function)
{
    uint64_t hash = (uint64_t)key->length << 16 | function, word;
    for (uint32_t at = 0; at < key->length; at += sizeof word) {
        uint32_t left = key->length - at;
        __builtin_memcpy(&word, key->bytes + at, sizeof word);
        hash = (hash ^ (left < sizeof word ? word & ((1ull << 8 * left) - 1) : word)) *
               0xff51afd7ed558ccd;
        hash ^= hash >> 29;
    }
    return hash;
}

/* Keys are the program's input, and may have been chosen to collide. So a search is cut short. */
static struct key_row *row_for(struct call_sums *sums, const struct call_record *call)
{
    enum { LONGEST_SEARCH = 64 };
    const struct key_text *key = &call->key.text;
    uint64_t hash = hash_key(key, call->function);
    for (uint32_t step = 0; step < LONGEST_SEARCH; step++) {
        uint16_t *number = &sums->key_numbers[(hash_word(hash) + step) % (2 * THREAD_MAX_KEYS)];
        if (!*number) {
            if (sums->key_count == THREAD_MAX_KEYS ||
                sums->key_bytes + key->length > THREAD_KEY_BYTES)
                break;
            sums->keys[sums->key_count] =
                (struct key_row){ hash, sums->key_bytes, key->length, .function = call->function };
            memcpy(sums->key_texts + sums->key_bytes, key->bytes, key->length);
            sums->key_bytes += key->length;
            process_charge(key->length + sizeof(struct key_row));
            *number = ++sums->key_count;
        }
        struct key_row *row = &sums->keys[*number - 1];
        if (row->hash == hash && row->length == key->length && row->function == call->function &&
            memcmp(sums->key_texts + row->text, key->bytes, key->length) == 0)
            return row;
    }
    return &sums->functions[call->function].other_keys;
}

void call_add_to_sums(struct thread_area *area, const struct call_record *call, uint64_t ir)
{
    struct call_sums *sums = sums_of(area);
    if (sums->taken) {
        process_charge(-(int64_t)(sums->key_bytes + sums->key_count * sizeof(struct key_row)));
        pages_empty(sums, (sizeof *sums + PAGE_BYTES - 1) & -PAGE_BYTES);
    }
    uint64_t time_ns = measure_scale(call->ticks, process.config.measure.ns_per_tick);
    struct function_sums *own = &sums->functions[call->function];
    if (call->function >= sums->function_count)
        sums->function_count = call->function + 1;
    add_value(sums->buckets[call->function][SUMS_TIME_NS], &own->ranges[SUMS_TIME_NS], !own->count,
              time_ns);
    add_value(sums->buckets[call->function][SUMS_IR], &own->ranges[SUMS_IR], !own->count, ir);
    own->count++;
    if (!call->key.options)
        return;
    struct key_row *row = row_for(sums, call);
    row->count++;
    row->ir += ir;
    row->time_ns += time_ns;
    row->max_ns = time_ns > row->max_ns ? time_ns : row->max_ns;
}

static bool is_slow_enough(const struct call_record *call)
{
    const struct measure_config *config = &process.config.measure;
    return measure_scale(call->ticks, config->ns_per_tick) >= config->slower_than_ns;
}

bool call_is_wanted(const struct call_record *call)
{
    const struct measured_function *f = &call_board()->functions[call->function];
    return call->lot < f->greatest_lot || (call->ticks > f->least_ticks && is_slow_enough(call)) ||
           f->bars_as_of != call_board()->harvests;
}

/* The more, the better its claim to stay. A call that the agent has taken has none. */
static uint64_t claim_of(uint32_t offset, bool drawn)
{
    const struct call_record *call = in_pool(offset);
    if (!offset || call->taken == call->serial)
        return 0;
    return drawn ? UINT32_MAX - call->lot : call->ticks;
}

static _Atomic uint32_t *weakest(struct measured_function *f, bool drawn)
{
    _Atomic uint32_t *first = &f->kept[drawn ? MEASURED_SLOWEST : 0], *found = first;
    for (_Atomic uint32_t *at = first + 1; at < first + (drawn ? MEASURED_DRAWN : MEASURED_SLOWEST);
         at++)
        found = claim_of(*at, drawn) < claim_of(*found, drawn) ? at : found;
    return found;
}

/* Under the lock. Returns a call that is now on neither list, or NULL. */
static struct call_record *offer(struct measured_function *f, struct call_record *call, bool drawn)
{
    _Atomic uint32_t *place = weakest(f, drawn);
    if (claim_of(offset_in_pool(call), drawn) <= claim_of(*place, drawn))
        return NULL;
    call->lists++;
    uint32_t offset = atomic_exchange(place, offset_in_pool(call));
    struct call_record *old = in_pool(offset);
    return offset && --old->lists == 0 ? old : NULL;
}

void call_keep(struct thread_area *area, struct call_record *call)
{
    struct measure_board *board = call_board();
    struct measured_function *f = &board->functions[call->function];
    call->area_number = area->number;
    call->tid = area->tid;
    process_lock(area);
    f->bars_as_of = board->harvests;
    call->serial = sums_of(area)->serial = ++board->serial;
    struct call_record *dropped[] = { is_slow_enough(call) ? offer(f, call, false) : NULL,
                                      offer(f, call, true), NULL };
    dropped[2] = call->lists ? NULL : call;
    f->least_ticks = claim_of(*weakest(f, false), false);
    f->greatest_lot = UINT32_MAX - claim_of(*weakest(f, true), true);
    process_unlock();
    for (size_t i = 0; i < sizeof dropped / sizeof *dropped; i++) {
        if (!dropped[i])
            continue;
        dropped[i]->serial = 0;
        call_pool_give(area, dropped[i]);
    }
}
