/* lookup.h - how an indirect jump or call finds its translation without leaving the cache.
 *
 * The low 16 bits of the target choose a chain of checks, each of which knows one address. Nothing
 * here touches the flags. The target is in rcx, and rcx and rax are spilled.
 *
 *   site:   mov rax, table / 8          check:  mov rax, -address
 *           mov ax, cx                          lea rcx, [rcx + rax]
 *           jmp [rax * 8]                       jrcxz hit
 *                                               not rax ; lea rcx, [rcx + rax + 1]
 *                                               jmp next check, or the exit for a miss
 * Under the lock. */
#ifndef RUNTIME_LOOKUP_H
#define RUNTIME_LOOKUP_H

#include "agent/runtime/thread.h"

enum lookup_kind { LOOKUP_JUMP, LOOKUP_CALL, LOOKUP_KINDS };

enum {
    LOOKUP_CHAINS = 1 << 16,
    LOOKUP_TABLE_BYTES = LOOKUP_CHAINS * sizeof(uint64_t),
    LOOKUP_RESERVE_BYTES =
        3 * LOOKUP_TABLE_BYTES, /* the most that making a variant's tables takes */
};

void lookup_open(void);
/* Emits the site, which ends in a call or a jump. */
void lookup_emit_site(enum lookup_kind kind, enum variant variant, bool call);
bool lookup_knows(enum lookup_kind kind, enum variant variant, uint64_t app_pc);
/* Emits a check, whose hit comes right after it. It is not used until lookup_publish(). */
uint64_t lookup_emit_check(uint64_t app_pc);
void lookup_publish(enum lookup_kind kind, enum variant variant, uint64_t app_pc, uint64_t check);
void lookup_remove_range(uint64_t start, uint64_t end);

#endif
