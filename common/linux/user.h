/* user.h - users, by name and by number. */
#ifndef COMMON_LINUX_USER_H
#define COMMON_LINUX_USER_H

#include <stdbool.h>
#include <sys/types.h>

/* From a name or a number. */
bool user_find(const char *text, uid_t *uid);
/* The name, or else the number. */
struct user_name {
    char text[64];
} user_name(uid_t uid);

#endif
