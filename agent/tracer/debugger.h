/* debugger.h - stopping and stepping a translated process, in the program's own terms. Nothing is
 * written to its code and nothing traces it, so it runs on whatever happens to the debugger. */
#ifndef AGENT_DEBUGGER_H
#define AGENT_DEBUGGER_H

#include <sys/user.h>

#include "agent/tracer/engine.h"

struct debugger;

enum debugger_cause {
    DEBUGGER_HALTED,
    DEBUGGER_BREAKPOINT, /* before the instruction at the breakpoint */
    DEBUGGER_STEPPED,
    DEBUGGER_FAULT,  /* `signal` is delivered when the thread resumes */
    DEBUGGER_EXITED, /* the process has ended, exec'd or gone native */
};

struct debugger_stop {
    enum debugger_cause cause;
    pid_t tid;
    int signal, exit_status; /* exit_status is -1 if unknown */
};

/* Halts every thread of pid, a process of this translator, which enters standby if it was off and
 * stays translated until debugger_close(). Call these two on the session's thread; the others
 * on any one thread. The engine's own calls keep working at every stop. */
int debugger_open(struct engine *translator, pid_t pid, struct debugger **out, struct error *err);
/* Removes the breakpoints and lets the program run on. Accepts NULL. */
void debugger_close(struct debugger *d);

/* Lets all threads run; or, with a step_tid, lets only that one execute one instruction. */
void debugger_resume(struct debugger *d, pid_t step_tid);
/* Asks a running program to stop: debugger_wait() then reports DEBUGGER_HALTED. */
void debugger_halt(struct debugger *d);
/* True once a thread has stopped and all others are halted too; false after timeout_ms. */
bool debugger_wait(struct debugger *d, int timeout_ms, struct debugger_stop *stop);

/* These need a halted program. They return 0 or -errno. */
size_t debugger_threads(struct debugger *d, pid_t *tids, size_t capacity);
int debugger_get_registers(struct debugger *d, pid_t tid, struct user_regs_struct *general,
                           struct user_fpregs_struct *fp);
int debugger_set_registers(struct debugger *d, pid_t tid, const struct user_regs_struct *general,
                           const struct user_fpregs_struct *fp);
int debugger_set_breakpoint(struct debugger *d, uint64_t app_pc, bool present);

#endif
