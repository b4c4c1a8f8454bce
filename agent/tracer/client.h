/* client.h - what a program asks for by Valgrind's client requests (see agent/model/client.h), or
 * through a rule on one of its functions. The asking thread stands still meanwhile. */
#ifndef AGENT_CLIENT_H
#define AGENT_CLIENT_H

#include "agent/tracer/engine.h"

/* The thread that asks, and the engine that holds it. */
struct client {
    pid_t pid, tid;
    int memory_fd;
    enum valgrind_tool tool;
    bool counting;
    struct engine_listener listener;
    void *context;
    void (*set_counting)(void *context, bool counting);
};

/* Serves the request whose words are at an address, and returns what the program finds in rdx. An
 * engine sees to CLIENT_TOGGLE_COLLECT and CLIENT_RUNNING_ON_VALGRIND by itself. */
uint64_t client_serve(const struct client *c, uint64_t words_address, uint64_t default_result);
/* Dumps or zeroes, for a rule on the function at a place. */
void client_act(const struct client *c, struct symbols *symbols, enum function_action action,
                struct place function);

/* Reads a string of the program's, cut to fit. It is empty if it cannot be read. */
void client_read_text(int memory_fd, uint64_t address, char *text, size_t size);

#endif
