/* process_socket.h - abstract sockets that are named after a process: KIND/PID/STARTTIME. Anyone
 * can bind any name, so whoever connects must judge the peer. Needs only libc, and allocates
 * nothing. */
#ifndef SCHEMA_PROTOCOL_PROCESS_SOCKET_H
#define SCHEMA_PROTOCOL_PROCESS_SOCKET_H

#include <sys/socket.h>

/* Each returns a non-blocking, close-on-exec socket, or -errno. */
int process_socket_listen(const char *kind, pid_t pid);
int process_socket_connect(const char *kind, pid_t pid, struct ucred *peer);

#endif
