/* gperftools_read.c - what the addresses in the stacks mean, and the profile that they make. */
#include <errno.h>
#include <string.h>

#include "schema/formats/gperftools.h"

int gperftools_add_stack(struct gperftools_reader *r, const long double *cost)
{
    struct waiting_stack stack = { .first = r->addresses.count };
    for (uint32_t e = 0; e < r->p->event_count; e++) {
        bool fits = cost[e] > -0x1p63L && cost[e] < 0x1p63L;
        stack.cost[e] = fits ? (int64_t)cost[e] : 0;
        if (!fits || !import_admit(&r->magnitudes[e], stack.cost[e]))
            return error_set(r->err, EBADMSG, "its counts add up to more than 63 bits can hold");
    }
    vector_push(&r->stacks, stack);
    return 0;
}

void gperftools_add_address(struct gperftools_reader *r, uint64_t address)
{
    vector_push(&r->addresses, address);
    r->stacks.items[r->stacks.count - 1].depth++;
}

static char *skip_blanks(char *text)
{
    return text + strspn(text, " \t");
}

static char *skip_word(char *text)
{
    return skip_blanks(text + strcspn(text, " \t"));
}

static uint32_t object_of(struct gperftools_reader *r, const char *path)
{
    static const char variable[] = "$build";
    bool expands = r->build && strncmp(path, variable, strlen(variable)) == 0;
    char *whole = xasprintf("%s%s", expands ? r->build : "", path + expands * strlen(variable));
    uint32_t object = profile_object(r->p, whole, "");
    if (!*r->p->meta.command && *whole != '[')
        r->p->meta.command = profile_string(r->p, whole);
    free(whole);
    return object;
}

/* A line of /proc/PID/maps, or "START-END: PATH [(@OFFSET)]". */
static bool read_range(struct gperftools_reader *r, char *line)
{
    struct code_range range = { 0 };
    char *rest, *path;
    range.start = strtoull(line, &rest, 16);
    if (rest == line || *rest != '-')
        return false;
    range.end = strtoull(rest + 1, &rest, 16);
    if (*rest == ':') {
        path = skip_blanks(rest + 1);
        const char *offset = strchr(skip_word(path), '@');
        range.offset = offset ? strtoull(offset + 1, NULL, 16) : 0;
        path[strcspn(path, " \t")] = '\0';
    } else {
        char *permissions = skip_blanks(rest), *offset = skip_word(permissions);
        if (!memchr(permissions, 'x', offset - permissions))
            return true;
        range.offset = strtoull(offset, NULL, 16);
        path = skip_word(skip_word(skip_word(offset)));
    }
    range.object = object_of(r, path);
    vector_push(&r->ranges, range);
    return true;
}

/* `place` is "FILE", "FILE:LINE" or NULL. */
static void name_address(struct gperftools_reader *r, uint64_t address, const char *name,
                         char *place)
{
    char *colon = place ? strrchr(place, ':') : NULL;
    long line = colon ? strtol(colon + 1, NULL, 10) : 0;
    if (colon)
        *colon = '\0';
    struct profile_position at = { .file = profile_file(r->p, place),
                                   .line = line > 0 && line <= INT32_MAX ? line : 0 };
    at.function = profile_function(r->p, name, 0, at.file);
    *(struct profile_position *)table_at(&r->positions, &address) = at;
}

/* Go's "# ADDRESS NAME+OFFSET FILE:LINE", with tabs, or Java's "ADDRESS NAME (FILE:LINE)". */
static bool read_name(struct gperftools_reader *r, char *line)
{
    bool by_go = *line == '#';
    char *name = skip_blanks(line + by_go), *place;
    if (strncasecmp(name, "0x", 2) != 0)
        return false;
    uint64_t address = strtoull(name, &name, 16);
    if (!*(name = skip_blanks(name)))
        return true;
    if (by_go) {
        char *offset = strstr(name, "+0x") ?: strchrnul(name, '\t');
        place = skip_word(offset);
        *offset = '\0';
    } else if ((place = strstr(name, " (")) && place[strlen(place) - 1] == ')') {
        place[strlen(place) - 1] = '\0';
        *place = '\0';
        place += strlen(" (");
    }
    r->named_by_go |= by_go;
    name_address(r, address, name, place);
    return true;
}

