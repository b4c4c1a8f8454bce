/* family.h - the processes and threads of a sampled target, and their stacks. */
#ifndef AGENT_SAMPLE_FAMILY_H
#define AGENT_SAMPLE_FAMILY_H

#include "agent/tracer/sample/strata.h"
#include "common/table.h"

struct sampled_process {
    pid_t pid;
    int pidfd; /* -1 if it had ended before we heard of it */
    char *command;
    struct unwinder *unwinder; /* NULL until it is needed */
    int64_t maps_read_ns;
    struct strata *strata; /* NULL until the clocks have found it with heap frames */
    bool needs_halts;      /* it had those at their latest sample */
    uint64_t scan;         /* the last that found it */
};

/* What the scheduler has given to a thread so far. */
struct schedule {
    uint64_t cpu_ns, slices;
};

struct sampled_thread {
    pid_t tid;
    struct sampled_process *process;
    struct stack stack;   /* at its latest sample on a processor */
    struct stack asleep;  /* where it waited last */
    uint64_t asleep_at;   /* its count of time slices then */
    int64_t charged_ns;   /* its processor time that samples stand for already */
    int64_t owed_ns;      /* elapsed time that waits for its next sample */
    int64_t idle_cpu_ns;  /* its processor time when it was last checked for being dormant */
    struct schedule seen; /* by family_switches_per_ns() */
    unsigned idle_ticks;
    bool dormant, halting;
    uint64_t scan;
};

struct family {
    struct symbols *symbols;
    int epoll_fd;           /* borrowed; each process's end wakes it, with FAMILY_EVENT */
    struct table processes; /* uint64_t pid -> sampled_process * */
    struct table threads;   /* uint64_t tid -> sampled_thread * */
    uint64_t scan;
    bool hears_of_mappings; /* else they are read again from time to time */
};
enum { FAMILY_EVENT = 1 };

void family_init(struct family *f, struct symbols *symbols, int epoll_fd);
void family_free(struct family *f);

/* Each adds it if it is new. Both stay valid until the next scan. */
struct sampled_process *family_process(struct family *f, pid_t pid);
struct sampled_thread *family_thread(struct family *f, pid_t pid, pid_t tid);
/* NULL if it is not known. */
struct sampled_thread *family_find_thread(struct family *f, pid_t tid);
static inline struct sampled_process *family_process_at(const struct family *f, uint32_t row)
{
    return *(struct sampled_process **)table_value(&f->processes, row);
}
static inline struct sampled_thread *family_thread_at(const struct family *f, uint32_t row)
{
    return *(struct sampled_thread **)table_value(&f->threads, row);
}

/* Adds the threads that a process has now. */
void family_list_threads(struct family *f, struct sampled_process *p);
/* Finds new descendants and threads. Those that have ended are forgotten, but only after a call of
 * last_chance(), in which their last samples can still be named. */
void family_scan(struct family *f, void (*last_chance)(void *context), void *context);

struct unwinder *family_unwinder(struct family *f, struct sampled_process *p);
/* Mappings may have changed unseen: they are read again when they are needed. */
void family_forget_mappings(struct family *f);
void family_forked(struct family *f, pid_t parent, pid_t child);
void family_executed(struct family *f, pid_t pid, const char *name);
/* Whether the process has frames that can be read only while their thread stands still. */
bool family_has_heap_frames(struct family *f, struct sampled_process *p);
void family_read_heap_frames(struct family *f, const struct sampled_thread *t,
                             struct heap_stack *out);
/* `heap` may be NULL. */
void family_unwind(struct family *f, struct sampled_process *p,
                   const struct thread_snapshot *snapshot, const struct heap_stack *heap,
                   struct stack *stack);

enum thread_state { THREAD_RUNNING, THREAD_WAITING, THREAD_UNKNOWN };

/* Looks at a thread without touching it. With `unwind`, a waiting one gets its `asleep` stack. */
enum thread_state thread_observe(struct family *f, struct sampled_thread *t, bool unwind);
/* Its processor time so far; exact only while it is not running. */
int64_t thread_cpu_ns(pid_t tid);
/* How often the threads were switched, for their processor time, since the last call. */
double family_switches_per_ns(struct family *f);

#endif
