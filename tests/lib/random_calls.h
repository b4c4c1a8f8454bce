/* random_calls.h - measured calls for the profiles of random_profile.h, and their fingerprint. */
#ifndef TESTS_LIB_RANDOM_CALLS_H
#define TESTS_LIB_RANDOM_CALLS_H

#include "schema/profile/measured.h"
#include "tests/lib/random_profile.h"

static inline struct kept_call random_call(struct run *r, uint32_t function, uint64_t time_ns)
{
    struct kept_call call = { .time_ns = time_ns,
                              .start_ns = random_next(&r->seed) >> 3,
                              .runnable_ns = random_below(&r->seed, time_ns / 4 + 1),
                              .tid = random_below(&r->seed, 99),
                              .lot = random_next(&r->seed),
                              .flags = KEPT_TIMELINE };
    vector_push(&call.paths, (struct call_path){ PROFILE_NO_PARENT, function, .calls = 1 });
    for (uint64_t n = random_below(&r->seed, 9); n; n--) {
        uint32_t parent = random_below(&r->seed, call.paths.count);
        struct call_path path = { parent, 1 + random_below(&r->seed, RUN_FUNCTIONS),
                                  run_place(r, call.paths.items[parent].function), n,
                                  random_below(&r->seed, 9999) };
        uint64_t start_ns = random_below(&r->seed, time_ns / 2 + 1);
        call.ir += path.ir;
        vector_push(&call.spans, (struct call_span){ call.paths.count, start_ns, time_ns / 16 });
        vector_push(&call.waits, (struct call_wait){ parent, n % WAIT_KINDS, "futex", 1, start_ns,
                                                     time_ns / 16 });
        vector_push(&call.paths, path);
    }
    return call;
}

static inline void random_measure(struct run *r, uint32_t function, unsigned calls)
{
    struct measured *m = measured_at(&r->p->measured, r->p->functions.items[function].name);
    for (; calls; calls--) {
        uint64_t time_ns = random_below(&r->seed, 2ull << random_below(&r->seed, 40));
        struct kept_call call = random_call(r, function, time_ns);
        call.key = xasprintf("<b>\x1b\xff'%d", (int)random_below(&r->seed, 30));
        measured_add_keys(
            m, &(struct call_key){ xstrdup(call.key), { 1, call.ir, time_ns, time_ns } }, 1);
        distribution_record(&m->time_ns, time_ns);
        distribution_record(&m->ir, call.ir);
        (calls % 4 ? measured_keep_slow : measured_keep_drawn)(m, call);
    }
}

static inline uint64_t mix_distribution(uint64_t hash, const struct distribution *d)
{
    for (size_t i = 0; i < d->buckets.count; i++) {
        const struct bucket *b = &d->buckets.items[i];
        hash = mix(mix(mix(hash, b->number), b->count), b->sum);
    }
    return mix(mix(mix(hash, d->count), d->sum), d->max);
}

static inline uint64_t mix_words(uint64_t hash, const uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        hash = mix(hash, words[i]);
    return hash;
}

#define MIX(hash, ...) \
    mix_words(hash, (uint64_t[]){ __VA_ARGS__ }, COUNT_OF(((uint64_t[]){ __VA_ARGS__ })))

static inline uint64_t mix_call(uint64_t hash, const struct profile *p, const struct kept_call *c)
{
    hash = MIX(mix_text(hash, c->key ?: ""), c->time_ns, c->ir, c->start_ns, c->runnable_ns,
               c->faults, c->pid, c->tid, c->lot, c->flags);
    for (size_t i = 0; i < c->paths.count; i++) {
        const struct call_path *path = &c->paths.items[i];
        hash = mix_position(hash, p, &path->site, SEE_ADDRESSES);
        hash = MIX(mix_text(hash, p->functions.items[path->function].name), path->parent,
                   path->calls, path->ir);
    }
    for (size_t i = 0; i < c->waits.count; i++) {
        const struct call_wait *w = &c->waits.items[i];
        hash = MIX(mix_text(hash, w->syscall), w->path, w->kind, w->count, w->start_ns, w->time_ns);
    }
    for (size_t i = 0; i < c->spans.count; i++)
        hash = MIX(hash, c->spans.items[i].path, c->spans.items[i].start_ns,
                   c->spans.items[i].time_ns);
    return hash;
}

static inline uint64_t mix_totals(uint64_t hash, struct key_totals t)
{
    return MIX(hash, t.count, t.ir, t.time_ns, t.max_ns);
}

static inline uint64_t measured_print(const struct profile *p)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < p->measured.count; i++) {
        const struct measured *m = p->measured.items[i];
        hash = mix_distribution(mix_distribution(mix_text(hash, m->name), &m->time_ns), &m->ir);
        hash = mix_totals(hash, m->other_keys);
        for (size_t k = 0; k < m->keys.count; k++)
            hash = mix_totals(mix_text(hash, m->keys.items[k].text), m->keys.items[k].totals);
        for (size_t k = 0; k < m->slowest.count; k++)
            hash = mix_call(hash, p, &m->slowest.items[k]);
        for (size_t k = 0; k < m->drawn.count; k++)
            hash = mix_call(hash, p, &m->drawn.items[k]);
    }
    return hash;
}

#endif
