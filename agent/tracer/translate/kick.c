/* kick.c - getting blocked threads out of the runtime. A signal would be seen by the program, so
 * each is stopped by ptrace, and resumes in the runtime knowing that its call was cut short. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "agent/tracer/translate/inject.h"
#include "common/clock.h"
#include "common/linux/proc.h"

#define KICK_PATIENCE_NS (20 * NS_PER_MS)

struct kick {
    const struct host *host;
    VECTOR(struct tracee) threads;
};

/* The last word of /proc/TID/syscall is the address that a blocked thread returns to. */
static bool waits_at(pid_t tid, uint64_t address, struct buffer *text)
{
    const char *last = proc_read(tid, "syscall", text) == 0 ? strrchr(text->data, ' ') : NULL;
    return last && strtoull(last, NULL, 16) == address;
}

static int kick_threads(void *context)
{
    struct kick *kick = context;
    const struct runtime_descriptor *d = &kick->host->image->descriptor;
    uint64_t runtime = kick->host->runtime;
    int rc = 0;
    /* One at a time, since each must be put right before it may run again. */
    for (struct tracee *t = kick->threads.items; t < kick->threads.items + kick->threads.count;
         t++) {
        int seized = tracee_seize(t, t->tid);
        rc = seized < 0 && seized != -ESRCH && seized != -EAGAIN ? seized : rc;
        tracee_fault_point("off-seized");
        if (!tracee_await(t, 1, clock_ns(CLOCK_MONOTONIC) + KICK_PATIENCE_NS))
            continue;
        struct user_regs_struct regs = t->regs;
        if (regs.rip == runtime + d->gate_done && (int64_t)regs.orig_rax >= 0) {
            regs.rip = runtime + d->gate_kicked;
            regs.orig_rax = -1;
            tracee_send(t, &regs, false);
        } else if (regs.rip >= runtime + d->gate_check && regs.rip < runtime + d->gate_done) {
            regs.rip = runtime + d->gate_refused;
            tracee_send(t, &regs, false);
        }
        tracee_release(t);
        tracee_fault_point("off-kicked");
    }
    return rc;
}

int inject_kick(const struct host *host)
{
    struct kick kick = { .host = host };
    struct pid_list threads = { 0 };
    struct buffer text = { 0 };
    proc_threads(host->pid, &threads);
    for (size_t i = 0; i < threads.pids.count; i++)
        if (waits_at(threads.pids.items[i], host->runtime + host->image->descriptor.gate_done,
                     &text))
            vector_push(&kick.threads, (struct tracee){ .tid = threads.pids.items[i] });

    int rc = kick.threads.count ? tracee_shielded(kick_threads, &kick) : 0;
    buffer_free(&text);
    vector_free(&threads.pids);
    vector_free(&kick.threads);
    return rc;
}
