#include "agent/runtime/lookup.h"

#include "agent/runtime/blocks.h"

/* Offsets in a check. */
enum { CHECK_ADDRESS = 2, CHECK_NEXT = 25, CHECK_BYTES = 29 };

static _Atomic uint64_t *tables[LOOKUP_KINDS][VARIANTS];

void lookup_open(void)
{
    memset(tables, 0, sizeof tables);
}

static uint64_t miss(enum lookup_kind kind)
{
    return code.shared_exits[kind == LOOKUP_JUMP ? EXIT_JUMP_MISS : EXIT_CALL_MISS];
}

static _Atomic uint64_t *table(enum lookup_kind kind, enum variant variant)
{
    if (!tables[kind][variant]) {
        process.heap_used += -(uint64_t)heap_alloc(0) % LOOKUP_TABLE_BYTES;
        void *chains = tables[kind][variant] = heap_alloc(LOOKUP_TABLE_BYTES);
        size_t count = LOOKUP_CHAINS;
        __asm__ volatile("rep stosq" : "+D"(chains), "+c"(count) : "a"(miss(kind)) : "memory");
    }
    return tables[kind][variant];
}

void lookup_emit_site(enum lookup_kind kind, enum variant variant, bool call)
{
    struct x86 *a = &code.hot;
    x86_move_value(a, RAX, (uint64_t)table(kind, variant) / 8);
    x86_move_narrow(a, WORD, RAX, RCX);
    (call ? x86_call_memory : x86_jump_memory)(a, indexed(REG_NONE, RAX, 8, 0));
}

static uint64_t address_of(uint64_t check)
{
    uint64_t negated;
    memcpy(&negated, (const void *)(check + CHECK_ADDRESS), sizeof negated);
    return -negated;
}

bool lookup_knows(enum lookup_kind kind, enum variant variant, uint64_t app_pc)
{
    for (uint64_t check = table(kind, variant)[app_pc % LOOKUP_CHAINS]; check != miss(kind);
         check = x86_jump_target(check + CHECK_NEXT))
        if (address_of(check) == app_pc)
            return true;
    return false;
}

uint64_t lookup_emit_check(uint64_t app_pc)
{
    struct x86 *a = &code.hot;
    a->cache_pc = (a->cache_pc + 15) & -16ull; /* which also keeps the last jump within a line */
    uint64_t check = a->cache_pc;
    x86_move_value64(a, RAX, -app_pc);
    x86_lea(a, RCX, indexed(RCX, RAX, 1, 0));
    x86_byte(a, SHORT_JRCXZ);
    x86_byte(a, check + CHECK_BYTES - (a->cache_pc + 1));
    x86_not(a, RAX);
    x86_lea(a, RCX, indexed(RCX, RAX, 1, 1));
    x86_jump(a, CC_ALWAYS, check);
    return check;
}

void lookup_publish(enum lookup_kind kind, enum variant variant, uint64_t app_pc, uint64_t check)
{
    _Atomic uint64_t *chain = &table(kind, variant)[app_pc % LOOKUP_CHAINS];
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
    uint64_t last = end - start > LOOKUP_CHAINS ? start + LOOKUP_CHAINS : end;
    for (int kind = 0; kind < LOOKUP_KINDS; kind++)
        for (int variant = 0; variant < VARIANTS; variant++)
            for (uint64_t app_pc = start; tables[kind][variant] && app_pc < last; app_pc++)
                remove_from_chain(&tables[kind][variant][app_pc % LOOKUP_CHAINS], miss(kind), start,
                                  end);
}
