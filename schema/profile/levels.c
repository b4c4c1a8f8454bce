#include "schema/profile/levels.h"

#include <string.h>

#include "common/hash.h"

uint32_t watched_set_of(const char *event)
{
#define SET_OF(id, set, name, help) strcmp(event, name) == 0 ? EVENTS_##set:
    return WATCHED_EVENTS(SET_OF) 0;
}

bool event_is_level(const char *name)
{
    return strcmp(name, "LiveBytes") == 0 || strcmp(name, "PeakBytes") == 0;
}

static uint64_t hash_function(const struct profile *p, uint64_t hash, uint32_t function)
{
    const char *name = p->functions.items[function].name;
    return hash_word(hash, hash_text(name, strlen(name)));
}

/* Linear in the costs, so it does not matter how they are divided among parts and rows. */
static uint64_t fingerprint(const struct profile *p, int column)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < p->parts.count; i++) {
        const struct profile_part *part = p->parts.items[i];
        for (uint32_t row = 0; row < part->self.count; row++) {
            const struct profile_position *at = table_key(&part->self, row);
            uint64_t cost = ((const int64_t *)table_value(&part->self, row))[column];
            sum += cost ? cost * hash_function(p, at->address, at->function) : 0;
        }
        for (uint32_t row = 0; row < part->calls.count; row++) {
            const struct profile_call *call = table_key(&part->calls, row);
            uint64_t cost =
                ((struct profile_inclusive *)table_value(&part->calls, row))->cost[column];
            sum += cost ? cost * hash_function(p, ~call->site.address, call->callee) : 0;
        }
    }
    return sum;
}

static int64_t total_of(const struct profile *p, int column)
{
    int64_t totals[PROFILE_MAX_EVENTS];
    profile_totals(p, totals);
    return totals[column];
}

static bool prevails(const struct profile *a, const struct profile *b, const char *event)
{
    if (strcmp(event, "LiveBytes") == 0 && a->meta.end_ns != b->meta.end_ns)
        return a->meta.end_ns > b->meta.end_ns;
    int in_a = profile_find_event(a, event), in_b = profile_find_event(b, event);
    int64_t total_a = total_of(a, in_a), total_b = total_of(b, in_b);
    return total_a != total_b ? total_a > total_b : fingerprint(a, in_a) > fingerprint(b, in_b);
}

static void zero_word(struct table *t, uint32_t word)
{
    for (uint32_t row = 0; row < t->count; row++)
        ((int64_t *)table_value(t, row))[word] = 0;
}

uint64_t levels_prepare_sum(struct profile *into, const struct profile *from)
{
    uint64_t kept = 0;
    for (uint32_t e = 0; e < into->event_count; e++) {
        if (!event_is_level(into->events[e].name))
            continue;
        profile_remark(into, "This sum has the LiveBytes of its latest profile, and the PeakBytes "
                             "of its highest.");
        if (!prevails(from, into, into->events[e].name)) {
            kept |= UINT64_C(1) << e;
            continue;
        }
        for (size_t i = 0; i < into->parts.count; i++) {
            struct profile_part *part = into->parts.items[i];
            zero_word(&part->self, e);
            zero_word(&part->calls, e + 1);
            zero_word(&part->paths, e + 1);
            zero_word(&part->inclusive, e + 1);
        }
    }
    return kept;
}
