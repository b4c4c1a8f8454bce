/* locate.h - finds the files behind a target's code. The target chooses every path and what lies
 * there, so a path is resolved inside the target's root, only regular files are opened, and what
 * was opened is checked to be what was looked for. Descriptors are the caller's; -1 is none. */
#ifndef AGENT_SYMBOLS_LOCATE_H
#define AGENT_SYMBOLS_LOCATE_H

#include "agent/symbols/image.h"

/* The root directory of a thread. */
int locate_root(pid_t tid);
/* Like open(path, O_PATH | flags) for a process with that root; -1 stands for our own. */
int locate_in_root(int root_fd, const char *path, int flags);
/* Opens a regular file for reading. */
int locate_regular(int root_fd, const char *path, int flags);

/* The very file that is mapped, even if it has been deleted or replaced. */
int locate_mapped_file(pid_t tid, const struct mapping *mapping);
/* A copy of what the process has mapped of that file, or of the vDSO, laid out as in the file.
 * Only for ELF. */
int locate_in_memory(pid_t tid, const struct mapping *mapping, uint64_t *copied_from);

struct debug_search {
    const char *path; /* of the object */
    const struct wire_identity *identity;
    int root_fd;                    /* tried before our own root */
    const char *const *directories; /* searched like /usr/lib/debug; ends with NULL */
    const char *alias;              /* the path to show instead, or NULL */
};

/* Fills in the separate debug file and the one it shares DWARF with, where they are found. */
void locate_debug_files(struct symbols *s, const struct debug_search *search, int fds[FILE_COUNT]);
/* Calls back with each .dwp or .dwo file that may hold split units of the object, and then closes
 * it. `names` is the value of ASK_SPLIT_NAMES. */
void locate_split_files(const struct debug_search *search, struct wire_item names,
                        void (*take)(int fd, void *context), void *context);
/* Like locate_debug_files(), from the servers in DEBUGINFOD_URLS. */
void locate_debug_downloads(struct symbols *s, const char *build_id, int fds[FILE_COUNT]);

#endif
