/* relay.h - stands in for the daemon when a command reads from a hub, so that commands need no HTTP
 * or TLS of their own. It runs as their child, with their LIVEGRIND_TOKEN and LIVEGRIND_CA_FILE. */
#ifndef DAEMON_FLEET_RELAY_H
#define DAEMON_FLEET_RELAY_H

/* Answers the requests on the socket `fd` until it closes. Returns 0. */
int relay_serve(const char *url, int fd);

#endif
