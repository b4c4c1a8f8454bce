/* measure_harvest.c - from a thread's sums and kept calls to a tally. All is read by pread, into
 * copies that the process cannot change, and each reference in them is checked. */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <x86intrin.h>

#include "agent/tracer/translate/measure.h"
#include "common/clock.h"
#include "schema/analysis/kept.h"

static const char *const syscall_names[] = {
#include "syscall_names.h"
};

/* The caller frees them. What cannot be read is zeroes. */
static void *read_rows(const struct stay *stay, uint64_t offset, size_t count, size_t size)
{
    void *rows = xcalloc(count + 1, size);
    if (count && pread(stay->arena_fd, rows, count * size, (off_t)offset) < 0)
        memset(rows, 0, count * size);
    return rows;
}

#define SUMS(field) (sums_at + offsetof(struct call_sums, field))

static void read_distribution(struct distribution *d, const struct stay *stay, uint64_t buckets_at,
                              struct value_range range)
{
    uint32_t first = bucket_for(MIN(range.least, range.most)),
             count = bucket_for(range.most) + 1 - first;
    struct bucket_sums *sums =
        read_rows(stay, buckets_at + first * sizeof *sums, count, sizeof *sums);
    for (uint32_t i = 0; i < count; i++)
        distribution_add_bucket(d, (struct bucket){ first + i, sums[i].count, sums[i].sum });
    d->max = range.most;
    free(sums);
}

static struct key_totals totals_of(const struct key_row *row)
{
    return (struct key_totals){ row->count, row->ir, row->time_ns, row->max_ns };
}

static char *text_of(const char *bytes, size_t length)
{
    return xasprintf("%.*s", (int)MIN(length, KEY_MAX_BYTES), bytes);
}

/* They are left in any order, for measured_add() to sort. */
static void read_keys(struct measure_copy *copy, const struct stay *stay, uint64_t sums_at,
                      const struct call_sums *head)
{
    uint32_t count = MIN(head->key_count, THREAD_MAX_KEYS),
             bytes = MIN(head->key_bytes, THREAD_KEY_BYTES);
    struct key_row *rows = read_rows(stay, SUMS(keys), count, sizeof *rows);
    char *texts = read_rows(stay, SUMS(key_texts), bytes, 1);
    for (const struct key_row *row = rows; row < rows + count; row++)
        if (row->function < copy->functions.count && row->text <= bytes)
            vector_push(
                &copy->functions.items[row->function].keys,
                (struct call_key){ text_of(texts + row->text, row->length), totals_of(row) });
    free(texts);
    free(rows);
}

void measure_copy_free(struct measure_copy *copy)
{
    for (size_t i = 0; i < copy->functions.count; i++)
        measured_free(&copy->functions.items[i]);
    vector_free(&copy->functions);
}

void measure_copy_sums(struct measure_copy *copy, const struct stay *stay, uint32_t area_number)
{
    measure_copy_free(copy);
    if (!stay->config.measure.on)
        return;
    uint64_t sums_at = arena_area_offset(stay, area_number) + stay->layout.call_sums;
    struct call_sums *head = read_rows(stay, sums_at, offsetof(struct call_sums, key_numbers), 1);
    copy->serial = head->serial;
    for (uint32_t f = 0; !head->taken && f < MIN(head->function_count, MEASURED_MAX_FUNCTIONS);
         f++) {
        const struct function_sums *sums = &head->functions[f];
        struct measured m = { .other_keys = totals_of(&sums->other_keys) };
        for (int kind = 0; sums->count && kind < SUMS_KINDS; kind++)
            read_distribution(kind == SUMS_IR ? &m.ir : &m.time_ns, stay, SUMS(buckets[f][kind]),
                              sums->ranges[kind]);
        vector_push(&copy->functions, m);
    }
    if (copy->functions.count)
        read_keys(copy, stay, sums_at, head);
    free(head);
}

void measure_take_sums(const struct measure_copy *copy, const struct stay *stay,
                       uint32_t area_number)
{
    uint64_t sums_at = arena_area_offset(stay, area_number) + stay->layout.call_sums;
    if (copy->functions.count &&
        pwrite(stay->arena_fd, &(bool){ true }, 1, (off_t)SUMS(taken)) != 1)
        measure_board(stay)->losses |= LOSS_MEMORY;
}

