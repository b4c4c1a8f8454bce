#include "agent/tracer/translate/ledger.h"

#include <string.h>
#include <sys/param.h>

#include "agent/tracer/translate/snapshot.h"
#include "common/clock.h"

struct reading {
    struct stay *stay;
    struct tally *tally;
    uint32_t last_row, peak_epoch;
    struct placed {
        struct tally_part *part; /* NULL until it has been needed */
        uint32_t step;
    } * trails;
    VECTOR(uint32_t) chain;
    VECTOR(struct level {
        struct tally_part *part;
        uint32_t charge;
    })
    levels;
    int64_t live_bytes, peak_bytes;
};

static struct ledger_row read_row(const struct stay *stay, uint32_t number, enum row_kind kind)
{
    struct ledger_row row = { 0 };
    if (number && number <= ledger_last_row(stay) &&
        ledger_rows(stay)[number].head >> ROW_BITS == kind)
        memcpy(&row, &ledger_rows(stay)[number], sizeof row);
    row.head = (row.head & ROW_MASK) < number ? row.head & ROW_MASK : 0;
    return row;
}

struct trail ledger_trail(struct stay *stay, uint32_t number)
{
    struct ledger_row row = read_row(stay, number, ROW_TRAIL);
    arena_place caller = read_row(stay, row.head, ROW_TRAIL).subject;
    struct trail trail = { .tid =
                               (pid_t)(read_row(stay, row.head, ROW_THREAD).detail & INT32_MAX) };
    trail.has_function = row.subject && stay_place(stay, row.subject, &trail.function);
    trail.site = trail.function;
    if (caller && stay_place(stay, caller, &trail.site)) {
        trail.caller = row.head;
        trail.site.address += row.site;
    }
    return trail;
}

/* Gives the trail a step in the tally, after its callers. */
static struct placed place_trail(struct reading *r, uint32_t number)
{
    for (uint32_t at = number; at && !r->trails[at].part; at = ledger_trail(r->stay, at).caller)
        vector_push(&r->chain, at);
    while (r->chain.count) {
        uint32_t at = r->chain.items[--r->chain.count];
        struct trail trail = ledger_trail(r->stay, at);
        struct placed caller = r->trails[trail.caller];
        struct tally_step step = { caller.part ? caller.step : PROFILE_NO_PARENT, trail.site,
                                   trail.function };
        struct tally_part *part =
            caller.part ?: tally_part(r->tally, r->stay->host.pid, trail.tid, r->stay->command);
        r->trails[at] = (struct placed){ part, table_intern(&part->watched.steps, &step) };
    }
    return r->trails[number];
}

/* The row of the charges to the last site of a trail; without a part, if it is no trail. */
static struct level find_charge(struct reading *r, uint32_t number)
{
    struct trail trail = ledger_trail(r->stay, number);
    if (number > r->last_row || (!trail.caller && !trail.has_function))
        return (struct level){ 0 };
    struct placed in = place_trail(r, trail.caller ?: number);
    return (struct level){ in.part, table_intern(&in.part->watched.charges,
                                                 &(struct tally_charge){ in.step, trail.site }) };
}

static int64_t *counts_of(struct level at)
{
    return table_value(&at.part->watched.charges, at.charge);
}

static struct tally_part *charge(struct reading *r, uint32_t trail, enum watched_event event,
                                 int64_t amount)
{
    struct level at = find_charge(r, trail);
    if (at.part)
        cost_add(&counts_of(at)[event], &amount, 1);
    return at.part;
}

