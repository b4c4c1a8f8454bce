/* stub.h - answers gdb's packets about one translated process, in all-stop mode. It does no input
 * or output of its own: bytes go in through stub_receive(), and come out in `output`. */
#ifndef AGENT_GDB_STUB_H
#define AGENT_GDB_STUB_H

#include "agent/tracer/debugger.h"
#include "agent/tracer/gdb/packet.h"

struct stub {
    /* Set by the caller, who keeps them. */
    struct debugger *debugger; /* of a halted process; NULL once that is gone */
    pid_t pid;
    /* Carries out a monitor command, and appends what it prints. */
    void (*monitor)(void *context, const char *line, struct buffer *printed);
    void *context;

    struct buffer output; /* for the caller to send and empty */
    bool running;         /* the caller is to call stub_poll() every so often */
    bool finished;        /* gdb has detached, or been told that the process has ended */

    struct packet_reader reader;
    struct buffer reply;
    struct debugger_stop stop;
    pid_t chosen_tid; /* whose registers are meant */
    bool without_acks;
    bool interrupted;
};

void stub_receive(struct stub *stub, const char *bytes, size_t size);
/* Tells gdb if the running program has stopped. */
void stub_poll(struct stub *stub, int timeout_ms);
/* The debugger is about to be closed. Tells a gdb that is waiting. */
void stub_lose_process(struct stub *stub);
void stub_free(struct stub *stub);

#endif
