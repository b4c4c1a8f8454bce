/* lock.h - a mutex that knows its holder, so that one who died with it can be found out. */
#ifndef AGENT_RUNTIME_SYS_LOCK_H
#define AGENT_RUNTIME_SYS_LOCK_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* 0 while it is free. */
typedef _Atomic uint32_t lock_word;

/* `holder` is any number but 0. */
void lock_acquire(lock_word *lock, uint32_t holder);
void lock_release(lock_word *lock);
/* Takes the lock over if `holder`, who is dead, has it. Else wakes whomever it did not get to. */
bool lock_inherit(lock_word *lock, uint32_t holder);

#endif
