/* lookup.h - how an indirect jump or call finds its translation without leaving the cache.
 *
 * The low 16 bits of the target choose a chain of checks, each of which knows one address. Nothing
 * here touches the flags. The target is in rcx, which is parked, and no register is swapped.
 *
 *   site:   mov r9, table / 8           check:  mov r9, -address
 *           mov r9w, cx                         lea rcx, [rcx + r9]
 *           jmp [r9 * 8 + salt]                 jrcxz hit
 *                                       pass:   not r9 ; lea rcx, [rcx + r9 + 1]
 *                                               jmp next check, or the exit for a miss
 *
 * Calls have a check for each arc. So that one function's do not share a chain, each site adds a
 * salt: the low 16 bits of its ticket, by which the check then knows the site.
 *
 * Under the lock. */
#ifndef RUNTIME_LOOKUP_H
#define RUNTIME_LOOKUP_H

#include "agent/runtime/thread.h"

enum lookup_kind { LOOKUP_JUMP, LOOKUP_CALL, LOOKUP_KINDS };

enum {
    LOOKUP_SALTS = 1 << 12,
    LOOKUP_ALIGNMENT = sizeof(uint64_t) << 16,
    LOOKUP_RESERVE_BYTES = 5 * LOOKUP_ALIGNMENT, /* more than making a variant's tables takes */
};

static inline int32_t lookup_ticket(uint32_t site)
{
    return (int32_t)(site / LOOKUP_SALTS << 16 | site % LOOKUP_SALTS);
}

static inline uint32_t lookup_site_of(uint32_t ticket)
{
    return (ticket >> 16) * LOOKUP_SALTS + (uint16_t)ticket;
}

/* What is looked for. The site of a jump is SITE_NONE. */
struct lookup {
    enum lookup_kind kind;
    enum variant variant;
    uint32_t site;
    uint64_t app_pc;
};

void lookup_open(void);
/* Emits a site, which does not know app_pc. */
void lookup_emit_site(struct lookup wanted);
/* Emits one that does, but finds its ticket in area->site. It sets rcx itself. */
void lookup_emit_ticketed_site(struct lookup wanted);
bool lookup_knows(struct lookup wanted);
/* Emits a check, whose hit comes right after it. It is not used until lookup_publish(). */
uint64_t lookup_emit_check(struct lookup wanted);
/* Where a hit can still go on along the chain, while rcx and r9 are as it found them. */
uint64_t lookup_pass(uint64_t check);
void lookup_publish(struct lookup wanted, uint64_t check);
void lookup_remove_range(uint64_t start, uint64_t end);

#endif
