/* dump.c - from the tally to a profile on disk. The tally is the only copy of the counts, so it is
 * emptied only after they have been written. */
#include <cpuid.h>
#include <fcntl.h>
#include <string.h>

#include "agent/tracer/session/files.h"
#include "agent/tracer/session/session.h"
#include "common/fault.h"
#include "schema/analysis/caveats.h"
#include "schema/formats/formats.h"
#include "schema/options/rules.h"

#define CPUID_BRAND 0x80000002

static const char *processor_model(void)
{
    static unsigned brand[3 * 4 + 1]; /* three leaves of text, and a NUL */
    for (size_t leaf = 0; leaf < 3; leaf++) {
        unsigned *words = &brand[4 * leaf];
        __get_cpuid(CPUID_BRAND + leaf, &words[0], &words[1], &words[2], &words[3]);
    }
    char *text = (char *)brand;
    for (size_t length = strlen(text); length && text[length - 1] == ' ';)
        text[--length] = '\0';
    return text + strspn(text, " ");
}

static void name_time_units(struct profile *p, enum systime_unit unit)
{
    static const char *const elapsed[] = {
        [SYSTIME_MSEC] = "milliseconds elapsed in system calls",
        [SYSTIME_USEC] = "microseconds elapsed in system calls",
        [SYSTIME_NSEC] = "nanoseconds elapsed in system calls",
    };
    int wall = profile_find_event(p, "sysTime"), cpu = profile_find_event(p, "sysCpuTime");
    if (wall >= 0 && unit != SYSTIME_OFF)
        p->events[wall].description = profile_string(p, elapsed[unit]);
    if (cpu >= 0)
        p->events[cpu].description =
            profile_string(p, "nanoseconds of processor time in system calls");
}

static void describe(struct session *s, struct profile *p, const struct stopwatch_reading *times)
{
    const struct options *o = s->options;
    struct profile_meta *meta = &p->meta;
    meta->host = profile_string(p, s->link.host);
    meta->service = profile_string(p, o->service ?: s->name);
    meta->command = profile_string(p, s->command);
    meta->engine = profile_string(p, session_engine_name(o));
    meta->cpu_model = profile_string(p, processor_model());
    meta->locale = profile_string(p, s->locale);
    meta->flags |= s->foreign ? PROFILE_FOREIGN : 0;
    for (size_t i = 0; i < o->labels.count; i++)
        vector_push(&meta->labels,
                    (struct profile_label){ profile_string(p, o->labels.items[i].key),
                                            profile_string(p, o->labels.items[i].value) });
    if (o->cache_sim)
        memcpy(meta->caches, o->caches, sizeof meta->caches);
    name_time_units(p, o->collect_systime);
    if (s->origin == ORIGIN_LAUNCH) /* no other program was started under them */
        meta->flags |=
            (o->repeatable ? PROFILE_REPEATABLE : 0) | (o->clean_env ? PROFILE_CLEAN_ENV : 0);
    if (*s->lapse)
        profile_gap(p, s->lapse);
    meta->start_ns = times->start_ns;
    meta->end_ns = times->end_ns;
    meta->wall_ns = times->wall_ns;
    meta->user_ns = times->user_ns;
    meta->system_ns = times->system_ns;
    repeatable_describe(s, p);
}

void session_harvest(struct session *s, pid_t only)
{
    if (s->engine)
        s->engine->ops->harvest(s->engine, only, &s->tally);
    for (size_t i = 0; i < s->tally.parts.count; i++)
        if (!s->tally.parts.items[i]->ended)
            stopwatch_enrol(&s->stopwatch, s->tally.parts.items[i]->pid);
    if (!s->tally.event_count)
        tally_set_columns(&s->tally, NULL, 0, options_events(s->options));
}

static void move_baseline(struct session *s)
{
    tally_free(&s->tally);
    stopwatch_reset(&s->stopwatch);
}

/* A look at the live costs leaves those of every process in the tally. This takes out all that are
 * not of process `only`, or not of its `thread`, so that they outlast its dump or zero. */
static struct tally set_others_aside(struct tally *t, pid_t only, pid_t thread)
{
    struct tally others = *t;
    size_t kept = 0;
    memset(&others.parts, 0, sizeof others.parts);
    for (size_t i = 0; i < t->parts.count; i++)
        if ((only && t->parts.items[i]->pid != only) ||
            (thread && t->parts.items[i]->tid != thread))
            vector_push(&others.parts, t->parts.items[i]);
        else
            t->parts.items[kept++] = t->parts.items[i];
    t->parts.count = kept;
    return others;
}

static void put_others_back(struct tally *t, struct tally *others)
{
    if (others->parts.count)
        tally_set_columns(t, NULL, 0, others->events);
    for (size_t i = 0; i < others->parts.count; i++)
        vector_push(&t->parts, others->parts.items[i]);
    vector_free(&others->parts);
}

