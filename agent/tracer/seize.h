/* seize.h - taking hold of one thread of a process whose other threads may be held already.
 *
 * An exec holds a lock until the process's other threads are gone, and a traced thread is gone only
 * when its tracer has waited for it. PTRACE_SEIZE needs the same lock, so the tracer and the
 * process could wait for each other for ever. */
#ifndef AGENT_TRACER_SEIZE_H
#define AGENT_TRACER_SEIZE_H

#include <sys/types.h>

/* Traces a thread, and starts to stop it. Returns 0 or -errno. After -EAGAIN an exec is under way:
 * serve the threads that are held before trying again. After -ESTALE the thread's own exec has
 * ended meanwhile: it is traced, and runs on under its process's id. It neither allocates nor takes
 * a lock. */
int seize_thread(pid_t tid, long ptrace_options);

#endif
