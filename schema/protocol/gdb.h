/* gdb.h - the way from gdb to an agent: an abstract socket named after the agent, past the daemon,
 * so that the agent alone decides who may debug. After a greeting and a welcome, the bytes are
 * those of gdb's remote protocol. Needs only libc. */
#ifndef SCHEMA_PROTOCOL_GDB_H
#define SCHEMA_PROTOCOL_GDB_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/error.h"

enum { GDB_LINK_VERSION = 1 };

struct gdb_greeting {
    uint32_t version;
    int32_t pid;
};

struct gdb_welcome {
    struct error refusal; /* its code is 0 if the process is now halted for gdb */
};

/* For an agent: returns its listening, non-blocking socket, or -errno. */
int gdb_listen(void);
/* Sends all the bytes. False if the peer has gone, or takes none for two seconds. */
bool gdb_send(int fd, const void *bytes, size_t size);

/* The agent that serves pid, which may be a descendant of its target; 0 if there is none. */
pid_t gdb_find_agent(pid_t pid);
/* Halts pid, and carries bytes between its agent and gdb, which is at the other end of standard
 * input and output, until one of them hangs up. This is "target remote | vgdb". */
int gdb_relay(pid_t pid, struct error *err);

#endif
