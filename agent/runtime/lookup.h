/* lookup.h - how an indirect jump or call finds its translation without leaving the cache.
 *
 * The low 14 bits of the target choose a chain of checks, each of which knows one address. Nothing
 * here touches the flags. The target is in rcx, which is parked, and no register is swapped.
 *
 *   site:   mov r9, table / 2           check:  mov r9, -address
 *           lea r9w, [(rcx + salt) * 4]         lea rcx, [rcx + r9]
 *           jmp [r9 * 2]                        jrcxz hit
 *                                       pass:   not r9 ; lea rcx, [rcx + r9 + 1]
 *                                               jmp next check, or the exit for a miss
 *
 * Calls have a check for each arc. So that one function's do not share a chain, the site's number
 * is the salt. The tables are small because a thread that has just been switched on waits while
 * they are filled.
 *
 * Under the lock. */
#ifndef RUNTIME_LOOKUP_H
#define RUNTIME_LOOKUP_H

#include "agent/runtime/thread.h"

enum lookup_kind { LOOKUP_JUMP, LOOKUP_CALL, LOOKUP_KINDS };

enum {
    LOOKUP_CHAINS = 1 << 14,
    LOOKUP_TABLE_BYTES = LOOKUP_CHAINS * sizeof(uint64_t),
    LOOKUP_RESERVE_BYTES = 5 * LOOKUP_TABLE_BYTES, /* more than making a variant's tables takes */
};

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
/* Emits one that does, but stands in for the site in area->site. It sets rcx itself. */
void lookup_emit_relay(struct lookup wanted);
bool lookup_knows(struct lookup wanted);
/* Emits a check, whose hit comes right after it. It is not used until lookup_publish(). */
uint64_t lookup_emit_check(struct lookup wanted);
/* Where a hit can still go on along the chain, while rcx and r9 are as it found them. */
uint64_t lookup_pass(uint64_t check);
void lookup_publish(struct lookup wanted, uint64_t check);
void lookup_remove_range(uint64_t start, uint64_t end);

#endif
