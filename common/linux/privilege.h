/* privilege.h - what an exec would load, and whether it would gain privileges. The kernel withholds
 * those from a traced process without a word, so such a program must be refused or left native.
 *
 * The arguments are those of execveat() in thread `tid`: `directory` is a descriptor of that
 * thread, or AT_FDCWD, and `flags` may have AT_EMPTY_PATH and AT_SYMLINK_NOFOLLOW. */
#ifndef COMMON_LINUX_PRIVILEGE_H
#define COMMON_LINUX_PRIVILEGE_H

#include <stdbool.h>
#include <sys/types.h>

struct exec_preview {
    /* "is setuid", "is setgid" or "has file capabilities"; NULL if nothing is gained, as under
     * no_new_privs, on a nosuid mount, or by a thread that has it all already. */
    const char *privilege;
    bool script; /* the rest then describes its interpreter, which is what the kernel goes by */
    bool is_32_bit;
};

/* All zeroes if there is no such file. */
struct exec_preview privilege_preview_exec(pid_t tid, int directory, const char *path, int flags);

#endif
