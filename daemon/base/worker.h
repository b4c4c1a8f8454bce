/* worker.h - a thread that does a slow chore now and then, and when it is woken. */
#ifndef DAEMON_BASE_WORKER_H
#define DAEMON_BASE_WORKER_H

#include <stdint.h>

struct worker;

/* Returns how long to sleep before the next turn. */
typedef int64_t worker_chore(void *context);

/* The first turn starts at once. */
struct worker *worker_start(const char *name, worker_chore *chore, void *context);
/* Brings the next turn forward to at most delay_ns from now, also during a turn. Accepts NULL. */
void worker_wake(struct worker *w, int64_t delay_ns);
/* Waits for the current turn to end, and starts no other. w may still be woken, in vain. */
void worker_stop(struct worker *w);
void worker_free(struct worker *w);

#endif