/* The runtime keeps the peak before it moves the epoch on, and then changes the live bytes. */
static void add_account(struct reading *r, uint32_t number, const int64_t *gains)
{
    const volatile struct ledger_row *row = &ledger_rows(r->stay)[number];
    int64_t live = row->live_bytes;
    int64_t peak = (int32_t)(row->epoch - r->peak_epoch) >= 0 ? row->peak_bytes : live;
    int64_t counts[WATCHED_COUNT] = { [WATCHED_LIVE_BYTES] = MAX(live, 0),
                                      [WATCHED_PEAK_BYTES] = MAX(peak, 0),
                                      [WATCHED_ALLOC_BYTES] = gains[FLOW_BYTES],
                                      [WATCHED_ALLOCS] = gains[FLOW_ALLOCS],
                                      [WATCHED_TEMP_ALLOCS] = gains[FLOW_TEMPORARY] };
    bool any = live || peak || gains[FLOW_ALLOCS] || gains[FLOW_TEMPORARY];
    uint32_t head = row->head;
    struct level at = any ? find_charge(r, head & ROW_MASK) : (struct level){ 0 };
    if (!at.part)
        return;
    cost_add(counts_of(at), counts, WATCHED_COUNT);
    cost_add(&r->live_bytes, &counts[WATCHED_LIVE_BYTES], 1);
    cost_add(&r->peak_bytes, &counts[WATCHED_PEAK_BYTES], 1);
    vector_push(&r->levels, at);
}

/* The threads run on while the accounts are read. If they have passed the peak, it is now. */
static void end_levels(struct reading *r)
{
    for (size_t i = 0; i < r->levels.count; i++) {
        int64_t *counts = counts_of(r->levels.items[i]);
        r->levels.items[i].part->watched.has_levels = true;
        if (r->live_bytes > r->peak_bytes)
            counts[WATCHED_PEAK_BYTES] = counts[WATCHED_LIVE_BYTES];
    }
}

static struct tally_side describe_side(struct stay *stay, uint64_t address,
                                       struct block_offset block, uint32_t trail)
{
    struct tally_side side = { .place.address = address, .site = ledger_trail(stay, trail).site };
    struct ledger_row account = read_row(stay, block.account, ROW_ACCOUNT);
    struct trail allocator = ledger_trail(stay, account.head);
    if (allocator.caller) {
        struct trail caller = ledger_trail(stay, allocator.caller);
        return (struct tally_side){ DATUM_IN_BLOCK, block.offset, allocator.site,
                                    caller.caller ? caller.site : (struct place){ 0 }, side.site };
    }
    pthread_mutex_lock(&stay->lock);
    for (size_t i = 0; address && i < stay->objects.count; i++) {
        const struct known_object *known = &stay->objects.items[i];
        if (known->object->generated || !object_holds(known->object, address - known->bias))
            continue;
        side.kind = DATUM_STATIC;
        side.place = (struct place){ known->object->number, address - known->bias };
    }
    pthread_mutex_unlock(&stay->lock);
    return side;
}

/* Of a futex that is known by no name, a lock is one whose waiters are woken one at a time. */
static void add_wait(struct reading *r, struct ledger_row row, const int64_t *gains)
{
    enum { RWLOCK_FUTEXES = 8 }; /* where glibc's two lie in it */
    uint32_t waiter = row.head, releaser = row.detail & ROW_MASK;
    enum wait_cause cause = ledger_judge_wait(r->stay, &waiter, row.detail);
    if (cause == WAITS_FOR_WORK ||
        (cause == WAITS_UNKNOWN && (!releaser || row.detail & WAIT_ALL_WOKEN)))
        return;
    if (cause == WAITS_FOR_RWLOCK && row.subject) {
        uint64_t inside = RWLOCK_FUTEXES + row.subject % RWLOCK_FUTEXES;
        row.subject -= inside;
        row.blocks[0].offset -= MIN(inside, row.blocks[0].offset);
    }
    ledger_judge_wait(r->stay, &releaser, 0);
    int64_t counts[] = { gains[FLOW_WAIT_NS], releaser ? gains[FLOW_BLAME_NS] : 0 };
    struct tally_part *part = charge(r, waiter, WATCHED_LOCK_WAIT, counts[0]);
    charge(r, releaser, WATCHED_LOCK_BLAME, counts[1]);
    struct tally_contention key = { CONTENDED_LOCK,
                                    { describe_side(r->stay, row.subject, row.blocks[0], waiter),
                                      describe_side(r->stay, row.subject, row.blocks[0],
                                                    releaser) } };
    if (part)
        cost_add(table_at(&part->watched.contention, &key), counts, CONTENTION_COUNTS);
}