bool gperftools_explain(struct gperftools_reader *r, char *line)
{
    line = skip_blanks(line);
    if (strncmp(line, "build=", strlen("build=")) != 0)
        return read_name(r, line) || read_range(r, line);
    r->build = profile_string(r->p, line + strlen("build="));
    return true;
}

static int compare_ranges(const void *left, const void *right)
{
    const struct code_range *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

static int compare_with_range(const void *key, const void *item)
{
    const struct code_range *range = item;
    return *(const uint64_t *)key < range->start ? -1 : *(const uint64_t *)key >= range->end;
}

/* A return address may lie past the end of its function, so the byte before it stands for the call.
 * Writers differ in which of the two they name. */
static const struct profile_position *find_name(struct gperftools_reader *r, uint64_t address,
                                                bool returns)
{
    uint32_t row =
        r->named_by_go ? table_find(&r->positions, &(uint64_t){ address - returns }) : TABLE_NONE;
    row = row == TABLE_NONE ? table_find(&r->positions, &address) : row;
    return row == TABLE_NONE ? NULL : table_value(&r->positions, row);
}

static struct profile_position locate(struct gperftools_reader *r, struct table *nameless,
                                      uint64_t address)
{
    struct profile_position *at = table_at(nameless, &address);
    if (!at->function) {
        const struct code_range *range = r->ranges.count
                                             ? bsearch(&address, r->ranges.items, r->ranges.count,
                                                       sizeof *range, compare_with_range)
                                             : NULL;
        *at = range && range->object
                  ? import_nameless(r->p, range->object, address - range->start + range->offset)
                  : import_nameless(r->p, 0, address);
    }
    return *at;
}

/* How many frames at the top of a stack are to be left out. */
static size_t count_hidden(struct gperftools_reader *r, const uint64_t *addresses, size_t depth)
{
    for (size_t i = 0; r->named_by_go && i < depth; i++)
        if (find_name(r, addresses[i], true))
            return i;
    return 0;
}

static void add_stacks(struct gperftools_reader *r)
{
    VECTOR(struct profile_position) frames = { 0 };
    struct table nameless; /* address -> profile_position */
    table_init(&nameless, sizeof(uint64_t), sizeof(struct profile_position));
    if (r->ranges.count)
        qsort(r->ranges.items, r->ranges.count, sizeof *r->ranges.items, compare_ranges);
    for (size_t s = 0; s < r->stacks.count; s++) {
        const struct waiting_stack *stack = &r->stacks.items[s];
        const uint64_t *addresses = stack->depth ? r->addresses.items + stack->first : NULL;
        frames.count = 0;
        for (size_t i = stack->depth, top = count_hidden(r, addresses, i); i-- > top;) {
            bool returns = i > 0 || !r->leaf_is_exact;
            const struct profile_position *named = find_name(r, addresses[i], returns);
            vector_push(&frames, named ? *named : locate(r, &nameless, addresses[i] - returns));
        }
        import_stack(r->p, profile_part(r->p, 0, 0), frames.items, frames.count, stack->cost);
    }
    table_free(&nameless);
    vector_free(&frames);
}

static int read_all(struct gperftools_reader *r)
{
    int rc = input_limit(r->in, IMPORT_MAX_PPROF_BYTES, "a pprof profile", r->err);
    if (rc == 0)
        rc = gperftools_is_cpu(&r->in->window) ? gperftools_read_cpu(r) : gperftools_read_text(r);
    for (char *line; rc >= 0 && (rc = input_line(r->in, &line, r->err)) > 0;)
        gperftools_explain(r, line);
    if (rc == 0)
        add_stacks(r);
    return rc;
}

bool import_is_gperftools(const struct input *in)
{
    return gperftools_is_cpu(&in->window) || gperftools_is_text(in->window.data + in->next);
}

int import_gperftools(struct input *in, struct profile *p, struct error *err)
{
    struct gperftools_reader r = { .in = in, .p = p, .err = err };
    table_init(&r.positions, sizeof(uint64_t), sizeof(struct profile_position));
    p->meta.engine = profile_string(p, IMPORT_PPROF_ENGINE);
    int rc = read_all(&r);
    table_free(&r.positions);
    vector_free(&r.ranges);
    vector_free(&r.addresses);
    vector_free(&r.stacks);
    return rc;
}
