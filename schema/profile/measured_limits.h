/* measured_limits.h - what the runtime and a profile agree on about measured calls. Freestanding.
 * Stored profiles depend on the numbers of the kinds and flags. */
#ifndef SCHEMA_PROFILE_MEASURED_LIMITS_H
#define SCHEMA_PROFILE_MEASURED_LIMITS_H

enum {
    MEASURED_SLOWEST = 20,
    MEASURED_DRAWN = 7,
    MEASURED_MAX_KEYS = 10000, /* of a function, in a profile */
    KEY_MAX_BYTES = 1024,
};

enum call_wait_kind {
    WAIT_SYSCALL,  /* a system call that is not known to have slept */
    WAIT_SLEEP,    /* one that did */
    WAIT_SWITCHED, /* its fiber, goroutine or coroutine was switched out */
    WAIT_STALLED,  /* it slept outside any system call: for a page, or stopped by a signal */
    WAIT_KINDS,
};

enum kept_flag {
    KEPT_TIMELINE = 1 << 0,
    KEPT_WRAPPED = 1 << 1,   /* the timeline has only its last calls */
    KEPT_PATHS_CUT = 1 << 2, /* some paths are charged to their callers */
};

#endif