/* Takes what the blocked threads have waited so far. Its blame comes with the release. */
static void add_open_waits(struct reading *r)
{
    struct ledger_thread *threads = ledger_of(r->stay)->threads;
    for (uint32_t i = 0, count = arena_update_areas(r->stay); i < count; i++) {
        int64_t since_ns = threads[i].since_ns, now_ns = clock_ns(CLOCK_MONOTONIC);
        struct ledger_row row = { threads[i].wait_trail & ROW_MASK,
                                  threads[i].wait_flags & ~ROW_MASK, .subject = threads[i].futex };
        if (since_ns <= 0 || since_ns >= now_ns || row.head > r->last_row)
            continue;
        uint32_t waiter = row.head;
        if (ledger_judge_wait(r->stay, &waiter, row.detail) != WAITS_UNKNOWN &&
            atomic_compare_exchange_strong(&threads[i].since_ns, &since_ns, now_ns) && r->tally)
            add_wait(r, row, (int64_t[ROW_FLOWS]){ [FLOW_WAIT_NS] = now_ns - since_ns });
    }
}

static void add_move(struct reading *r, struct ledger_row row, const int64_t *gains)
{
    uint64_t address = row.subject & ((UINT64_C(1) << ADDRESS_BITS) - 1);
    uint64_t written = (address & -(uint64_t)SHARED_LINE_BYTES) + (row.subject >> ADDRESS_BITS);
    charge(r, row.head, WATCHED_FALSE_SHARE, gains[FLOW_FALSE]);
    struct tally_part *part = charge(r, row.head, WATCHED_TRUE_SHARE, gains[FLOW_TRUE]);
    struct tally_contention key = { CONTENDED_LINE,
                                    { describe_side(r->stay, address, row.blocks[0], row.head),
                                      describe_side(r->stay, written, row.blocks[1],
                                                    row.detail) } };
    if (part)
        cost_add(table_at(&part->watched.contention, &key), gains, CONTENTION_COUNTS);
}

static void add_row(struct reading *r, uint32_t number, int64_t *baseline)
{
    enum row_kind kind = ledger_rows(r->stay)[number].head >> ROW_BITS;
    if (kind < ROW_ACCOUNT)
        return;
    struct ledger_row row = read_row(r->stay, number, kind);
    int64_t gains[ROW_FLOWS], any = 0;
    for (int i = 0; i < ROW_FLOWS; i++) {
        any |= gains[i] = row.flows[i] > baseline[i] ? row.flows[i] - baseline[i] : 0;
        baseline[i] += gains[i];
    }
    if (r->tally && kind == ROW_ACCOUNT)
        add_account(r, number, gains);
    else if (r->tally && any)
        (kind == ROW_WAIT ? add_wait : add_move)(r, row, gains);
}

void ledger_harvest(struct stay *stay, struct tally *tally)
{
    if (!(stay->config.events & EVENTS_WATCHED))
        return;
    struct reading r = { stay, tally, ledger_last_row(stay),
                         .peak_epoch = ledger_of(stay)->peak_epoch };
    r.trails = xcalloc(r.last_row + 1, sizeof *r.trails);
    counts_extend(&stay->ledger_baseline, (r.last_row + 1ul) * ROW_FLOWS);
    if (tally && ledger_of(stay)->peak_epoch)
        tally_renew_levels(tally, stay->host.pid);
    if (tally && ledger_of(stay)->trails_cut)
        tally_remark(tally, "Memory ran short, so some heap, lock or sharing events lack their "
                            "callers; a larger --max-memory allows more.");
    for (uint32_t number = 1; number <= r.last_row; number++)
        add_row(&r, number, stay->ledger_baseline.items + (size_t)number * ROW_FLOWS);
    end_levels(&r);
    add_open_waits(&r);
    vector_free(&r.levels);
    vector_free(&r.chain);
    free(r.trails);
}
