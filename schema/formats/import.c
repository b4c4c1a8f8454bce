/* import.c - tells a file's format from its first bytes, and hands it to its reader. */
#include "schema/formats/import.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "schema/formats/formats.h"
#include "schema/formats/native.h"

static bool starts_with(const struct buffer *head, const char *magic)
{
    return head->size >= strlen(magic) && memcmp(head->data, magic, strlen(magic)) == 0;
}

/* A pprof profile has a string table whose first entry is empty, and so has control characters. */
static bool is_binary(const struct buffer *head)
{
    for (size_t i = 0; i < head->size && i < 64; i++)
        if (iscntrl((unsigned char)head->data[i]) && !isspace((unsigned char)head->data[i]))
            return true;
    return false;
}

static bool is_callgrind_line(const char *line)
{
    static const char *const starts[] = {
        "# callgrind", "version:", "creator:", "cmd:",     "pid:",    "part:", "thread:", "desc:",
        "positions:",  "event:",   "events:",  "summary:", "totals:", "ob=",   "fl=",     "fn="
    };
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        size_t length = strlen(starts[i]);
        if (strncasecmp(line, starts[i], length) == 0 && line[length] != ':')
            return true;
    }
    return false;
}

static bool is_callgrind(const char *text)
{
    for (int lines = 0; lines < 32 && *text; lines++) {
        text += strspn(text, " \t\r\n");
        if (is_callgrind_line(text))
            return true;
        text = strchrnul(text, '\n');
    }
    return false;
}

/* Files that people may well take for something that can be imported. */
static const char *known_mistake(const struct buffer *head)
{
    static const struct {
        const char *magic, *message;
    } mistakes[] = {
        { "\xff\xfe", "it is UTF-16 text; save it as UTF-8" },
        { "\xfe\xff", "it is UTF-16 text; save it as UTF-8" },
        { "\177ELF", "it is a program, not a profile; 'livegrind run' profiles it" },
        { "PERFILE2", "it is perf's own format; make folded stacks or a pprof file of it first" },
        { "PK\3\4", "it is a zip archive; unpack it first" },
        { "\x28\xb5\x2f\xfd", "it is compressed with zstd; unpack it first" },
        { "\xfd"
          "7zXZ",
          "it is compressed with xz; unpack it first" },
        { "BZh9", "it is compressed with bzip2; unpack it first" },
        { "{\"", "it is JSON, which cannot be read back; export as 'livegrind' to keep a profile" },
        { "{\n", "it is JSON, which cannot be read back; export as 'livegrind' to keep a profile" },
    };
    if (head->size == 0)
        return "it is empty; if a profiler is writing it, wait until that has finished";
    for (size_t i = 0; i < COUNT_OF(mistakes); i++)
        if (starts_with(head, mistakes[i].magic))
            return mistakes[i].message;
    if (!is_binary(head) && strchr(head->data, '\r') && !strchr(head->data, '\n'))
        return "its lines end in a bare carriage return; save it with LF or CRLF line endings";
    return NULL;
}

static int read_foreign(struct input *in, const struct import_request *request, struct profile *p,
                        struct error *err)
{
    const char *mistake = known_mistake(&in->window);
    if (mistake)
        return error_set(err, EBADMSG, "%s", mistake);
    if (starts_with(&in->window, "\xef\xbb\xbf"))
        in->next = 3;
    if (import_is_gperftools(in))
        return import_gperftools(in, p, err);
    if (!is_binary(&in->window) || is_callgrind_line(in->window.data + in->next))
        return is_callgrind(in->window.data + in->next) ? import_callgrind(in, request, p, err)
                                                        : import_folded(in, p, err);
    return import_pprof(in, p, err);
}

static int read_any(struct input *in, const struct import_request *request, struct profile **out,
                    struct error *err)
{
    if (starts_with(&in->window, NATIVE_MAGIC)) {
        int rc = input_slurp(in, err);
        return rc < 0 ? rc
                      : profile_decode_within(in->window.data, in->window.size, 2 * in->limit, out,
                                              err);
    }
    struct profile *p = profile_new();
    int rc = read_foreign(in, request, p, err);
    if (rc < 0)
        profile_free(p);
    else
        *out = p;
    return rc;
}

/* Takes fd. */
static int read_descriptor(int fd, const struct import_request *request, size_t max_bytes,
                           struct profile **out, struct error *err)
{
    struct input in;
    int rc = input_open(&in, fd, max_bytes, err);
    if (rc == 0)
        rc = read_any(&in, request, out, err);
    input_close(&in);
    return rc;
}

int import_file(const char *path, const struct import_request *request, struct profile **out,
                struct error *err)
{
    bool is_stdin = strcmp(path, "-") == 0;
    int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_set(err, errno, "cannot open %s: %m", path);
    int rc = read_descriptor(fd, request, PROFILE_MAX_BYTES, out, err);
    return rc < 0 && err ? error_prefix(err, "%s", is_stdin ? "standard input" : path) : rc;
}

int profile_load(const char *path, struct profile **out, struct error *err)
{
    return import_file(path, &(struct import_request){ DETAIL_INSTRUCTIONS }, out, err);
}

int profile_parse(const void *bytes, size_t size, struct profile **out, struct error *err)
{
    return profile_parse_within(bytes, size, PROFILE_MAX_BYTES, out, err);
}

int profile_parse_within(const void *bytes, size_t size, size_t max_bytes, struct profile **out,
                         struct error *err)
{
    int fd = memfd_create("profile", MFD_CLOEXEC); /* zlib reads gzip files from descriptors */
    if (fd < 0)
        return error_set(err, errno, "cannot hold the profile in memory: %m");
    if (pwrite(fd, bytes, size, 0) != (ssize_t)size) {
        close(fd);
        return error_set(err, EFBIG, "cannot hold a profile of %zu bytes in memory", size);
    }
    return read_descriptor(fd, &(struct import_request){ DETAIL_INSTRUCTIONS }, max_bytes, out,
                           err);
}
