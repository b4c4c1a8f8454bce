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

static _Atomic uint64_t *table(struct lookup wanted)
{
    _Atomic uint64_t **made = &tables[wanted.kind][wanted.variant];
    if (!*made) {
        size_t count = LOOKUP_CHAINS;
        process.heap_used += -(uint64_t)heap_alloc(0) % LOOKUP_TABLE_BYTES;
        void *chains = *made = heap_alloc(LOOKUP_TABLE_BYTES);
        __asm__ volatile("rep stosq"
                         : "+D"(chains), "+c"(count)
                         : "a"(miss(wanted.kind))
                         : "memory");
    }
    return *made;
}

static _Atomic uint64_t *chain_of(struct lookup wanted)
{
    return table(wanted) + (wanted.app_pc + wanted.site) % LOOKUP_CHAINS;
}

/* Puts half the address of the chain for rcx + salt in r9. */
static void emit_chain(struct lookup wanted, uint64_t salt)
{
    enum { STEP = (1 << 16) / LOOKUP_CHAINS };
    x86_move_value(&code.hot, R9, (uint64_t)table(wanted) / (sizeof(uint64_t) / STEP));
    x86_lea16(&code.hot, R9, indexed(REG_NONE, RCX, STEP, (uint16_t)(salt * STEP)));
}

void lookup_emit_site(struct lookup wanted)
{
    emit_chain(wanted, wanted.site);
    x86_jump_memory(&code.hot, indexed(R9, R9, 1, 0));
}

void lookup_emit_relay(struct lookup wanted)
{
    x86_load(&code.hot, RCX, gs(AREA(site)));
    emit_chain(wanted, wanted.app_pc);
    x86_move_value(&code.hot, RCX, wanted.app_pc);
    x86_jump_memory(&code.hot, indexed(R9, R9, 1, 0));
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
        uint64_t reach = kind == LOOKUP_JUMP ? end - start : LOOKUP_CHAINS;
        for (int variant = 0; variant < VARIANTS; variant++)
            for (size_t i = 0; tables[kind][variant] && i < LOOKUP_CHAINS && i < reach; i++)
                remove_from_chain(&tables[kind][variant][(start + i) % LOOKUP_CHAINS], miss(kind),
                                  start, end);
    }
}
