/* debug_files.c - separate debug files, looked for where gdb looks. A candidate counts only if its
 * build id, or else its checksum, is the one that the object asks for. */
#include "agent/symbols/locate.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define SYSTEM_DEBUG_DIRECTORY "/usr/lib/debug"

struct hunt {
    struct symbols *symbols;
    const char *build_id; /* wanted; if empty, then the checksum is */
    uint32_t checksum;
    int root_fd;
    int fd; /* once found */
    struct wire_identity found;
    /* If set, it gets every file that exists: only a reader can tell a split unit's id. */
    void (*take)(int fd, void *context);
    void *context;
};

static bool is_wanted(struct hunt *h, int fd)
{
    uint32_t checksum;
    if (!symbols_identify(h->symbols, fd, &h->found))
        return false;
    if (!h->found.has_lines && !h->found.has_symbol_table && h->found.segment_count)
        return false; /* the stripped object itself */
    if (h->build_id[0])
        return strcmp(h->found.build_id, h->build_id) == 0;
    return symbols_checksum(h->symbols, fd, &checksum) && checksum == h->checksum;
}

/* Returns whether the search for this path is over. */
static bool consider(struct hunt *h, int fd)
{
    if (fd < 0)
        return false;
    if (h->take)
        h->take(fd, h->context);
    if (!h->take && is_wanted(h, fd))
        h->fd = fd;
    else
        close(fd);
    return h->take || h->fd >= 0;
}

__attribute__((format(printf, 2, 3))) static void try_path(struct hunt *h, const char *format, ...)
{
    char path[PATH_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(path, sizeof path, format, args);
    va_end(args);
    if (h->fd < 0 && (h->root_fd < 0 || !consider(h, locate_regular(h->root_fd, path, 0))))
        consider(h, locate_regular(-1, path, 0));
}

static void try_build_id(struct hunt *h, const char *directory)
{
    if (strlen(h->build_id) > 2)
        try_path(h, "%s/.build-id/%.2s/%s.debug", directory, h->build_id, h->build_id + 2);
}

/* A directory that the user named may be laid out in any of the usual ways, or hold unstripped
 * copies. */
static void try_user_directory(struct hunt *h, const char *directory, const char *path)
{
    try_build_id(h, directory);
    try_path(h, "%s" SYSTEM_DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", directory, h->build_id,
             h->build_id + strnlen(h->build_id, 2));
    try_path(h, "%s/%s/debuginfo", directory, h->build_id);
    const char *names[] = { path, basename(path) };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        try_path(h, "%s/%s.debug", directory, names[i]);
        try_path(h, "%s/%s", directory, names[i]);
    }
}

static void try_debug_link(struct hunt *h, const char *path, const char *link)
{
    if (!link[0] || strchr(link, '/'))
        return;
    int length = (int)(basename(path) - path);
    try_path(h, "%.*s%s", length, path, link);
    try_path(h, "%.*s.debug/%s", length, path, link);
    try_path(h, SYSTEM_DEBUG_DIRECTORY "%.*s%s", length, path, link);
}

static int find_shared(struct symbols *s, const struct debug_search *search,
                       const struct wire_identity *user)
{
    struct hunt h = { s, user->shared_id, .root_fd = search->root_fd, .fd = -1 };
    if (!user->shared_id[0])
        return -1;
    const char *inside = strstr(user->shared_path, "/.dwz/");
    for (const char *const *d = search->directories; *d; d++) {
        try_user_directory(&h, *d, user->shared_path);
        if (inside)
            try_path(&h, "%s%s", *d, inside);
    }
    if (user->shared_path[0] == '/')
        try_path(&h, "%s", user->shared_path);
    else
        try_path(&h, "%.*s%s", (int)(basename(search->path) - search->path), search->path,
                 user->shared_path);
    if (inside)
        try_path(&h, SYSTEM_DEBUG_DIRECTORY "%s", inside);
    try_build_id(&h, SYSTEM_DEBUG_DIRECTORY);
    return h.fd;
}

