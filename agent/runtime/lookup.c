#include "agent/runtime/lookup.h"

#include "agent/runtime/blocks.h"

/* Offsets in a check. That of a call ends with its site, as data. */
enum { CHECK_ADDRESS = 2, CHECK_PASS = 16, CHECK_NEXT = 25, CHECK_SITE = 29 };

static _Atomic uint64_t *tables[LOOKUP_KINDS][VARIANTS];

void lookup_open(void)
{
    memset(tables, 0, sizeof tables);
}

static uint64_t miss(enum lookup_kind kind)
{
    return code.shared_exits[kind == LOOKUP_JUMP ? EXIT_JUMP_MISS : EXIT_CALL_MISS];
}

static size_t chain_count(enum lookup_kind kind)
{
    return (1 << 16) + (kind == LOOKUP_CALL ? LOOKUP_SALTS : 0);
}

static _Atomic uint64_t *table(struct lookup wanted)
{
    _Atomic uint64_t **made = &tables[wanted.kind][wanted.variant];
    if (!*made) {
        size_t count = chain_count(wanted.kind);
        process.heap_used += -(uint64_t)heap_alloc(0) % LOOKUP_ALIGNMENT;
        void *chains = *made = heap_alloc(count * sizeof(uint64_t));
        __asm__ volatile("rep stosq"
                         : "+D"(chains), "+c"(count)
                         : "a"(miss(wanted.kind))
                         : "memory");
    }
    return *made;
}

static _Atomic uint64_t *chain_of(struct lookup wanted)
{
    return table(wanted) + (uint16_t)wanted.app_pc + wanted.site % LOOKUP_SALTS;
}

void lookup_emit_site(struct lookup wanted)
{
    struct x86 *a = &code.hot;
    x86_move_value(a, R9, (uint64_t)table(wanted) / 8);
    x86_move_narrow(a, WORD, R9, RCX);
    x86_jump_memory(a, indexed(REG_NONE, R9, 8, (int32_t)(wanted.site % LOOKUP_SALTS * 8)));
}

void lookup_emit_ticketed_site(struct lookup wanted)
{
    struct x86 *a = &code.hot;
    x86_load_narrow(a, WORD, R9, gs(AREA(site)));
    x86_move_value(a, RCX, (uint64_t)chain_of(wanted));
    x86_lea(a, R9, indexed(RCX, R9, 8, 0));
    x86_move_value(a, RCX, wanted.app_pc);
    x86_jump_memory(a, at(R9, 0));
}

static uint64_t address_of(uint64_t check)
{
    uint64_t negated;
    memcpy(&negated, (const void *)(check + CHECK_ADDRESS), sizeof negated);
    return -negated;
}

bool lookup_knows(struct lookup wanted)
{
    for (uint64_t check = *chain_of(wanted); check != miss(wanted.kind);
         check = x86_jump_target(check + CHECK_NEXT))
        if (address_of(check) == wanted.app_pc &&
            (wanted.kind == LOOKUP_JUMP ||
             memcmp((const void *)(check + CHECK_SITE), &wanted.site, sizeof wanted.site) == 0))
            return true;
    return false;
}

uint64_t lookup_emit_check(struct lookup wanted)
{
    struct x86 *a = &code.hot;
    a->cache_pc = (a->cache_pc + 15) & -16ull; /* which also keeps the last jump within a line */
    code.swapped = code.unchanged = 0;
    uint64_t check = a->cache_pc;
    x86_move_value64(a, R9, -wanted.app_pc);
    x86_lea(a, RCX, indexed(RCX, R9, 1, 0));
    uint64_t hit = x86_skip(a, SHORT_JRCXZ);
    x86_not(a, R9);
    x86_lea(a, RCX, indexed(RCX, R9, 1, 1));
    x86_jump(a, CC_ALWAYS, check);
    if (wanted.kind == LOOKUP_CALL)
        x86_bytes(a, &wanted.site, sizeof wanted.site);
    x86_land(a, hit);
    return check;
}

uint64_t lookup_pass(uint64_t check)
{
    return check + CHECK_PASS;
}

void lookup_publish(struct lookup wanted, uint64_t check)
{
    _Atomic uint64_t *chain = chain_of(wanted);
    x86_patch(&code.hot, check + CHECK_NEXT, *chain);
    *chain = check;
}

static void remove_from_chain(_Atomic uint64_t *chain, uint64_t last, uint64_t start, uint64_t end)
{
    for (uint64_t check = *chain, kept = 0, next; check != last; check = next) {
        next = x86_jump_target(check + CHECK_NEXT);
        if (address_of(check) < start || address_of(check) >= end)
            kept = check;
        else if (kept)
            x86_patch(&code.hot, kept + CHECK_NEXT, next);
        else
            *chain = next;
    }
}

void lookup_remove_range(uint64_t start, uint64_t end)
{
    for (int kind = 0; kind < LOOKUP_KINDS; kind++) {
        size_t chains = chain_count(kind), reach = end - start + 2 * (chains - (1 << 16));
        for (int variant = 0; variant < VARIANTS; variant++)
            for (size_t i = 0; tables[kind][variant] && i < chains && i < reach; i++)
                remove_from_chain(&tables[kind][variant][((uint16_t)start + i) % chains],
                                  miss(kind), start, end);
    }
}
