#include "common/linux/user.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ENTRY_SIZE 16384

bool user_find(const char *text, uid_t *uid)
{
    char storage[ENTRY_SIZE];
    struct passwd entry, *found = NULL;
    getpwnam_r(text, &entry, storage, sizeof storage, &found);
    unsigned long number = strtoul(text, NULL, 10);
    *uid = found ? found->pw_uid : (uid_t)number;
    return found || (*text && !text[strspn(text, "0123456789")] && number < (uid_t)-1);
}

struct user_name user_name(uid_t uid)
{
    char storage[ENTRY_SIZE];
    struct passwd entry, *found = NULL;
    struct user_name name;
    getpwuid_r(uid, &entry, storage, sizeof storage, &found);
    if (found)
        snprintf(name.text, sizeof name.text, "%s", found->pw_name);
    else
        snprintf(name.text, sizeof name.text, "%u", uid);
    return name;
}
