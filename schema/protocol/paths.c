#include "schema/protocol/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define SOCKET_NAME "livegrind.sock"
#define CONFIG_NAME "livegrind.conf"
#define SYSTEM_CONFIG_FOLDER "/etc/livegrind"
#define SYSTEM_SOCKET "/run/livegrind/" SOCKET_NAME

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool join(char out[PATH_MAX], const char *folder, const char *name)
{
    return snprintf(out, PATH_MAX, "%s/%s", folder, name) < PATH_MAX;
}

enum paths_scope paths_default_scope(void)
{
    if (variable("LIVEGRIND_HOME"))
        return PATHS_HOME;
    return access(SYSTEM_SOCKET, F_OK) == 0 ? PATHS_SYSTEM : PATHS_USER;
}

enum paths_scope paths_config_scope(void)
{
    enum paths_scope scope = paths_default_scope();
    bool administers = geteuid() == 0 && access(SYSTEM_CONFIG_FOLDER, F_OK) == 0;
    return scope == PATHS_USER && administers ? PATHS_SYSTEM : scope;
}

/* sudo and su may leave HOME pointing at another user's folder. */
static const char *home_folder(void)
{
    struct stat status;
    const char *home = variable("HOME");
    if (home && *home == '/' && stat(home, &status) == 0 && status.st_uid == geteuid())
        return home;
    const struct passwd *user = getpwuid(geteuid());
    return user ? user->pw_dir : home;
}

static bool xdg_folder(char out[PATH_MAX], const char *name, const char *under_home)
{
    const char *folder = variable(name);
    if (folder && *folder == '/')
        return join(out, folder, "livegrind");
    const char *home = home_folder();
    return home && snprintf(out, PATH_MAX, "%s/%s/livegrind", home, under_home) < PATH_MAX;
}

static bool absolute(char out[PATH_MAX], const char *path)
{
    char current[PATH_MAX];
    if (*path == '/')
        return join(out, "", path + 1);
    return getcwd(current, sizeof current) && join(out, current, path);
}

int paths_find(struct paths *paths, enum paths_scope scope, struct error *err)
{
    paths->scope = scope;
    if (scope == PATHS_SYSTEM) {
        join(paths->state, "/var/lib", "livegrind");
        join(paths->spool, "/var/spool", "livegrind");
        join(paths->config, SYSTEM_CONFIG_FOLDER, CONFIG_NAME);
        join(paths->socket, "/run/livegrind", SOCKET_NAME);
        return 0;
    }
    char config[PATH_MAX];
    const char *home = variable("LIVEGRIND_HOME");
    bool found = scope == PATHS_HOME
                     ? home && absolute(paths->state, home) && absolute(config, home)
                     : xdg_folder(paths->state, "XDG_STATE_HOME", ".local/state") &&
                           xdg_folder(config, "XDG_CONFIG_HOME", ".config");
    if (!found || !join(paths->spool, paths->state, "spool") ||
        !join(paths->socket, paths->state, SOCKET_NAME) ||
        !join(paths->config, config, CONFIG_NAME))
        return error_set(err, ENOENT, "found no folder for profiles; set LIVEGRIND_HOME to one");
    return 0;
}

static int create_folders(const char *path, mode_t mode)
{
    char partial[PATH_MAX];
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        snprintf(partial, sizeof partial, "%.*s", (int)(end - path), path);
        if (mkdir(partial, mode) < 0 && errno != EEXIST)
            return -errno;
    }
    return 0;
}

int paths_create(const struct paths *paths, struct error *err)
{
    if (access(paths->spool, F_OK) == 0 && access(paths->state, F_OK) == 0)
        return 0;
    int rc = create_folders(paths->state, paths->scope == PATHS_USER ? 0700 : 0755);
    /* Every user may leave a dump in the spool, where it takes the daemon's group; none may list
     * it, or remove another's. */
    if (rc == 0 && mkdir(paths->spool, 0700) == 0)
        chmod(paths->spool, S_ISGID | S_ISVTX | 0733);
    else if (rc == 0 && errno != EEXIST)
        rc = -errno;
    if (rc < 0)
        return error_set(err, -rc,
                         "cannot create %s: %s; set LIVEGRIND_HOME to a folder that you can write",
                         paths->spool, strerror(-rc));
    return 0;
}

void paths_create_config_folder(const struct paths *paths)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s", (int)(strlen(paths->config) - sizeof CONFIG_NAME),
             paths->config);
    create_folders(folder, 0755);
}

static bool home_cache(char out[PATH_MAX])
{
    const char *home = variable("LIVEGRIND_HOME");
    return home && snprintf(out, PATH_MAX, "%s/cache-%u", home, geteuid()) < PATH_MAX;
}

bool paths_find_cache(char out[PATH_MAX])
{
    return (home_cache(out) && access(out, F_OK) == 0) ||
           xdg_folder(out, "XDG_CACHE_HOME", ".cache");
}

/* LIVEGRIND_HOME may be shared by several users, of whom not all can write there. */
bool paths_create_cache(char out[PATH_MAX])
{
    if (home_cache(out) && access(out, F_OK) < 0 &&
        create_folders(variable("LIVEGRIND_HOME") ?: "", 0755) == 0)
        mkdir(out, 0700);
    return paths_find_cache(out) && (access(out, F_OK) == 0 || create_folders(out, 0700) == 0);
}

/* sun_path holds 107 bytes, so a longer path is reached through a descriptor of its folder. */
static int open_socket(const char *path, int flags, bool listening)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    const int room = sizeof address.sun_path;
    int folder = -1;
    if (snprintf(address.sun_path, room, "%s", path) >= room) {
        char folder_path[PATH_MAX];
        const char *name = strrchr(path, '/');
        snprintf(folder_path, sizeof folder_path, "%.*s", (int)(name - path), path);
        if ((folder = open(folder_path, O_PATH | O_CLOEXEC)) < 0)
            return -errno;
        snprintf(address.sun_path, room, "/proc/self/fd/%d%.64s", folder, name);
    }
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    int rc = fd;
    if (fd < 0 || (listening ? bind(fd, (struct sockaddr *)&address, sizeof address)
                             : connect(fd, (struct sockaddr *)&address, sizeof address)) < 0)
        rc = -errno;
    if (rc < 0 && fd >= 0)
        close(fd);
    if (folder >= 0)
        close(folder);
    return rc;
}

int paths_connect(const char *socket_path, int flags)
{
    return open_socket(socket_path, flags, false);
}

int paths_bind(const char *socket_path, int flags)
{
    return open_socket(socket_path, flags, true);
}

int paths_sibling(const char *name, char out[PATH_MAX], struct error *err)
{
    char self[PATH_MAX] = "";
    char *slash = readlink("/proc/self/exe", self, sizeof self - 1) > 0 ? strrchr(self, '/') : NULL;
    if (!slash)
        return error_set(err, ENOENT, "cannot find %s without /proc; mount it", name);
    *slash = '\0';
    if (!join(out, self, name) || access(out, X_OK) < 0)
        return error_set(err, ENOENT, "%s is missing from %s; install livegrind again", name, self);
    return 0;
}
