/* engine.h - what a session asks of whatever does the counting: the translator, the stepper or the
 * sampler. One engine serves a process and its descendants.
 *
 * The session calls an engine from one thread, and each call blocks until it is done. Engines have
 * threads of their own, from which they call the listener while holding no lock. */
#ifndef AGENT_ENGINE_H
#define AGENT_ENGINE_H

#include <stdbool.h>
#include <sys/types.h>

#include "agent/symbols/symbols.h"
#include "agent/tracer/tally.h"
#include "common/error.h"
#include "schema/options/options.h"

enum engine_state { ENGINE_OFF, ENGINE_ON, ENGINE_SAMPLING, ENGINE_STANDBY };

struct engine_status {
    enum engine_state state;
    char reason[256];            /* why it is in standby, or went native by itself; else empty */
    unsigned processes, threads; /* no processes: the target has ended */
    uint64_t memory_bytes;       /* added to the target now */
    int64_t longest_pause_ns;
};

/* What a program, or a rule on one of its functions, asks for. */
enum engine_request_kind {
    REQUEST_DUMP, /* text is the trigger, in Callgrind's words */
    REQUEST_ZERO,
    REQUEST_PRINT,     /* text is for the log */
    REQUEST_WARN,      /* the same, but from livegrind */
    REQUEST_BACKTRACE, /* the stack of the thread is for the log */
    REQUEST_MONITOR,   /* text is a monitor command */
    REQUEST_FORK,      /* pid is a new process, about to run its first instruction */
    REQUEST_EXEC,      /* pid has just become another program */
    REQUEST_EXIT,      /* pid is about to end; only with options.hold_exit */
};

struct engine_request {
    enum engine_request_kind kind;
    pid_t pid, tid;
    const char *text;
};

struct engine_listener {
    void *context;
    /* The status has changed. Must not block. */
    void (*changed)(void *context);
    /* The asking thread stands still until this returns, and the session may call the engine
     * meanwhile. Returns whether the request was understood. */
    bool (*request)(void *context, const struct engine_request *request);
};

struct engine_frame {
    struct place place;               /* where the function is now, or will return to */
    int64_t calls, cost[EVENT_COUNT]; /* cost since it was entered, where the engine knows it */
};

struct engine_stack {
    pid_t pid, tid;
    struct engine_frame *frames; /* outermost first */
    size_t depth;
};

/* Blocks as the engine cuts them, which may be longer than basic blocks. */
struct engine_blocks {
    uint64_t executed, distinct;
};

struct engine {
    const struct engine_ops *ops;
};

struct engine_ops {
    /* Switches a running target on, or changes its options. A failure leaves it as it was. The
     * session harvests first if the events change. The options are borrowed until the next call. */
    int (*on)(struct engine *e, const struct options *options, struct error *err);
    /* Instead of the first on(): the process waits to read a byte from the other end of go_fd, and
     * will then exec. Takes hold of it, writes the byte, and counts from the first instruction of
     * the new program. The caller reaps the process, once status() says that it has ended. */
    int (*launch)(struct engine *e, const struct options *options, int go_fd, struct error *err);
    /* Instead of the first on(), where ptrace is refused: the process has started the runtime by
     * itself, and waits in standby with its arena open as arena_fd. May be NULL. */
    int (*adopt)(struct engine *e, const struct options *options, int arena_fd, struct error *err);
    /* Stops counting, and keeps the counts. Native again, unless it must stay in standby. */
    int (*off)(struct engine *e, struct error *err);
    /* Adds all that was counted since the last harvest, also while off or after the target's end.
     * With a tally of NULL it is thrown away. `only` is one process, or 0 for all. */
    void (*harvest)(struct engine *e, pid_t only, struct tally *tally);
    void (*status)(struct engine *e, struct engine_status *status);
    /* Calls visit() with the stack of each thread. */
    int (*stacks)(struct engine *e, void (*visit)(void *context, const struct engine_stack *stack),
                  void *context, struct error *err);
    /* Adds the blocks of a process that is in the engine's hands to *blocks. May be NULL. */
    void (*count_blocks)(struct engine *e, pid_t pid, struct engine_blocks *blocks);
    /* Ends a process at once: with status 0 where it can be made to exit, and else by SIGKILL.
     * False if it is no part of the target. May be NULL. */
    bool (*kill)(struct engine *e, pid_t pid);
    /* Leaves the target native for good, and frees the engine. */
    void (*destroy)(struct engine *e);
};

/* None of these touches the target. They borrow symbols and copy the listener. */
struct engine *translator_new(pid_t pid, struct symbols *symbols, const struct engine_listener *l);
struct engine *stepper_new(pid_t pid, struct symbols *symbols, const struct engine_listener *l);
struct engine *sampler_new(pid_t pid, struct symbols *symbols, const struct engine_listener *l);

#endif
