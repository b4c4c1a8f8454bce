#include "agent/runtime/watch/call_keys.h"

#include "agent/runtime/sys/app_memory.h"
#include "agent/runtime/sys/string.h"

/* A long string may fold into a short key. */
enum { LONGEST_FOLDED = 64 << 10 };

#define ADD_WORDS(key, words) key_add_text(key, words, sizeof(words) - 1)

static bool read_argument(const struct registers *live, const struct key_site *site, uint64_t *out)
{
    uint64_t value = site->displacement;
    value += site->base != REG_NONE ? live->general[site->base] : 0;
    value += site->index != REG_NONE ? live->general[site->index] * site->scale : 0;
    if (site->in_memory && !app_read(&value, value, site->size))
        return false;
    unsigned unused = 64 - 8 * site->size;
    *out = site->is_signed ? (uint64_t)((int64_t)(value << unused) >> unused)
                           : value << unused >> unused;
    return true;
}

/* How much of it can be read, up to `most` or, if it has one, its NUL. -1 if none can. */
static int64_t string_length(uint64_t address, uint64_t most, bool has_nul)
{
    const char *text = (const char *)address;
    for (uint64_t length = 0; length < most; length++) {
        if ((length == 0 || (address + length) % PAGE_BYTES == 0) &&
            !app_readable(address + length, 1))
            return length ? (int64_t)length : -1;
        if (has_nul && !text[length])
            return (int64_t)length;
    }
    return (int64_t)most;
}

static void add_string(struct key_text *key, const struct registers *live,
                       const struct key_site *site, uint64_t address)
{
    bool folds = process.config.measure.fold_keys, has_nul = site->length == REG_NONE;
    uint64_t most = folds ? LONGEST_FOLDED : KEY_MAX_BYTES + 1;
    if (!has_nul && live->general[site->length] < most)
        most = live->general[site->length];
    int64_t length = string_length(address, most, has_nul);
    if (length >= 0)
        (folds ? key_add_folded : key_add_text)(key, (const char *)address, length);
    else if (address)
        ADD_WORDS(key, "(unreadable)");
    else
        ADD_WORDS(key, "(null)");
}

static void take(struct call_key_state *key, const struct registers *live,
                 const struct key_site *site)
{
    uint64_t value;
    if (key->options)
        ADD_WORDS(&key->text, " ");
    else
        key->text.length = 0;
    key->options |= 1 << site->option;
    if (!read_argument(live, site, &value))
        ADD_WORDS(&key->text, "(unreadable)");
    else if (site->is_string)
        add_string(&key->text, live, site, value);
    else
        key_add_number(&key->text, value, site->is_signed);
}

static void take_site(struct thread_area *area, const struct key_site *site)
{
    for (struct call_record *call = area->measure.running; call; call = call->next) {
        if (call->key.borrowed && call->key.options >> site->option & 1)
            call->key.options = call->key.borrowed = 0;
        if (!(call->key.options >> site->option & 1))
            take(&call->key, area->live, site);
    }
    if (area->measure.running || !site->is_probe)
        return;
    struct call_key_state *next = &call_scratch(area)->next_key;
    next->options = next->options >> site->option & 1 ? 0 : next->options;
    take(next, area->live, site);
}

void call_keys_take(struct thread_area *area, arena_place place, uint64_t app_pc, bool is_probe)
{
    const struct measure_board *board = call_board();
    for (uint32_t i = 0, count = board->key_site_count; i < count; i++) {
        if (board->key_sites[i].place != place || board->key_sites[i].is_probe != is_probe)
            continue;
        struct key_site site = board->key_sites[i];
        site.displacement += site.from_pc ? (int64_t)app_pc : 0;
        take_site(area, &site);
    }
}

void call_keys_begin(struct thread_area *area, struct call_record *call)
{
    struct call_key_state *next = &call_scratch(area)->next_key;
    call->key.options = call->key.borrowed = 0;
    if (!next->options)
        return;
    memcpy(&call->key, next, offsetof(struct call_key_state, text.bytes) + next->text.length);
    call->key.borrowed = true;
    next->options = 0;
}
