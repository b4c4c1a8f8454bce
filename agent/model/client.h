/* client.h - the numbers of the client requests that a program built with Valgrind's headers makes.
 */
#ifndef AGENT_MODEL_CLIENT_H
#define AGENT_MODEL_CLIENT_H

#include <stdbool.h>
#include <stdint.h>

enum client_request {
    CLIENT_RUNNING_ON_VALGRIND = 0x1001,
    CLIENT_MONITOR = 0x1202,
    CLIENT_PRINTF = 0x1403,
    CLIENT_PRINTF_BACKTRACE = 0x1404,
    CLIENT_CACHEGRIND_START = 0x43470000,
    CLIENT_CACHEGRIND_STOP = 0x43470001,
    CLIENT_DUMP = 0x43540000,
    CLIENT_ZERO = 0x43540001,
    CLIENT_TOGGLE_COLLECT = 0x43540002,
    CLIENT_DUMP_WITH_TEXT = 0x43540003,
    CLIENT_START = 0x43540004,
    CLIENT_STOP = 0x43540005,
};

/* Programs make many that are meant for other tools, and the agent is not troubled with those. */
static inline bool client_request_is_known(uint64_t request)
{
    return request == CLIENT_MONITOR || request == CLIENT_PRINTF ||
           request == CLIENT_PRINTF_BACKTRACE ||
           (request >= CLIENT_CACHEGRIND_START && request <= CLIENT_CACHEGRIND_STOP) ||
           (request >= CLIENT_DUMP && request <= CLIENT_STOP);
}

#endif