void locate_debug_files(struct symbols *s, const struct debug_search *search, int fds[FILE_COUNT])
{
    const struct wire_identity *identity = search->identity;
    struct hunt h = { s, identity->build_id, identity->debug_link_checksum, search->root_fd,
                      .fd = -1 };
    if (identity->has_lines) {
        h.found = *identity;
        h.fd = identity->shared_id[0] ? fcntl(fds[FILE_MAIN], F_DUPFD_CLOEXEC, 0) : -1;
    } else {
        for (const char *const *d = search->directories; *d; d++) {
            try_user_directory(&h, *d, search->path);
            if (identity->debug_link[0])
                try_path(&h, "%s/%s", *d, basename(identity->debug_link));
        }
        try_build_id(&h, SYSTEM_DEBUG_DIRECTORY);
        try_debug_link(&h, search->path, identity->debug_link);
    }
    fds[FILE_DEBUG] = h.fd;
    fds[FILE_SHARED_DEBUG] = h.fd < 0 ? -1 : find_shared(s, search, &h.found);
}

static void try_split_file(struct hunt *h, const struct debug_search *search, const char *directory,
                           const char *name)
{
    int length = (int)(basename(search->path) - search->path);
    if (name[0] == '/')
        try_path(h, "%s", name);
    else if (directory[0] == '/')
        try_path(h, "%s/%s", directory, name);
    else
        try_path(h, "%.*s%s/%s", length, search->path, directory, name);
    try_path(h, "%.*s%s", length, search->path, basename(name));
    for (const char *const *d = search->directories; *d; d++) {
        try_path(h, "%s/%s", *d, name);
        if (basename(name) != name)
            try_path(h, "%s/%s", *d, basename(name));
    }
}

void locate_split_files(const struct debug_search *search, struct wire_item names,
                        void (*take)(int fd, void *context), void *context)
{
    if (!names.size)
        return;
    struct hunt h = { .root_fd = search->root_fd, .fd = -1, .take = take, .context = context };
    try_path(&h, "%s.dwp", search->path);
    try_path(&h, SYSTEM_DEBUG_DIRECTORY "%s.dwp", search->path);
    for (const char *const *d = search->directories; *d; d++)
        try_path(&h, "%s/%s.dwp", *d, basename(search->path));
    for (const char *directory, *name;
         (directory = wire_take_text(&names)) && (name = wire_take_text(&names));)
        try_split_file(&h, search, directory, name);
}

/* libdebuginfod brings curl and TLS with it, so it is loaded only when it is wanted. */
static int download(const char *build_id)
{
    void *library = dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_NODELETE);
    if (!library)
        return -1;
    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    int (*find)(void *client, const char *build_id, int length, char **path) =
        dlsym(library, "debuginfod_find_debuginfo");
    void (*end)(void *client) = dlsym(library, "debuginfod_end");
    void *client = begin();
    int fd = -1;
    if (client) {
        fd = find(client, build_id, 0, NULL); /* length 0: the id is in hexadecimal */
        end(client);
    }
    dlclose(library);
    return fd;
}

void locate_debug_downloads(struct symbols *s, const char *build_id, int fds[FILE_COUNT])
{
    fds[FILE_DEBUG] = fds[FILE_SHARED_DEBUG] = -1;
    const char *servers = getenv("DEBUGINFOD_URLS");
    if (!servers || !servers[0] || !build_id[0])
        return;
    struct hunt debug = { s, build_id, .fd = -1 }, shared = { s, debug.found.shared_id, .fd = -1 };
    consider(&debug, download(build_id));
    if (debug.fd >= 0 && shared.build_id[0])
        consider(&shared, download(shared.build_id));
    fds[FILE_DEBUG] = debug.fd;
    fds[FILE_SHARED_DEBUG] = shared.fd;
}
