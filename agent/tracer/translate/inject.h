/* inject.h - putting the runtime into a process, and its threads into the runtime. */
#ifndef AGENT_TRANSLATE_INJECT_H
#define AGENT_TRANSLATE_INJECT_H

#include "agent/loader/image.h"
#include "agent/tracer/translate/tracee.h"
#include "common/linux/maps.h"

/* A process, as far as its present program goes. */
struct host {
    pid_t pid;
    int memory_fd; /* negative where it cannot be opened */
    struct maps maps;
    uint64_t runtime;   /* where the image is; 0 if it has none */
    bool extras_denied; /* see struct control */
    const struct image *image;
};

/* Reads the mappings and looks for the runtime. Changes nothing. Close it after a failure too. */
int host_open(struct host *host, pid_t pid, const struct image *image, struct error *err);
void host_close(struct host *host);
/* Whether the program that was opened has gone, by exit or exec. */
bool host_has_changed(const struct host *host);

/* Reads or writes a field of the runtime's struct control. */
#define HOST_CONTROL(host, field) \
    ((host)->runtime + (host)->image->descriptor.control + offsetof(struct control, field))
uint32_t host_read_word(const struct host *host, uint64_t address);
/* The live agent, other than this one, that holds the process; or 0. */
pid_t host_rival(const struct host *host);
/* Records this agent as the one that holds it, or none. */
void host_claim(const struct host *host, bool held);

/* Stops every thread, and sends it into the runtime, where the first opens an arena and waits for
 * its adoption. -EAGAIN means that a later try may succeed. A failure leaves the program as it was.
 */
int inject(struct host *host, struct error *err);
/* The same for the one thread of a new program, which the calling thread has stopped. */
int inject_stopped(struct host *host, struct tracee *thread, struct error *err);

/* Wakes the threads that are blocked in a system call made from the runtime, so that they see that
 * they are to leave. Returns 0, or -errno if they cannot be traced. */
int inject_kick(const struct host *host);

#endif
