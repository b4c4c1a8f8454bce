#include "schema/protocol/tokens.h"

#include <errno.h>
#include <fcntl.h>
#include <nettle/base16.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/sha256.h"

#define MAX_FILE_BYTES (64u << 20)
#define MAX_NAME 255
#define SECRET_BYTES 24
#define SECRET_PREFIX "lg_"
#define HASH_PREFIX "sha256:"
#define SPACES " \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

const char *token_scope_name(enum token_scope scope)
{
    return scope == TOKEN_READ ? "read" : "write";
}

enum token_scope token_scope_named(const char *name)
{
    return !strcasecmp(name, "read") ? TOKEN_READ : !strcasecmp(name, "write") ? TOKEN_WRITE : 0;
}

static const char *skip_mark(const char *text)
{
    return strncmp(text, BYTE_ORDER_MARK, 3) == 0 ? text + 3 : text;
}

char *token_trim(const char *text)
{
    text = skip_mark(text);
    text += strspn(text, SPACES);
    return xasprintf("%.*s", (int)strcspn(text, SPACES), text);
}

/* A secret is random and long, so one fast hash protects it, and the time that a search takes tells
 * nothing of use. */
static void hash_secret(const char *secret, struct token *token)
{
    sha256_of_text(secret, token->hash);
}

static int compare_hashes(const void *left, const void *right)
{
    const struct token *a = left, *b = right;
    return memcmp(a->hash, b->hash, sizeof a->hash);
}

static bool parse_hash(const char *text, struct token *token)
{
    struct base16_decode_ctx state;
    size_t size = sizeof token->hash, digits = 2 * size, prefix = strlen(HASH_PREFIX);
    base16_decode_init(&state);
    return strlen(text) == prefix + digits && strncasecmp(text, HASH_PREFIX, prefix) == 0 &&
           base16_decode_update(&state, &size, token->hash, digits, text + prefix);
}

static bool parse_line(char *line, token_list *tokens)
{
    char *rest;
    const char *name = strtok_r(line, SPACES, &rest), *scope = strtok_r(NULL, SPACES, &rest),
               *hash = strtok_r(NULL, SPACES, &rest), *more = strtok_r(NULL, SPACES, &rest);
    if (!name || *name == '#')
        return true;
    struct token token = { .scope = token_scope_named(scope ?: "") };
    if (!token.scope || !hash || !parse_hash(hash, &token) || (more && *more != '#'))
        return false;
    token.name = xstrdup(name);
    vector_push(tokens, token);
    return true;
}

int tokens_load(const char *path, token_list *out, struct error *err)
{
    struct buffer text = { 0 };
    *out = (token_list){ 0 };
    int rc = file_read(path, MAX_FILE_BYTES, &text, err);
    if (rc == 0 && strlen(text.data) < text.size)
        rc = error_set(err, EINVAL, "%s is not UTF-8 text", path);
    char *rest = rc == 0 ? (char *)skip_mark(text.data) : NULL;
    for (int number = 1; rest && rc == 0; number++)
        if (!parse_line(strsep(&rest, "\n"), out))
            rc = error_set(err, EINVAL, "%s:%d: expected NAME read|write " HASH_PREFIX "HEX", path,
                           number);
    buffer_free(&text);
    if (out->count)
        qsort(out->items, out->count, sizeof *out->items, compare_hashes);
    return rc == -ENOENT ? 0 : rc;
}

void tokens_free(token_list *tokens)
{
    for (size_t i = 0; i < tokens->count; i++)
        free(tokens->items[i].name);
    vector_free(tokens);
}

unsigned tokens_scope(const token_list *tokens, const char *secret)
{
    struct token wanted;
    hash_secret(secret, &wanted);
    const struct token *found = tokens->count ? bsearch(&wanted, tokens->items, tokens->count,
                                                        sizeof wanted, compare_hashes)
                                              : NULL;
    return found ? found->scope : 0;
}