struct profile *session_peek(struct session *s, pid_t only)
{
    session_harvest(s, only);
    struct stopwatch_reading times = stopwatch_read(&s->stopwatch);
    struct profile *p = tally_to_profile(&s->tally, s->symbols, false);
    rules_skip_functions(s->options, p);
    describe(s, p, &times);
    return p;
}

/* Returns `thread` if the tally keeps it apart, and else 0. The threads are numbered now, so that
 * their numbers follow the order of their births, and not that of their dumps. */
static pid_t single_out(struct session *s, pid_t pid, pid_t thread)
{
    bool apart = false;
    for (size_t i = 0; thread && i < s->tally.parts.count; i++) {
        const struct tally_part *part = s->tally.parts.items[i];
        if (part->pid != pid || !part->tid)
            continue;
        files_number_thread(s->files, pid, part->tid);
        apart |= part->tid == thread;
    }
    return apart ? thread : 0;
}

static void zero_tally(struct session *s, pid_t only, pid_t thread)
{
    struct tally others = set_others_aside(&s->tally, only, thread);
    stopwatch_read(&s->stopwatch);
    move_baseline(s);
    put_others_back(&s->tally, &others);
}

void session_zero(struct session *s, pid_t only)
{
    if (s->engine)
        s->engine->ops->harvest(s->engine, only, NULL);
    zero_tally(s, only, 0);
}

void session_zero_thread(struct session *s, pid_t pid, pid_t thread)
{
    session_harvest(s, pid);
    zero_tally(s, pid, single_out(s, pid, thread));
}

struct engine_blocks session_blocks(struct session *s, pid_t pid)
{
    struct engine_blocks blocks = { 0 };
    if (s->engine && s->engine->ops->count_blocks)
        s->engine->ops->count_blocks(s->engine, pid, &blocks);
    return blocks;
}

static cJSON *receipt_for(const struct session *s, const struct profile *p)
{
    int64_t totals[PROFILE_MAX_EVENTS];
    cJSON *receipt = cJSON_CreateObject();
    cJSON_AddNullToObject(receipt, "id");
    json_add_int(receipt, "pid", s->pid);
    json_add_string(receipt, "service", p->meta.service);
    json_add_int(receipt, "start_ns", p->meta.start_ns);
    json_add_int(receipt, "end_ns", p->meta.end_ns);
    json_add_int(receipt, "wall_ns", p->meta.wall_ns);
    cJSON_AddBoolToObject(receipt, "sampled", (p->meta.flags & PROFILE_SAMPLED) != 0);
    cJSON *sums = cJSON_AddObjectToObject(receipt, "totals");
    profile_totals(p, totals);
    for (uint32_t i = 0; i < p->event_count; i++)
        json_add_int(sums, p->events[i].name, totals[i]);
    cJSON_AddBoolToObject(receipt, "incomplete", (p->meta.flags & PROFILE_INCOMPLETE) != 0);
    cJSON *warnings = cJSON_AddArrayToObject(receipt, "warnings");
    char *incomplete = caveats_incomplete(p);
    if (incomplete)
        cJSON_AddItemToArray(warnings, cJSON_CreateString(incomplete));
    free(incomplete);
    char *advice = tally_is_empty(&s->tally) ? NULL : repeatable_advice(s);
    if (advice)
        cJSON_AddItemToArray(warnings, cJSON_CreateString(advice));
    free(advice);
    for (size_t i = 0; tally_is_empty(&s->tally) && i < p->meta.remarks.count; i++)
        cJSON_AddItemToArray(warnings, cJSON_CreateString(p->meta.remarks.items[i]));
    return receipt;
}

/* As with Callgrind, the last dump has the plain name and the earlier ones are numbered. */
static int write_output(struct session *s, bool last, struct dump *dump, struct error *err)
{
    const char *name = s->options->output;
    if (!last && user_paths_is_stream(&s->paths, name))
        return error_set(err, ESPIPE, "%s can take only one profile, and gets the last", name);
    char *path = last ? xstrdup(name) : xasprintf("%s.%u", name, s->dumps + 1);
    char *shown = *path == '/' ? xstrdup(path) : xasprintf("%s/%s", s->paths.directory, path);
    int rc = user_paths_write(&s->paths, path, O_TRUNC, &dump->body, err);
    if (rc == 0)
        json_add_string(dump->receipt, "file", shown);
    free(shown);
    free(path);
    return rc;
}

static int spool(const struct profile *p, struct dump *dump, struct error *err)
{
    fault_point("dump-before-spool");
    int rc = spool_write(p->meta.id, &dump->body, err);
    fault_point("dump-after-spool");
    dump->spooled = rc == 0;
    if (dump->spooled)
        json_set(dump->receipt, "id", cJSON_CreateString(p->meta.id));
    return rc;
}

