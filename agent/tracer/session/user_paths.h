/* user_paths.h - the files that the user names, as they are meant in the user's own process.
 *
 * /dev/stdout, /dev/fd/63 and /proc/self/fd/3 mean other things to an agent: its libraries, or the
 * target's memory. So every path from an option is opened here. Each is first resolved while its
 * owner, the process that gave it, still waits; what it needs of the owner (a descriptor, the
 * working directory, the terminal) is then held. After user_paths_seal() nothing more is taken. */
#ifndef AGENT_SESSION_USER_PATHS_H
#define AGENT_SESSION_USER_PATHS_H

#include <stdbool.h>
#include <sys/types.h>

#include "common/buffer.h"
#include "common/error.h"
#include "common/memory.h"

struct user_paths {
    pid_t owner;     /* 0 once sealed */
    char *directory; /* the name of the working directory, for messages */
    VECTOR(struct held_path {
        char name[24]; /* as below /proc/PID: "fd/1", "cwd"; or "tty" */
        int fd;
        bool stream; /* open for writing, and no directory */
    })
    held;
};

void user_paths_init(struct user_paths *u, pid_t owner);
/* Also leaves the working directory, so as to keep no file system busy. */
void user_paths_seal(struct user_paths *u);
/* Lets the readers at the other ends see the end of their input. */
void user_paths_close_streams(struct user_paths *u);

/* Takes what the path will need, and fails if it could not be written. Leaves no file behind. */
int user_paths_prepare(struct user_paths *u, const char *path, struct error *err);
/* Whether it is a descriptor, a pipe or a device, which has no numbered neighbours. */
bool user_paths_is_stream(struct user_paths *u, const char *path);
/* Opens it for writing, with O_TRUNC, O_APPEND or both. Returns a descriptor for the caller. */
int user_paths_open(struct user_paths *u, const char *path, int how, mode_t mode,
                    struct error *err);
/* Writes a private file from its start (O_TRUNC) or its end (O_APPEND). */
int user_paths_write(struct user_paths *u, const char *path, int how, const struct buffer *bytes,
                     struct error *err);
/* A name for it that is the same to every process, or NULL. The caller frees it. */
char *user_paths_real(struct user_paths *u, const char *path);

#endif