/* Opens the file for a change, and keeps other changes out until it is closed. A revocation
 * replaces the file, so the lock counts only if it is on the one that still has the name. */
static int open_locked(const char *path, struct error *err)
{
    for (;;) {
        struct stat opened, named;
        int fd = open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
        if (fd < 0)
            return error_set(err, errno, "cannot change %s: %m", path);
        flock(fd, LOCK_EX);
        if (fstat(fd, &opened) < 0 || stat(path, &named) < 0 || opened.st_ino == named.st_ino)
            return fd;
        close(fd);
    }
}

static int append_token(int fd, const char *name, const struct token *token)
{
    char hash[2 * sizeof token->hash + 1] = "", last = '\n';
    base16_encode_update(hash, sizeof token->hash, token->hash);
    off_t size = lseek(fd, 0, SEEK_END);
    if ((size == 0 || pread(fd, &last, 1, size - 1) == 1) &&
        dprintf(fd, "%s%s %s " HASH_PREFIX "%s\n", last == '\n' ? "" : "\n", name,
                token_scope_name(token->scope), hash) > 0 &&
        fsync(fd) == 0)
        return 0;
    int cause = errno;
    return ftruncate(fd, size) < 0 ? -errno : -cause; /* half a line would spoil the file */
}

int tokens_add(const char *path, const char *name, enum token_scope scope, char **secret,
               struct error *err)
{
    if (!*name || *name == '#' || strpbrk(name, SPACES) || strlen(name) > MAX_NAME)
        return error_set(err, EINVAL, "a token's name is one word, such as web-17, without a #");
    int fd = open_locked(path, err);
    if (fd < 0)
        return fd;
    uint8_t random[SECRET_BYTES];
    char digits[2 * SECRET_BYTES + 1] = "";
    arc4random_buf(random, sizeof random);
    base16_encode_update(digits, sizeof random, random);
    *secret = xasprintf(SECRET_PREFIX "%s", digits);
    struct token token = { .scope = scope };
    hash_secret(*secret, &token);
    int rc = append_token(fd, name, &token);
    close(fd);
    return rc < 0 ? error_set(err, -rc, "cannot write %s: %s", path, strerror(-rc)) : 0;
}

static int replace_file(const char *path, int old, const struct buffer *text, struct error *err)
{
    struct stat status;
    char *temporary = xasprintf("%s.XXXXXX", path);
    int fd = mkostemp(temporary, O_CLOEXEC), rc = 0;
    if (fd < 0 || fstat(old, &status) < 0 || fchown(fd, status.st_uid, status.st_gid) < 0 ||
        fchmod(fd, status.st_mode) < 0 || dprintf(fd, "%s", text->data ?: "") < 0 ||
        fsync(fd) < 0 || rename(temporary, path) < 0) {
        rc = error_set(err, errno, "cannot replace %s: %m", path);
        unlink(temporary);
    }
    if (fd >= 0)
        close(fd);
    free(temporary);
    return rc;
}

int tokens_revoke(const char *path, const char *name, struct error *err)
{
    struct buffer text = { 0 }, kept = { 0 };
    int fd = open_locked(path, err);
    if (fd < 0)
        return fd;
    int rc = file_read_fd(fd, path, MAX_FILE_BYTES, &text, err);
    bool found = false;
    for (char *rest = text.data; rc == 0 && rest && *rest;) {
        const char *line = strsep(&rest, "\n");
        char *first = token_trim(line);
        if (strcmp(first, name) == 0)
            found = true;
        else
            buffer_printf(&kept, "%s\n", line);
        free(first);
    }
    if (rc == 0)
        rc = found ? replace_file(path, fd, &kept, err)
                   : error_set(err, ENOENT, "%s has no token called '%s'", path, name);
    close(fd);
    buffer_free(&text);
    buffer_free(&kept);
    return rc;
}
