/* subtotals.c - decides which spans to survey, and when. survey.c does it. */
#include "daemon/archive/subtotals.h"

#include <errno.h>
#include <sys/param.h>

#include "common/clock.h"
#include "daemon/archive/survey.h"
#include "daemon/base/log.h"

#define MOST_IN_A_SPAN 16384 /* unless it is a single slot */
#define ALL_SLOTS (INT64_C(1) << (63 - SLOT_BITS))
#define TURN_NS (10 * NS_PER_SECOND)
#define SLICE_NS (3 * NS_PER_SECOND) /* of work, after which newer profiles get their turn */
#define LOOKING_SHARE 10             /* of the time, looking for work takes one part in so many */
#define MAX_REFUSALS 100000

struct span_key {
    int64_t first_slot, slot_count;
};

struct span_state {
    uint64_t revision;
    int64_t due_ns; /* while its revision stays */
    int64_t rested_ns;
};

struct subtotals {
    struct archive *archive;
    struct table spans; /* struct span_key -> struct span_state */
    struct table refusals;
    bool begun;
    struct error last;
};

/* One look at all spans. Times are of CLOCK_REALTIME. */
struct round {
    struct subtotals *subtotals;
    struct table spans; /* takes the place of the last round's */
    int64_t now_ns, deadline_ns, next_ns;
};

struct subtotals *subtotals_new(struct archive *a)
{
    struct subtotals *t = xcalloc(1, sizeof *t);
    t->archive = a;
    table_init(&t->spans, sizeof(struct span_key), sizeof(struct span_state));
    table_init(&t->refusals, sizeof(uint64_t), 0);
    return t;
}

void subtotals_free(struct subtotals *t)
{
    if (!t)
        return;
    table_free(&t->spans);
    table_free(&t->refusals);
    free(t);
}

static int visit_span(struct round *r, struct span_key key, struct survey *survey,
                      uint64_t revision, struct error *err)
{
    struct span_state *state = table_at(&r->spans, &key);
    *state = *(struct span_state *)table_at(&r->subtotals->spans, &key);
    if (state->revision != revision)
        *state = (struct span_state){ revision, 0, state->rested_ns };
    int rc = 0;
    if (MAX(state->due_ns, state->rested_ns) <= r->now_ns &&
        clock_ns(CLOCK_REALTIME) < r->deadline_ns && (rc = survey_run(survey, err)) == 0) {
        state->due_ns = survey->due_ns;
        state->rested_ns = r->now_ns + LOOKING_SHARE * survey->looking_ns;
    }
    r->next_ns = MIN(r->next_ns, MAX(state->due_ns, state->rested_ns));
    return rc;
}

/* The newest first, because most questions are about it. */
// NOLINTNEXTLINE(misc-no-recursion)
static int visit_slots(struct round *r, struct span_key key, const struct store_slot *slots,
                       size_t count, struct error *err)
{
    int64_t profiles = 0, middle = key.first_slot + key.slot_count / 2;
    uint64_t revision = 0;
    size_t earlier = 0;
    for (size_t i = 0; i < count; i++) {
        profiles += slots[i].profiles;
        revision += slots[i].revision;
        earlier += slots[i].number < middle;
    }
    if (profiles > MOST_IN_A_SPAN && key.slot_count > 1)
        return visit_slots(r, (struct span_key){ middle, key.slot_count / 2 }, slots + earlier,
                           count - earlier, err)
                   ?: visit_slots(r, (struct span_key){ key.first_slot, key.slot_count / 2 }, slots,
                                  earlier, err);
    int64_t end_slot = key.first_slot + key.slot_count;
    struct survey survey = { .archive = r->subtotals->archive,
                             .since_ns = key.first_slot << SLOT_BITS,
                             .until_ns = end_slot == ALL_SLOTS ? 0 : end_slot << SLOT_BITS,
                             .slots = slots,
                             .slot_count = count,
                             .now_ns = r->now_ns,
                             .deadline_ns = r->deadline_ns,
                             .refusals = &r->subtotals->refusals };
    return count ? visit_span(r, key, &survey, revision, err) : 0;
}

static int run_round(struct round *r, struct error *err)
{
    struct subtotals *t = r->subtotals;
    struct store *store = t->archive->store;
    slot_list slots = { 0 };
    if (t->refusals.count > MAX_REFUSALS)
        table_free(&t->refusals);
    table_init(&r->spans, sizeof(struct span_key), sizeof(struct span_state));
    int rc =
        store->slots(store, &slots, err)
            ?: visit_slots(r, (struct span_key){ 0, ALL_SLOTS }, slots.items, slots.count, err);
    if (rc == 0) {
        struct table last = t->spans;
        t->spans = r->spans;
        r->spans = last;
    }
    table_free(&r->spans);
    vector_free(&slots);
    return rc;
}

int64_t subtotals_turn(void *subtotals)
{
    struct subtotals *t = subtotals;
    if (!t->begun) { /* the command that started the daemon comes first */
        t->begun = true;
        return NS_PER_SECOND;
    }
    struct error err;
    int64_t now_ns = clock_ns(CLOCK_REALTIME);
    struct round r = { t, .now_ns = now_ns, .deadline_ns = now_ns + SLICE_NS,
                       .next_ns = now_ns + TURN_NS };
    int rc = run_round(&r, &err);
    if (rc == -EAGAIN) /* a profile was removed meanwhile */
        return NS_PER_SECOND;
    log_outcome("making subtotals", rc < 0 ? &err : NULL, &t->last);
    return rc < 0 ? TURN_NS : MAX(0, r.next_ns - clock_ns(CLOCK_REALTIME));
}

int subtotals_settle(struct archive *a, int64_t now_ns, struct error *err)
{
    struct round r = { subtotals_new(a), .now_ns = now_ns, .deadline_ns = INT64_MAX };
    int rc = run_round(&r, err);
    subtotals_free(r.subtotals);
    return rc;
}
