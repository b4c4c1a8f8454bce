/* folded_read.c - folded stacks: one "outer;inner;innermost COUNT" to a line. */
#include <errno.h>
#include <string.h>

#include "schema/formats/import.h"

struct reader {
    struct input *in;
    struct profile *p;
    VECTOR(struct profile_position) frames;
    uint64_t magnitude;
};

/* Cuts the count off the line. Tools that scale their counts write "12.0". */
static bool take_count(char *line, int64_t *count)
{
    char *end = line + strlen(line), *digits = end;
    while (digits > line && digits[-1] != ' ' && digits[-1] != '\t')
        digits--;
    errno = 0;
    *count = strtoll(digits, &end, 10);
    if (digits == line || end == digits || errno || *count < 0)
        return false;
    if (*end == '.')
        end += 1 + strspn(end + 1, "0");
    if (*end)
        return false;
    while (digits > line && (digits[-1] == ' ' || digits[-1] == '\t'))
        *--digits = '\0';
    return true;
}

static int read_line(struct reader *r, char *line, struct error *err)
{
    int64_t count;
    line += strspn(line, " \t");
    if (!*line || *line == '#')
        return 0;
    if (!take_count(line, &count)) {
        if (r->magnitude == 0 && !strchr(line, ';'))
            return input_fault(r->in, err, "this is " IMPORT_NO_PROFILE);
        return input_fault(r->in, err, "the stack does not end in a space and a whole count%s",
                           r->in->line_open ? "; the file looks truncated" : "");
    }
    if (!import_admit(&r->magnitude, count))
        return input_fault(r->in, err, "the counts add up to more than 63 bits can hold");
    r->frames.count = 0;
    for (const char *name; (name = strsep(&line, ";"));) {
        struct profile_position frame = { .function = profile_function(r->p, name, 0, 0) };
        vector_push(&r->frames, frame);
    }
    import_stack(r->p, profile_part(r->p, 0, 0), r->frames.items, r->frames.count, &count);
    return 0;
}

int import_folded(struct input *in, struct profile *p, struct error *err)
{
    struct reader r = { .in = in, .p = p };
    int rc;
    profile_add_event(p, "Samples", "samples");
    for (char *line; (rc = input_line(in, &line, err)) > 0;)
        if ((rc = read_line(&r, line, err)) < 0)
            break;
    vector_free(&r.frames);
    if (rc == 0 && p->parts.count == 0)
        return input_fault(in, err, "the file ends without any profile in it");
    p->meta.engine = profile_string(p, "folded stacks");
    p->meta.flags |= PROFILE_SAMPLED;
    p->meta.samples = (int64_t)r.magnitude;
    return rc;
}
