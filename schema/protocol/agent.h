/* agent.h - the descriptors with which livegrind-agent is started. See docs/internals/agent.md. */
#ifndef SCHEMA_PROTOCOL_AGENT_H
#define SCHEMA_PROTOCOL_AGENT_H

enum {
    AGENT_STARTER_FD = 3, /* a socket to whoever started it, who sends the agent.* requests */
    AGENT_GO_FD,          /* a launched or preloaded program waits at the other end */
    AGENT_LOG_FD,         /* where a launched program's log goes */
    AGENT_FD_LIMIT,
    AGENT_CLAIM_FD = AGENT_STARTER_FD, /* from a preloaded process, which is no starter */
};

#endif
