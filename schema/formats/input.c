#include "schema/formats/input.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CHUNK = 128 << 10 };

int input_fault(const struct input *in, struct error *err, const char *format, ...)
{
    char cause[512];
    va_list args;
    va_start(args, format);
    vsnprintf(cause, sizeof cause, format, args);
    va_end(args);
    return error_set(err, EBADMSG, "line %ju: %s", (uintmax_t)in->line_number, cause);
}

static int read_failure(const struct input *in, int code, struct error *err)
{
    if (code == Z_ERRNO)
        return error_set(err, errno, "cannot read it: %m");
    char where[40] = "";
    if (in->line_number)
        snprintf(where, sizeof where, "line %ju: ", (uintmax_t)in->line_number + 1);
    return error_set(err, EBADMSG, "%sthe gzip data is %s; copy the file again", where,
                     code == Z_BUF_ERROR ? "truncated" : "damaged");
}

static int check_size(const struct input *in, struct error *err)
{
    if (in->total <= in->limit && in->stored <= in->limit)
        return 0;
    bool in_gib = in->limit % (1 << 30) == 0;
    return error_set(err, EFBIG,
                     "it holds more than %ju %s, which is the limit for %s; check that it is the "
                     "right file, or record less at a time",
                     (uintmax_t)in->limit >> (in_gib ? 30 : 20), in_gib ? "GiB" : "MiB",
                     in->limit_kind);
}

/* A failure is reported once the bytes before it have been handed out, so that it has a line. */
static int read_more(struct input *in, struct error *err)
{
    if (in->next) {
        in->window.size -= in->next;
        memmove(in->window.data, in->window.data + in->next, in->window.size);
        in->next = 0;
    }
    int code, got = gzread(in->file, buffer_reserve(&in->window, CHUNK), CHUNK);
    buffer_commit(&in->window, got > 0 ? got : 0);
    gzerror(in->file, &code);
    if (got <= 0 && code != Z_OK)
        return read_failure(in, code, err);
    in->ended = got == 0;
    in->total += got;
    return check_size(in, err);
}

int input_limit(struct input *in, uint64_t limit, const char *kind, struct error *err)
{
    if (limit < in->limit) {
        in->limit = limit;
        in->limit_kind = kind;
    }
    return check_size(in, err);
}

/* What is left to read, if that is known. */
static uint64_t stored_size(int fd)
{
    struct stat status;
    off_t at = lseek(fd, 0, SEEK_CUR);
    bool known = at >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    return known && status.st_size > at ? status.st_size - at : 0;
}

int input_open(struct input *in, int fd, uint64_t limit, struct error *err)
{
    *in = (struct input){ .stored = stored_size(fd), .limit = limit, .limit_kind = "a profile" };
    in->file = gzdopen(fd, "rb");
    if (!in->file) {
        close(fd);
        return error_set(err, ENOMEM, "out of memory");
    }
    return read_more(in, err);
}

void input_close(struct input *in)
{
    gzclose(in->file);
    buffer_free(&in->window);
}

int input_slurp(struct input *in, struct error *err)
{
    int rc = 0;
    while (rc == 0 && !in->ended)
        rc = read_more(in, err);
    return rc;
}

/* Makes the window hold the whole of the next line. */
static int find_line_end(struct input *in, char **end, struct error *err)
{
    for (size_t seen = 0;;) {
        char *from = in->window.data + in->next + seen;
        *end = strchrnul(from, '\n');
        if (*end < in->window.data + in->window.size || in->ended)
            return 0;
        seen += *end - from;
        if (seen > INPUT_MAX_LINE) {
            in->line_number++;
            return input_fault(in, err, "it is longer than %d MiB, which is the limit",
                               INPUT_MAX_LINE >> 20);
        }
        int rc = read_more(in, err);
        if (rc < 0)
            return rc;
    }
}

int input_line(struct input *in, char **line, struct error *err)
{
    char *end;
    int rc = find_line_end(in, &end, err);
    if (rc < 0 || in->next == in->window.size)
        return rc;
    char *start = in->window.data + in->next;
    in->line_number++;
    in->line_open = end == in->window.data + in->window.size;
    if (!in->line_open && *end != '\n')
        return input_fault(in, err,
                           "it holds a zero byte: the file is damaged, or is not UTF-8 text");
    in->next = end - in->window.data + !in->line_open;
    while (end > start && (end[-1] == '\r' || end[-1] == ' ' || end[-1] == '\t'))
        end--;
    *end = '\0';
    *line = start;
    return 1;
}