struct reading {
    struct stay *stay;
    struct tally_part *part;
    struct call_record record;
    struct kept_call call;
};

static uint64_t ns_of(const struct reading *r, uint64_t ticks)
{
    return measure_scale(ticks, r->stay->config.measure.ns_per_tick);
}

static void *read_list(const struct reading *r, struct pool_list *list, uint32_t most, size_t size)
{
    list->count = MIN(list->count, most);
    return read_rows(r->stay, r->stay->layout.call_pool + list->offset, list->count, size);
}

/* Any that is unknown stands for the function itself. */
static struct place place_of(const struct reading *r, arena_place packed, struct place otherwise)
{
    stay_place(r->stay, packed, &otherwise);
    return otherwise;
}

static void read_paths(struct reading *r, struct place function)
{
    struct path_row *rows = read_list(r, &r->record.paths, CALL_MAX_PATHS, sizeof *rows);
    if (!r->record.paths.count)
        rows[0] = (struct path_row){ r->record.place, .calls = 1, .ir = r->record.ir };
    for (uint32_t i = 0; i < MAX(r->record.paths.count, 1); i++) {
        uint32_t parent = rows[i].parent < i ? rows[i].parent : 0;
        int32_t site = rows[i].site == SITE_UNKNOWN ? 0 : rows[i].site;
        struct call_path path = { i ? parent : PROFILE_NO_PARENT, .calls = MAX(rows[i].calls, 0),
                                  .ir = MAX(rows[i].ir, 0) };
        tally_place_path(r->part, &path, place_of(r, rows[i].place, function),
                         place_of(r, rows[parent].place + site, function));
        vector_push(&r->call.paths, path);
    }
    free(rows);
}

static void read_waits(struct reading *r)
{
    struct wait_row *rows = read_list(r, &r->record.waits, CALL_MAX_WAITS, sizeof *rows);
    for (const struct wait_row *row = rows; row < rows + r->record.waits.count; row++) {
        if (row->path >= r->call.paths.count || row->kind >= WAIT_KINDS)
            continue;
        struct call_wait wait = {
            row->path, row->kind, "", row->count, ns_of(r, row->start), ns_of(r, row->ticks)
        };
        if (row->syscall < COUNT_OF(syscall_names) && syscall_names[row->syscall])
            snprintf(wait.syscall, sizeof wait.syscall, "%s", syscall_names[row->syscall]);
        else if (row->syscall != SYSCALL_UNKNOWN)
            snprintf(wait.syscall, sizeof wait.syscall, "system call %u", row->syscall);
        vector_push(&r->call.waits, wait);
    }
    free(rows);
}

static void read_spans(struct reading *r)
{
    struct span_row *rows = read_list(r, &r->record.spans, CALL_MAX_SPANS, sizeof *rows);
    for (uint32_t i = 0, count = r->record.spans.count; i < count; i++) {
        const struct span_row *row = &rows[(r->record.span_total + i) % count];
        if (row->path && row->path < r->call.paths.count)
            vector_push(&r->call.spans, (struct call_span){ row->path, ns_of(r, row->start),
                                                            ns_of(r, row->ticks) });
    }
    free(rows);
}

static void read_call(struct reading *r, struct place function)
{
    const struct call_record *record = &r->record;
    uint64_t now = __rdtsc(), age_ns = ns_of(r, now - MIN(record->began, now));
    r->call = (struct kept_call){
        .time_ns = ns_of(r, record->ticks),
        .ir = record->ir,
        .start_ns = clock_ns(CLOCK_REALTIME) - age_ns,
        .runnable_ns = ns_of(r, record->runnable),
        .faults = record->faults,
        .pid = r->stay->host.pid,
        .tid = arena_host_id(r->stay, record->tid) ?: (pid_t)(record->tid & INT32_MAX),
        .lot = record->lot,
        .flags = record->flags & (KEPT_TIMELINE | KEPT_WRAPPED | KEPT_PATHS_CUT),
        .key =
            record->key.options ? text_of(record->key.text.bytes, record->key.text.length) : NULL,
    };
    read_paths(r, function);
    read_waits(r);
    read_spans(r);
    /* Of the three, it is the one that is not read straight from a clock. */
    r->call.runnable_ns =
        MIN(r->call.runnable_ns, r->call.time_ns - MIN(kept_wait_ns(&r->call), r->call.time_ns));
}

