/* folded_read.c - folded stacks: one "outer;inner;innermost COUNT" to a line. */
#include <errno.h>
#include <string.h>

#include "schema/formats/import.h"

struct reader {
    struct input *in;
    struct profile *p;
    VECTOR(struct profile_position) frames;
    uint64_t magnitude;
    double carried; /* what rounding has left over so far */
};

/* Counts are whole, so a fraction is carried on to the next line, which keeps the total. */
static bool round_up(struct reader *r, const char *digits, size_t length)
{
    double fraction = 0;
    while (length--)
        fraction = (fraction + (digits[length] - '0')) / 10;
    if (fraction > 0)
        profile_remark(r->p,
                       "The file has fractions of samples, which were rounded to whole ones.");
    r->carried += fraction;
    bool up = r->carried >= 0.5;
    r->carried -= up;
    return up;
}

/* Cuts the count off the line. Tools that scale their counts write "12.5". */
static bool take_count(struct reader *r, char *line, int64_t *count)
{
    char *end = line + strlen(line), *digits = end;
    while (digits > line && digits[-1] != ' ' && digits[-1] != '\t')
        digits--;
    errno = 0;
    *count = strtoll(digits, &end, 10);
    if (digits == line || end == digits || errno || *digits == '-')
        return false;
    if (*end == '.') {
        size_t length = strspn(++end, "0123456789");
        *count += round_up(r, end, length) && *count < INT64_MAX;
        end += length;
    }
    if (*end)
        return false;
    while (digits > line && (digits[-1] == ' ' || digits[-1] == '\t'))
        *--digits = '\0';
    return true;
}

static int read_line(struct reader *r, char *whole, struct error *err)
{
    int64_t count;
    char *line = whole + strspn(whole, " \t");
    if (!*line || *line == '#')
        return 0;
    if (!take_count(r, whole, &count)) {
        if (r->magnitude == 0 && !strchr(line, ';'))
            return input_fault(r->in, err, "this is " IMPORT_NO_PROFILE);
        return input_fault(r->in, err, "the stack does not end in a space and a count%s",
                           r->in->line_open ? "; the file looks truncated" : "");
    }
    if (!import_admit(&r->magnitude, count))
        return input_fault(r->in, err, "the counts add up to more than 63 bits can hold");
    r->frames.count = 0;
    line = *whole ? line : NULL; /* a sample with no frames is a space and a count */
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