/* Fails only if the counts are nowhere. If a file cannot be written they go to the store, and the
 * receipt has a "failure". */
static int write_everywhere(struct session *s, const struct dump_order *order,
                            const struct profile *p, struct dump *dump, struct error *err)
{
    bool for_valgrind = s->options->files.tool != TOOL_NONE;
    bool for_store = !for_valgrind && !s->options->output;
    struct error failure;
    int rc = 0;

    if (!for_valgrind)
        profile_encode(p, &dump->body);
    if (for_store && (rc = spool(p, dump, err)) < 0)
        return rc;
    if (s->options->output)
        rc = write_output(s, order->last, dump, &failure);
    if (rc == 0)
        rc = files_write(s->files, p, order->only, order->last, &failure);
    if (rc == 0)
        return 0;

    if (!dump->body.size)
        profile_encode(p, &dump->body);
    if (!dump->spooled && spool(p, dump, err) < 0)
        return error_prefix(err, "%s; and", failure.message);
    json_add_string(dump->receipt, "failure", failure.message);
    if (for_valgrind)
        files_log(s->files, order->only ?: s->pid, '=',
                  "%s; it is stored as livegrind profile %s\n", failure.message, p->meta.id);
    return 0;
}

/* Counts that are missing are an error, which Valgrind's -q does not hide. */
static void log_warnings(struct session *s, pid_t pid, const cJSON *receipt)
{
    const cJSON *warning, *warnings = json_get(receipt, "warnings");
    if (s->options->files.tool == TOOL_NONE ||
        (s->options->quiet && !json_get_bool(receipt, "incomplete", false)))
        return;
    cJSON_ArrayForEach(warning, warnings)
    {
        files_warn(s->files, pid, warning->valuestring);
    }
}

static int dump_tally(struct session *s, const struct dump_order *order, struct dump *out,
                      struct error *err)
{
    struct stopwatch_reading times = stopwatch_read(&s->stopwatch);
    if (s->status.state == ENGINE_OFF && s->tally.gaps.count && !*s->lapse) /* for later dumps */
        outcome_note_lapse(s, s->tally.gaps.items[s->tally.gaps.count - 1]);
    if (order->unless_empty && tally_is_empty(&s->tally)) {
        move_baseline(s); /* even empty parts would fix the columns of the next dump */
        return 0;
    }

    root_follow_exec(s);
    char id[PROFILE_ID_LENGTH + 1];
    struct profile *p = tally_to_profile(&s->tally, s->symbols, true);
    outcome_describe(s, order, p);
    rules_skip_functions(s->options, p);
    describe(s, p, &times);
    profile_id_new(id);
    p->meta.id = profile_string(p, id);
    p->meta.trigger = profile_string(p, order->trigger);
    p->meta.note = profile_string(p, order->note ?: s->options->note ?: "");
    out->receipt = receipt_for(s, p);
    log_warnings(s, order->only ?: s->pid, out->receipt);
    int rc = write_everywhere(s, order, p, out, err);
    profile_free(p);
    if (rc < 0) {
        dump_free(out);
        size_t length = strlen(err->message);
        snprintf(err->message + length, sizeof err->message - length, " (the counts are kept)");
        return rc;
    }
    s->dumps++;
    move_baseline(s);
    return 0;
}

int session_dump(struct session *s, const struct dump_order *order, struct dump *out,
                 struct error *err)
{
    session_harvest(s, order->only);
    pid_t pid = order->only ?: s->pid;
    if (s->options->files.tool == TOOL_CALLGRIND || s->options->files.callgrind)
        files_note_blocks(s->files, pid, session_blocks(s, pid).executed);
    struct tally others =
        set_others_aside(&s->tally, order->only, single_out(s, pid, order->thread));
    int rc = dump_tally(s, order, out, err);
    put_others_back(&s->tally, &others);
    return rc;
}

bool session_deliver(struct session *s, const struct dump *dump, connection_callback *done,
                     void *context)
{
    if (!dump->spooled || !s->link.connection)
        return false;
    connection_call(s->link.connection, "profile.put", NULL, &dump->body, done, context);
    fault_point("dump-after-send");
    return true;
}

void session_dump_unattended(struct session *s, const struct dump_order *order)
{
    struct dump dump = { 0 };
    struct error err;
    if (session_dump(s, order, &dump, &err) < 0)
        session_set_notice(s, err.message);
    session_deliver(s, &dump, NULL, NULL);
    dump_free(&dump);
}

void dump_free(struct dump *dump)
{
    cJSON_Delete(dump->receipt);
    buffer_free(&dump->body);
    *dump = (struct dump){ 0 };
}
