/* server.h - lets one gdb at a time debug a process of the session, over the socket of
 * schema/protocol/gdb.h. All of it runs on the session's loop. */
#ifndef AGENT_GDB_SERVER_H
#define AGENT_GDB_SERVER_H

struct session;
struct gdb_server;

/* Returns NULL if the socket cannot be had; the session does without. It lasts as long as the
 * agent. */
struct gdb_server *gdb_server_start(struct session *session);
/* Call before the engine is switched off for good. Ends the debugging, if any. Accepts NULL. */
void gdb_server_let_go(struct gdb_server *server);

#endif
