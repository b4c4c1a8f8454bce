/* paths.h - where a daemon and its files are.
 *
 *               LIVEGRIND_HOME   system                per user
 *     socket    DIR              /run/livegrind        $XDG_STATE_HOME/livegrind
 *     state     DIR              /var/lib/livegrind    $XDG_STATE_HOME/livegrind
 *     spool     DIR/spool        /var/spool/livegrind  $XDG_STATE_HOME/livegrind/spool
 *     config    DIR              /etc/livegrind        $XDG_CONFIG_HOME/livegrind
 *     cache     DIR/cache-UID    as per user           $XDG_CACHE_HOME/livegrind
 *
 * The per-user socket is not in XDG_RUNTIME_DIR, which goes away at logout while targets stay on.
 * This file needs only libc, and allocates nothing that it keeps. */
#ifndef SCHEMA_PROTOCOL_PATHS_H
#define SCHEMA_PROTOCOL_PATHS_H

#include <limits.h>
#include <stdbool.h>

#include "common/error.h"

#define PATHS_DATABASE "livegrind.db" /* in the state folder */

enum paths_scope { PATHS_HOME, PATHS_SYSTEM, PATHS_USER };

struct paths {
    enum paths_scope scope;
    char state[PATH_MAX], spool[PATH_MAX]; /* folders */
    char socket[PATH_MAX], config[PATH_MAX];
};

/* LIVEGRIND_HOME if set, else the system daemon if its socket exists, else the user's own. */
enum paths_scope paths_default_scope(void);
/* Whose configuration an administrator means: for root the system's, also before its first start.
 */
enum paths_scope paths_config_scope(void);
/* All paths come out absolute. Creates nothing. */
int paths_find(struct paths *paths, enum paths_scope scope, struct error *err);
/* Creates the state and spool folders where they are missing. */
int paths_create(const struct paths *paths, struct error *err);
/* A failure shows when a file is made there. */
void paths_create_config_folder(const struct paths *paths);
/* Both find this user's cache. The second creates it if it is missing. */
bool paths_find_cache(char out[PATH_MAX]);
bool paths_create_cache(char out[PATH_MAX]);

/* Connects to a Unix socket, or binds one, whatever the length of its path. `flags` may hold
 * SOCK_NONBLOCK. They return a close-on-exec descriptor, or -errno. */
int paths_connect(const char *socket_path, int flags);
int paths_bind(const char *socket_path, int flags);

/* The path of a program that was built or installed beside the running one. */
int paths_sibling(const char *name, char out[PATH_MAX], struct error *err);

#endif
