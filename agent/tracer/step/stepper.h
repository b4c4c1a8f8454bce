/* stepper.h - the step engine's own state. Private to agent/tracer/step/.
 *
 * While it is on, one tracer thread holds every thread of the target under ptrace. It steps each
 * ordinary instruction, and lets a system call run from its entry stop to its exit stop, since a
 * step over it would force a SIGTRAP while the program's own signal mask is in place.
 *
 * `lock` guards everything. The tracer holds it except while it waits, or calls the listener. */
#ifndef AGENT_STEP_STEPPER_H
#define AGENT_STEP_STEPPER_H

#include <pthread.h>

#include "agent/tracer/engine.h"
#include "agent/tracer/step/graph.h"
#include "agent/tracer/step/pins.h"
#include "agent/tracer/step/simulator.h"
#include "agent/tracer/step/trap.h"
#include "agent/tracer/transfer.h"

/* Kept for as long as it lives, also while the engine is off. */
struct stepped_process {
    pid_t pid;
    int pidfd, memory_fd;
    char *command;
    struct process_pins pins;
    struct space space;
    struct stack_pool pool;
    char *gap;             /* why it has gone native by itself, or NULL */
    unsigned thread_count; /* of those that are traced */
    bool exiting;          /* its last traced thread has ended */
    bool leaving;          /* each thread is detached at its next stop */
    bool before_exec;      /* launched, and not yet the program that is to be counted */
};

enum thread_mode {
    THREAD_STOPPING, /* seized or new; its first stop is to come */
    THREAD_STEPPING,
    THREAD_ENTERING, /* runs until the kernel is entered, by `insn` or by a restart */
    THREAD_IN_KERNEL,
    THREAD_SIGNALLED, /* takes a signal, and stops again before any instruction */
    THREAD_HELD,      /* left in its stop until the steps of the others are over */
};

struct stepped_thread {
    pid_t tid;
    struct stepped_process *process;
    enum thread_mode mode;
    struct user_regs_struct regs; /* at its last stop */
    struct trap trap;
    struct thread_pins pins;
    bool interrupted; /* by us, since it last ran an instruction */
    bool in_flight;   /* insn has been started, and is not counted yet */
    bool suspended;   /* insn has been counted, and has lanes left to do */
    struct instruction insn;
    struct location at;  /* of insn */
    int64_t system_call; /* the number of the one in progress, or -1 */
    int64_t entry_ns, entry_cpu_ns;
    struct transfer *transfer; /* that a stop has cut short, and that is being finished; or NULL */
    struct simulator *simulator;
    struct graph graph;
};

/* What waitpid() said. */
struct stop {
    pid_t tid;
    int status;
};

struct stepper {
    struct engine engine;
    pid_t pid;
    struct symbols *symbols;
    struct engine_listener listener;
    struct options options; /* a shallow copy, for the session's may change under the tracer */

    pthread_mutex_t lock;
    pthread_cond_t progress;
    pthread_t tracer;
    bool joinable, tracing;
    bool must_seize; /* the tracer is to take hold of every thread that it lacks */
    struct error seize_failure;
    bool must_leave; /* the tracer is to interrupt the threads of processes that are leaving */
    bool hurried;    /* the engine is ending, and transfers are left short */
    bool asking;     /* the tracer is in the listener */
    bool changed;    /* the listener has yet to hear of it */

    bool counting; /* else threads are stepped only to see the program ask for it */
    char reason[256];
    int64_t longest_pause_ns;
    uint64_t blocks;
    struct tally tally; /* since the last harvest */
    VECTOR(struct stepped_process *) processes;
    VECTOR(struct stepped_thread *) threads;
    VECTOR(struct stop) stops; /* taken from the kernel and not yet handled */
};

/* tasks.c */
struct stepped_process *stepper_add_process(struct stepper *s, pid_t pid);
/* Reads again what an exec, or a time spent off, may have changed. */
void stepper_refresh_process(struct stepped_process *process);
bool stepper_process_has_ended(const struct stepped_process *process);
/* Forgets those that have ended and are not traced; with `all`, every one. */
void stepper_prune_processes(struct stepper *s, bool all);
struct stepped_thread *stepper_add_thread(struct stepper *s, struct stepped_process *p, pid_t tid);
struct stepped_thread *stepper_find_thread(const struct stepper *s, pid_t tid);
void stepper_remove_thread(struct stepper *s, struct stepped_thread *t);
/* Empties the thread's frames and simulators, and applies the present options. */
void stepper_reset_thread(struct stepper *s, struct stepped_thread *t);
/* The same for all, and for the stacks that wait. */
void stepper_reset_threads(struct stepper *s);
/* Seizes every thread of the known processes and their descendants, and asks them to stop. */
void stepper_seize(struct stepper *s);
/* Whether all threads that are still traced only stay to finish a transfer. */
bool stepper_only_lingers(const struct stepper *s);
/* Sends a process native, or all of them for NULL. A reason makes that a gap in the profile. */
void stepper_leave(struct stepper *s, struct stepped_process *process, const char *reason);

/* harvest.c: moves the counts of one process, or of all for 0, into a tally or, for NULL, away. */
void stepper_harvest(struct stepper *s, pid_t only, struct tally *into);

/* follow.c: handles the stops of all threads until none is traced. */
void stepper_follow(struct stepper *s);

/* count.c */
/* Reads the instruction at the thread's rip. */
void count_prepare(struct stepper *s, struct stepped_thread *t);
/* Counts that instruction, which has run. */
void count_instruction(struct stepper *s, struct stepped_thread *t);
/* At the first instruction of a signal handler, and after its rt_sigreturn. */
void count_handler_entry(struct stepped_thread *t);
void count_handler_exit(struct stepped_thread *t);

/* kernel.c */
/* Why the thread must be native for its next instruction, or NULL. */
const char *kernel_obstacle(const struct stepped_thread *t);
/* Whether its registers are those of a system call that sets SIGTRAP to SIG_IGN. */
bool kernel_starts_ignoring_trap(const struct stepped_thread *t);
/* Of the fork, vfork or clone that it is in. */
bool kernel_clones_onto_new_stack(const struct stepped_thread *t);
void kernel_enter(struct stepper *s, struct stepped_thread *t);
void kernel_exit(struct stepper *s, struct stepped_thread *t);
/* Undoes what being traced did to the result of the system call that the thread has just left. */
void kernel_mend_result(struct stepped_thread *t);
/* Ends a transfer early, as the signal whose handler is about to run would have. */
void kernel_end_transfer(struct stepped_thread *t);

/* requests.c. These drop the lock while the session is asked. */
bool request_ask(struct stepper *s, enum engine_request_kind kind, const struct stepped_thread *t,
                 const char *text);
/* Serves the client request at the thread's rip, and moves it past. */
void request_serve_client(struct stepper *s, struct stepped_thread *t);
/* Acts on the rules that the thread's last instruction has fired. */
void request_serve_triggers(struct stepper *s, struct stepped_thread *t);

#endif
