/* callgrind_header.c - the "key: value" lines of Callgrind's and Cachegrind's files. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "schema/formats/callgrind_read.h"

static const char *after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncasecmp(text, prefix, length) == 0 ? text + length + strspn(text + length, " \t")
                                                  : NULL;
}

int callgrind_check_closed(struct callgrind_reader *r)
{
    if (r->dialect == DIALECT_OTHER || r->closed)
        return 0;
    return callgrind_fault(r,
                           "the profile ends without its '%s:' line, so it is truncated; copy it "
                           "again, or wait until the profiler has finished",
                           r->dialect == DIALECT_CALLGRIND ? "totals" : "summary");
}

/* A header line after the body begins the next part. */
static int begin_part(struct callgrind_reader *r)
{
    int rc = r->in_body ? callgrind_check_closed(r) : 0;
    if (r->in_body || r->closed) {
        r->had_body = true;
        r->in_body = r->closed = false;
        r->part = NULL;
        r->last_cost = NULL;
        memset(r->sum, 0, sizeof r->sum);
    }
    return rc;
}

static int read_creator(struct callgrind_reader *r, char *value)
{
    r->dialect = after(value, "callgrind-") || after(value, "livegrind-") ? DIALECT_CALLGRIND
                 : after(value, "xdebug 3")                               ? DIALECT_XDEBUG_3
                                                                          : DIALECT_OTHER;
    if (!r->had_body)
        r->header->creator = r->p->meta.engine = profile_string(r->p, value);
    return 0;
}

static int read_version(struct callgrind_reader *r, char *value)
{
    if (strtol(value, NULL, 10) <= 1)
        return 0;
    return callgrind_fault(r, "version %.20s of the Callgrind format is unknown; only 1 exists",
                           value);
}

static int read_command(struct callgrind_reader *r, char *value)
{
    r->command = profile_string(r->p, value);
    if (!r->had_body)
        r->p->meta.command = r->command;
    return 0;
}

static int read_pid(struct callgrind_reader *r, char *value)
{
    r->pid = (int32_t)strtol(value, NULL, 10);
    r->header->pid = r->had_body ? r->header->pid : profile_string(r->p, value);
    return 0;
}

static int read_thread(struct callgrind_reader *r, char *value)
{
    r->tid = (int32_t)strtol(value, NULL, 10);
    r->header->thread = r->had_body ? r->header->thread : profile_string(r->p, value);
    return 0;
}

static int read_part(struct callgrind_reader *r, char *value)
{
    r->header->part = r->had_body ? r->header->part : profile_string(r->p, value);
    return 0;
}

/* "32768 B, 64 B, 8-way associative", or "..., direct-mapped". */
static void read_cache(struct cache_geometry *cache, const char *text)
{
    unsigned numbers[3];
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        char *end;
        numbers[i] = strtoul(text, &end, 10);
        text = after(end, " B,") ? after(end, " B,") : end;
    }
    if (numbers[0] && numbers[1])
        *cache = (struct cache_geometry){ numbers[0], numbers[2] ? numbers[2] : 1, numbers[1] };
}

static int read_description(struct callgrind_reader *r, char *value)
{
    struct profile_meta *m = &r->p->meta;
    const char *rest;
    if (!r->had_body)
        vector_push(&r->header->descriptions, profile_string(r->p, value));
    for (int level = 0; level < CACHE_LEVELS; level++)
        if ((rest = after(value, cache_level_names[level])) && (rest = after(rest, "cache:")))
            read_cache(&m->caches[level], rest);
    if ((rest = after(value, "L2 cache:"))) /* the last level, until Valgrind 3.6 */
        read_cache(&m->caches[CACHE_LL], rest);
    if ((rest = after(value, "Trigger:")))
        m->trigger = profile_string(r->p, rest);
    if ((rest = after(value, "Note:")))
        m->note = profile_string(r->p, rest);
    if ((rest = after(value, "Remark:")))
        profile_remark(r->p, rest);
    if ((rest = after(value, "Incomplete:")))
        profile_gap(r->p, rest);
    if ((rest = after(value, "Sampled:"))) {
        m->flags |= PROFILE_SAMPLED;
        cost_add(&m->samples, &(int64_t){ strtoll(rest, NULL, 10) }, 1);
    }
    return 0;
}

static int read_positions(struct callgrind_reader *r, char *value)
{
    r->position_count = 0;
    r->address_position = r->line_position = -1;
    for (char *rest, *word = strtok_r(value, " \t", &rest); word;
         word = strtok_r(NULL, " \t", &rest)) {
        if (r->position_count == MAX_POSITIONS)
            return callgrind_fault(r, "there are more than %d kinds of position", MAX_POSITIONS);
        if (strcasecmp(word, "instr") == 0 || strcasecmp(word, "addr") == 0)
            r->address_position = r->position_count;
        else if (strcasecmp(word, "line") == 0)
            r->line_position = r->position_count;
        else if (strcasecmp(word, "bb") != 0)
            return callgrind_fault(r, "'%.40s' is no kind of position; use 'instr' or 'line'",
                                   word);
        r->position_count++;
    }
    return r->position_count ? 0 : callgrind_fault(r, "'positions:' needs 'instr' or 'line'");
}

