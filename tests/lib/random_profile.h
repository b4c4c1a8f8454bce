/* random_profile.h - profiles of imaginary runs, and fingerprints that ignore how names are
 * numbered and rows are ordered. */
#ifndef TESTS_LIB_RANDOM_PROFILE_H
#define TESTS_LIB_RANDOM_PROFILE_H

#include <stdio.h>

#include "schema/profile/profile.h"
#include "tests/lib/unit.h"

enum { RUN_FUNCTIONS = 12, RUN_EVENTS = 3, RUN_DEPTH = 7 };

struct run {
    uint64_t seed;
    struct profile *p;
    struct profile_part *part;
    unsigned active[RUN_FUNCTIONS + 1];
    /* Of the first event, by function, and by whether it was already on the stack. */
    int64_t self[RUN_FUNCTIONS + 1][2];
};

static inline struct profile_position run_place(struct run *r, uint32_t function)
{
    const struct profile_function *f = &r->p->functions.items[function];
    uint32_t step = random_below(&r->seed, 9), inlined = step % 4 == 3;
    return (struct profile_position){ f->address + 70ull * step, function, inlined ? 1 : f->file,
                                      f->line + step / 2, inlined };
}

static inline void run_charge(struct profile_inclusive *value, const int64_t *cost)
{
    value->calls++;
    cost_add(value->cost, cost, RUN_EVENTS);
}

static inline void run_work(struct run *r, uint32_t function, int64_t *sum)
{
    struct profile_jump jump = { run_place(r, function), run_place(r, function) };
    int64_t count = 1 + (int64_t)random_below(&r->seed, 1ull << random_below(&r->seed, 40));
    int64_t cost[RUN_EVENTS] = { count, count % 3 ? count : 0, count % 5 == 0 };
    cost_add(table_at(&r->part->self, &jump.from), cost, RUN_EVENTS);
    cost_add(table_at(&r->part->jumps, &jump), (int64_t[]){ 1, jump.from.line % 2 ? 2 : 0 }, 2);
    cost_add(sum, cost, RUN_EVENTS);
    r->self[function][r->active[function] > 1] += count;
}

// NOLINTNEXTLINE(misc-no-recursion)
static inline void run_call(struct run *r, uint32_t parent, uint32_t function, int depth,
                            int64_t *sum)
{
    uint32_t path = table_intern(&r->part->paths, &(struct profile_path){ parent, function });
    r->active[function]++;
    run_work(r, function, sum);
    for (uint64_t n = depth < RUN_DEPTH ? random_below(&r->seed, 4) : 0; n; n--) {
        struct profile_call call = { run_place(r, function),
                                     1 + random_below(&r->seed, RUN_FUNCTIONS) };
        int64_t cost[RUN_EVENTS] = { 0 };
        run_call(r, path, call.callee, depth + 1, cost);
        run_charge(table_at(&r->part->calls, &call), cost);
        cost_add(sum, cost, RUN_EVENTS);
        run_work(r, function, sum);
    }
    run_charge(table_value(&r->part->paths, path), sum);
    if (--r->active[function] == 0)
        run_charge(table_at(&r->part->inclusive, &(uint64_t){ function }), sum);
}

/* The caller frees run.p. */
static inline struct run random_run(uint64_t seed)
{
    static const char *const shapes[] = { "f%u", "ns::g<a, b>(int, %u)", "(%u <script>\"&\\" };
    struct run r = { .seed = seed, .p = profile_new() };
    profile_add_event(r.p, "Ir", "instructions executed");
    profile_add_event(r.p, "Dr", "data reads");
    profile_add_event(r.p, "Dw", "data writes");
    profile_file(r.p, "inlined.h");
    for (uint32_t i = 1; i <= RUN_FUNCTIONS; i++) {
        char name[64], file[16];
        const char *mark = strstr(shapes[i % 3], "%u");
        snprintf(name, sizeof name, "%.*s%u%s", (int)(mark - shapes[i % 3]), shapes[i % 3], i,
                 mark + 2);
        snprintf(file, sizeof file, "src/%u.c", i % 5);
        uint32_t object = profile_object(r.p, i % 2 ? "/bin/program" : "/lib/library.so", "");
        profile_function(r.p, name, object, profile_file(r.p, file));
        r.p->functions.items[i].address = 0x1000ull * i;
        r.p->functions.items[i].line = 200 * i;
    }
    table_intern(&r.p->inlines, &(struct profile_inline){ 0, 2, 1, 7 });
    for (int32_t part = (int32_t)random_below(&r.seed, 3); part >= 0; part--) {
        r.part = profile_part(r.p, 100 + part / 2, 200 + part);
        run_call(&r, PROFILE_NO_PARENT, 1, 0, (int64_t[RUN_EVENTS]){ 0 });
    }
    return r;
}

static inline uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = hash * 31 + value;
    return random_next(&hash);
}

static inline uint64_t mix_text(uint64_t hash, const char *text)
{
    while (*text)
        hash = mix(hash, (unsigned char)*text++);
    return hash;
}

enum { SEE_NAMES, SEE_LINES, SEE_ADDRESSES };

static inline uint64_t mix_position(uint64_t hash, const struct profile *p,
                                    const struct profile_position *at, int sight)
{
    const struct profile_function *f = &p->functions.items[at->function];
    hash = mix_text(hash, f->name);
    if (sight >= SEE_LINES)
        hash = mix(mix_text(hash, p->files.items[at->file].path), at->line);
    if (sight >= SEE_ADDRESSES)
        hash = mix(mix_text(hash, p->objects.items[f->object].path), at->address);
    return hash;
}

/* Linear in the counts, so rows may be split or joined. Of self costs, calls or jumps. */
static inline uint64_t fingerprint(const struct profile *p, size_t table_offset, int sight,
                                   uint32_t words)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < p->parts.count; i++) {
        const struct table *t = (const void *)((const char *)p->parts.items[i] + table_offset);
        for (uint32_t row = 0; row < t->count; row++) {
            const struct profile_position *at = table_key(t, row);
            uint64_t hash = mix_position(0, p, at, sight);
            if (t->key_size == sizeof(struct profile_jump))
                hash = mix_position(hash, p, at + 1, sight);
            if (t->key_size == sizeof(struct profile_call))
                hash = mix_text(hash, p->functions.items[((struct profile_call *)at)->callee].name);
            for (uint32_t word = 0; word < words; word++)
                sum += mix(hash, word) * ((const uint64_t *)table_value(t, row))[word];
        }
    }
    return sum;
}

#define self_print(p, sight) fingerprint(p, offsetof(struct profile_part, self), sight, RUN_EVENTS)
#define calls_print(p) \
    fingerprint(p, offsetof(struct profile_part, calls), SEE_ADDRESSES, 1 + RUN_EVENTS)
#define jumps_print(p) fingerprint(p, offsetof(struct profile_part, jumps), SEE_ADDRESSES, 2)

#endif
