/* gperftools_cpu.c - the binary CPU profile, in words of the size and byte order of its writer.
 *
 *   0  3  0 or 1 (Java)  microseconds between samples  0      the header
 *   samples  depth  address...                                each stack, innermost first
 *   0  1  0                                                   the end */
#include <errno.h>
#include <string.h>

#include "schema/formats/gperftools.h"

enum { HEADER_WORDS = 5 };

struct words {
    const unsigned char *next;
    size_t left; /* in words */
    unsigned size;
    bool big_endian;
};

static uint64_t take(struct words *w)
{
    uint64_t word = 0;
    for (unsigned i = 0; i < w->size; i++)
        word = word << 8 | w->next[w->big_endian ? i : w->size - 1 - i];
    w->next += w->size;
    w->left--;
    return word;
}

/* Returns the period, or 0 if there is no such header. */
static uint64_t read_header(const struct buffer *bytes, struct words *w)
{
    for (unsigned form = 0; form < 4; form++) {
        unsigned size = form < 2 ? 8 : 4;
        *w = (struct words){ (const unsigned char *)bytes->data, bytes->size / size, size,
                             form % 2 };
        if (w->left < HEADER_WORDS || take(w) != 0 || take(w) != 3 || take(w) > 1)
            continue;
        uint64_t period_us = take(w);
        if (take(w) == 0)
            return period_us;
    }
    return 0;
}

bool gperftools_is_cpu(const struct buffer *head)
{
    return read_header(head, &(struct words){ 0 }) != 0;
}

/* The innermost address comes from the signal, and the unwinder may find it a second time. */
static void read_addresses(struct gperftools_reader *r, struct words *w, uint64_t depth)
{
    for (uint64_t i = 0; i < depth; i++) {
        uint64_t address = take(w);
        if (i != 1 || address != r->addresses.items[r->addresses.count - 1])
            gperftools_add_address(r, address);
    }
}

/* Returns 1 at the mark that ends them, and 0 at the end of the file. */
static int read_stacks(struct gperftools_reader *r, struct words *w, uint64_t period_us)
{
    while (w->left) {
        uint64_t samples = take(w), depth = w->left ? take(w) : UINT64_MAX;
        if (depth > w->left)
            return error_set(r->err, EBADMSG,
                             "the CPU profile ends in the middle of a stack, so it is truncated; "
                             "copy it again, or wait until the program has ended");
        struct words ahead = *w;
        if (samples == 0 && depth == 1 && take(&ahead) == 0) {
            *w = ahead;
            return 1;
        }
        long double count = samples;
        int rc = gperftools_add_stack(r, (long double[]){ count * period_us * 1000, count });
        if (rc < 0)
            return rc;
        read_addresses(r, w, depth);
    }
    return 0;
}

int gperftools_read_cpu(struct gperftools_reader *r)
{
    struct words w;
    int rc = input_slurp(r->in, r->err);
    if (rc < 0)
        return rc;
    uint64_t period_us = read_header(&r->in->window, &w);
    profile_add_event(r->p, "cpu", "nanoseconds of cpu");
    profile_add_event(r->p, "samples", "");
    r->leaf_is_exact = true;
    rc = read_stacks(r, &w, period_us);
    if (rc == 0)
        profile_gap(r->p, "the file lacks its end, which is written when the program exits");
    r->in->next = rc > 0 ? (size_t)((const char *)w.next - r->in->window.data) : r->in->window.size;
    r->p->meta.flags |= PROFILE_SAMPLED;
    r->p->meta.samples = (int64_t)r->magnitudes[1];
    return rc < 0 ? rc : 0;
}