/* NULL unless it is a call of this thread's that the sums include, and has not been taken. */
static struct call_record *untaken_record(const struct stay *stay, uint32_t offset,
                                          uint32_t area_number, uint64_t last_serial)
{
    if (!offset || offset % _Alignof(struct call_record) ||
        offset + sizeof(struct call_record) > stay->layout.call_pool_bytes)
        return NULL;
    struct call_record *record = (void *)((char *)stay->header + stay->layout.call_pool + offset);
    uint64_t serial = record->serial;
    bool wanted = serial && serial <= last_serial && record->taken != serial &&
                  record->area_number == area_number;
    return wanted ? record : NULL;
}

/* A call that a slower one replaces meanwhile is not missed. One may be on both lists. */
static void take_kept(struct reading *r, const struct measure_copy *copy, uint32_t number,
                      uint32_t area_number, struct place function)
{
    struct call_record *records[MEASURED_KEPT];
    uint64_t serials[MEASURED_KEPT];
    for (int i = 0; i < MEASURED_KEPT; i++) {
        uint32_t offset = measure_board(r->stay)->functions[number].kept[i];
        records[i] = untaken_record(r->stay, offset, area_number, copy->serial);
        serials[i] = records[i] ? records[i]->serial : 0;
        if (!serials[i] || serials[i] > copy->serial || !r->part)
            continue;
        memcpy(&r->record, records[i], sizeof r->record);
        read_call(r, function);
        if (records[i]->serial != serials[i])
            kept_call_free(&r->call);
        else
            (i < MEASURED_SLOWEST ? measured_keep_slow : measured_keep_drawn)(
                tally_measured(r->part, function), r->call);
    }
    for (int i = 0; i < MEASURED_KEPT; i++)
        if (serials[i] && serials[i] <= copy->serial)
            records[i]->taken = serials[i];
}

void measure_harvest(struct measure_copy *copy, struct stay *stay, uint32_t area_number,
                     struct tally *tally, uint32_t tid)
{
    if (!copy->functions.count)
        return;
    pid_t apart = stay->config.separate_threads ? (pid_t)(tid & INT32_MAX) : 0;
    struct tally_part *part =
        tally ? tally_part(tally, stay->host.pid, apart, stay->command) : NULL;
    struct reading r = { .stay = stay, .part = part };
    for (uint32_t f = 0; f < copy->functions.count; f++) {
        struct place function;
        if (!copy->functions.items[f].ir.count ||
            !stay_place(stay, measure_board(stay)->functions[f].place, &function))
            continue;
        if (part)
            measured_add(tally_measured(part, function), &copy->functions.items[f],
                         (struct path_map){ 0 });
        take_kept(&r, copy, f, area_number, function);
        measure_board(stay)->harvests++;
    }
    measure_copy_free(copy);
}

void measure_end_harvest(struct stay *stay, struct tally *tally)
{
    uint32_t losses =
        stay->config.measure.on ? atomic_exchange(&measure_board(stay)->losses, 0) : 0;
    if (!stay->config.measure.on || !tally)
        return;
    if (losses & LOSS_FUNCTIONS)
        tally_remark(tally,
                     "--each-call measured only the first %d of its functions that ran; give a "
                     "narrower pattern.",
                     MEASURED_MAX_FUNCTIONS);
    if (losses & LOSS_MEMORY)
        tally_remark(tally, "--each-call ran out of memory, so some calls lack detail or were not "
                            "measured; a larger --max-memory allows more.");
    if (losses & LOSS_FIBER)
        tally_remark(
            tally,
            "--each-call did not see the end of some calls, whose fibers had been switched out.");
    if (stay->key_sites > MAX_KEY_SITES)
        tally_remark(tally,
                     "--key matches more than %d functions or probes, and the rest give no key.",
                     MAX_KEY_SITES);
    tally_trim_measured(tally);
}
