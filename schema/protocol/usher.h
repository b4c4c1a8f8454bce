/* usher.h - livegrind-usher, through which an agent gets past Yama to a preloaded process.
 *
 * Under Yama a process may name one other, whose descendants may then trace it. The agent that will
 * want to does not exist yet, so the process names an usher: a small process of its own user that
 * starts livegrind-agent on request, and nothing else. It leaves when those that named it have.
 *
 *     target ── names ──> usher ── starts ──> agent <── agent.start ── livegrind on
 *
 * It listens on a process socket for itself, and on one for each process that has named it. A peer
 * of the same user sends one of these bytes. */
#ifndef SCHEMA_PROTOCOL_USHER_H
#define SCHEMA_PROTOCOL_USHER_H

#define USHER_SOCKET "livegrind-usher"

enum usher_request {
    USHER_FOLLOW = 'f', /* the peer has named it. It closes the connection once it has taken note */
    USHER_START = 's', /* a new agent sends its pid_t, and then has the connection as its starter */
};

enum { USHER_LISTENER_FD = 3 }; /* its own socket, with which it is started */

#endif