/* "NAME [= FORMULA] [: DESCRIPTION]". A derived event has no column, so its formula is not kept. */
static int read_event(struct callgrind_reader *r, char *value)
{
    const char *name = profile_substring(r->p, value, strcspn(value, " \t=:"));
    const char *description = after(strchrnul(value, ':'), ":");
    if (description)
        *(const char **)table_at(&r->long_names, &name) = profile_string(r->p, description);
    return 0;
}

static int add_column(struct callgrind_reader *r, const char *name, bool is_first_list)
{
    int event = profile_find_event(r->p, name);
    if (r->column_count == PROFILE_MAX_EVENTS)
        return callgrind_fault(r, "there are more than %d events, which is the limit",
                               PROFILE_MAX_EVENTS);
    if (event >= 0 && memchr(r->columns, event, r->column_count))
        return callgrind_fault(r, "the event '%.40s' is listed twice", name);
    if (event < 0 && !is_first_list)
        return callgrind_fault(r,
                               "this part counts '%.40s' and the first part does not; put them in "
                               "separate files",
                               name);
    if (event < 0)
        profile_add_event(r->p, name, "");
    r->columns[r->column_count++] = event < 0 ? r->p->event_count - 1 : (uint32_t)event;
    return 0;
}

static int read_events(struct callgrind_reader *r, char *value)
{
    bool is_first_list = r->p->event_count == 0;
    r->column_count = 0;
    for (char *rest, *word = strtok_r(value, " \t", &rest); word;
         word = strtok_r(NULL, " \t", &rest)) {
        int rc = add_column(r, word, is_first_list);
        if (rc < 0)
            return rc;
    }
    if (r->column_count == 0)
        return callgrind_fault(r, "'events:' names no event");
    if (r->only_cachegrind_keys && r->command && profile_find_event(r->p, "Ir") == 0)
        r->dialect = DIALECT_CACHEGRIND;
    return 0;
}

/* Callgrind's "totals:" and Cachegrind's "summary:" are the sum of the body. */
static int check_sum(struct callgrind_reader *r, const int64_t *stated)
{
    for (uint32_t e = 0; e < r->p->event_count; e++) {
        if (stated[e] > r->sum[e])
            return callgrind_fault(r,
                                   "the total of %s is given as %jd, but the costs add up to %jd, "
                                   "so lines are missing; copy the file again",
                                   r->p->events[e].name, (intmax_t)stated[e], (intmax_t)r->sum[e]);
        if (stated[e] < r->sum[e])
            profile_remark(r->p, "The file's costs add up to more than the total that it states.");
    }
    return 0;
}

static int read_totals(struct callgrind_reader *r, char *value)
{
    int64_t stated[PROFILE_MAX_EVENTS];
    int rc = callgrind_read_costs(r, value, stated, false);
    r->header->has_totals = r->has_last_line = true;
    if (rc < 0 || r->dialect != DIALECT_CALLGRIND)
        return rc;
    r->closed = true;
    return check_sum(r, stated);
}

static int read_summary(struct callgrind_reader *r, char *value)
{
    int64_t stated[PROFILE_MAX_EVENTS];
    if (r->column_count == 0)
        return 0;
    int rc = callgrind_read_costs(r, value, stated, true);
    if (rc < 0)
        return rc;
    cost_add(r->header->summary, stated, r->p->event_count);
    r->has_last_line |= stated[0] == 0;
    if (r->dialect == DIALECT_CACHEGRIND && (r->header->has_calls || !r->in_body))
        r->dialect = DIALECT_OTHER;
    r->closed |= r->dialect == DIALECT_CACHEGRIND || r->dialect == DIALECT_XDEBUG_3;
    return r->dialect == DIALECT_CACHEGRIND ? check_sum(r, stated) : 0;
}

int callgrind_read_header_line(struct callgrind_reader *r, const char *key, char *value)
{
    static const struct {
        const char *key;
        int (*read)(struct callgrind_reader *r, char *value);
        bool begins_part, in_cachegrind;
    } lines[] = {
        { "version", read_version, true, false },
        { "creator", read_creator, true, false },
        { "pid", read_pid, true, false },
        { "thread", read_thread, true, false },
        { "part", read_part, true, false },
        { "cmd", read_command, true, true },
        { "desc", read_description, true, true },
        { "events", read_events, true, true },
        { "positions", read_positions, true, false },
        { "event", read_event, false, false },
        { "summary", read_summary, false, true },
        { "totals", read_totals, false, false },
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        if (strcasecmp(key, lines[i].key) != 0)
            continue;
        r->only_cachegrind_keys &= lines[i].in_cachegrind;
        int rc = lines[i].begins_part ? begin_part(r) : 0;
        return rc < 0 ? rc : lines[i].read(r, value);
    }
    /* The format lets writers add keys of their own to the header. */
    return r->in_body ? callgrind_fault(r, "'%.40s:' is not a line of a Callgrind file", key) : 0;
}
