/* seize.h - taking hold of a thread, and waiting for it, while another thread may exec.
 *
 * An exec holds a lock until the process's other threads are gone, and a traced thread is gone only
 * when its tracer has waited for it. PTRACE_SEIZE needs the same lock, so the tracer and the
 * process could wait for each other for ever. */
#ifndef AGENT_TRACER_SEIZE_H
#define AGENT_TRACER_SEIZE_H

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>
#include <time.h>

/* Traces a thread, and starts to stop it. Returns 0 or -errno. After -EAGAIN an exec is under way:
 * serve the threads that are held before trying again. After -ESTALE the thread's own exec has
 * ended meanwhile: it is traced, and runs on under its process's id. It neither allocates nor takes
 * a lock. */
int seize_thread(pid_t tid, long ptrace_options);

/* Between its beginning and its end, the calling thread's waits are interrupted now and then. */
struct impatience {
    timer_t timer;
    bool timed;
    sigset_t mask_before;
};

struct impatience impatience_begin(void);
void impatience_end(const struct impatience *impatience);

/* Waits for a traced thread's next stop, and is false if the thread has ended. The caller must be
 * impatient: when another thread's exec kills a process's first thread, the kernel reports nothing
 * under that id, and does not wake whoever waits for it. */
bool seize_await_stop(pid_t tid, int *status);

#endif
