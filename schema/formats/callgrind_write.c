/* callgrind_write.c - writes a profile of one part in Callgrind's format. */
#include <string.h>

#include "schema/formats/callgrind.h"
#include "schema/formats/export.h"
#include "schema/formats/order.h"
#include "schema/formats/text.h"

#define NOT_WRITTEN UINT32_MAX

struct writer {
    const struct profile *p;
    const struct file_options *o;
    struct valgrind_dump *dump;
    struct buffer *out;
    bool is_export, instructions, lines;
    uint32_t *ids[NAME_SPACES]; /* what each name was compressed to; 0 until it is written */
    /* What a reader assumes at this point of the file. */
    uint32_t object, function, function_file, file;
    struct profile_position base;
    bool has_base;
    uint8_t columns[PROFILE_MAX_EVENTS]; /* the event of each */
};

/* Walks one table in order. */
struct cursor {
    const struct table *table;
    uint32_t *order, at;
};

static const char *name_of(const struct profile *p, enum name_space space, uint32_t number)
{
    if (space == NAMES_OBJECT)
        return p->objects.items[number].path;
    return space == NAMES_FILE ? p->files.items[number].path : p->functions.items[number].name;
}

static void put_name(struct writer *w, const char *key, enum name_space space, uint32_t number)
{
    const char *name = name_of(w->p, space, number);
    uint32_t *id = &w->ids[space][number];
    bool is_new = !*id, looks_compressed = name[0] == '(' && name[1] >= '0' && name[1] <= '9';
    text_put(w->out, key);
    if (w->o->compress_strings || looks_compressed) {
        if (is_new)
            *id = ++w->dump->names_used;
        text_put(w->out, "(");
        text_put_number(w->out, *id);
        text_put(w->out, is_new ? ") " : ")");
    }
    if (is_new)
        text_put_name(w->out, name, "");
    text_put(w->out, "\n");
}

static bool put_relative(struct writer *w, uint64_t value, uint64_t base)
{
    int64_t step = (int64_t)(value - base);
    if (!w->o->compress_pos || !w->has_base || !base || step <= -100 || step >= 100)
        return false;
    text_put(w->out, step == 0 ? "*" : step > 0 ? "+" : "");
    if (step)
        text_put_number(w->out, step);
    return true;
}

static void put_position(struct writer *w, uint64_t address, uint32_t line)
{
    if (w->instructions && !put_relative(w, address, w->base.address))
        buffer_printf(w->out, "%#jx", (uintmax_t)address);
    if (w->instructions && w->lines)
        text_put(w->out, " ");
    if (w->lines && !put_relative(w, line, w->base.line))
        text_put_number(w->out, line);
}

static void put_costs(struct writer *w, const int64_t *cost, uint32_t count)
{
    while (count > 1 && !cost[w->columns[count - 1]])
        count--;
    for (uint32_t e = 0; e < count; e++) {
        text_put(w->out, " ");
        text_put_number(w->out, cost[w->columns[e]]);
    }
    text_put(w->out, "\n");
}

static void put_cost_line(struct writer *w, const struct profile_position *at, const int64_t *cost,
                          uint32_t count)
{
    put_position(w, at->address, at->line);
    put_costs(w, cost, count);
    w->base = *at;
    w->has_base = true;
}

static void enter_file(struct writer *w, uint32_t file)
{
    if (file != w->file)
        put_name(w, file == w->function_file ? "fe=" : "fi=", NAMES_FILE, file);
    w->file = file;
}

static void enter_function(struct writer *w, uint32_t function)
{
    const struct profile_function *f = &w->p->functions.items[function];
    enter_file(w, w->function_file); /* readers differ on whether fn= undoes fi= */
    text_put(w->out, "\n");
    if (f->object != w->object)
        put_name(w, "ob=", NAMES_OBJECT, f->object);
    if (f->file != w->function_file)
        put_name(w, "fl=", NAMES_FILE, f->file);
    put_name(w, "fn=", NAMES_FUNCTION, function);
    w->object = f->object;
    w->function_file = w->file = f->file;
    w->function = function;
    w->has_base = false;
}

static void put_self(struct writer *w, const void *key, const void *value)
{
    put_cost_line(w, key, value, w->p->event_count);
}

static void put_call(struct writer *w, const void *key, const void *value)
{
    const struct profile_call *call = key;
    const struct profile_inclusive *inclusive = value;
    const struct profile_function *callee = &w->p->functions.items[call->callee];
    bool under_way = w->is_export && inclusive->calls == 0;
    if (under_way)
        text_put(w->out, CALLGRIND_UNDER_WAY "\n");
    if (callee->object != w->object)
        put_name(w, "cob=", NAMES_OBJECT, callee->object);
    if (callee->file != w->file)
        put_name(w, "cfi=", NAMES_FILE, callee->file);
    put_name(w, "cfn=", NAMES_FUNCTION, call->callee);
    text_put(w->out, "calls=");
    text_put_number(w->out, under_way ? 1 : inclusive->calls);
    text_put(w->out, " ");
    put_position(w, callee->address, callee->line);
    text_put(w->out, "\n");
    put_cost_line(w, &call->site, inclusive->cost, w->p->event_count);
}

static void put_jump(struct writer *w, const void *key, const void *value)
{
    const struct profile_jump *jump = key;
    const struct profile_jump_counts *counts = value;
    if (!counts->taken)
        return;
    if (jump->to.file != w->file)
        put_name(w, "jfi=", NAMES_FILE, jump->to.file);
    if (jump->to.function != w->function)
        put_name(w, "jfn=", NAMES_FUNCTION, jump->to.function);
    if (counts->executed)
        buffer_printf(w->out, "jcnd=%jd/%jd ", (intmax_t)counts->taken, (intmax_t)counts->executed);
    else
        buffer_printf(w->out, "jump=%jd ", (intmax_t)counts->taken);
    put_position(w, jump->to.address, jump->to.line);
    text_put(w->out, "\n");
    put_cost_line(w, &jump->from, NULL, 0);
}

static void blur_position(const struct writer *w, struct profile_position *at)
{
    at->inlined = 0;
    if (!w->instructions)
        at->address = 0;
    if (!w->lines)
        at->line = 0;
}

/* Sums the rows that differ only in what the file does not show. */
static void blur_table(const struct writer *w, struct table *t)
{
    struct table blurred;
    uint32_t words = (t->row_size - t->key_size) / sizeof(int64_t);
    table_init(&blurred, t->key_size, t->row_size - t->key_size);
    for (uint32_t row = 0; row < t->count; row++) {
        struct profile_position *key = table_key(t, row);
        for (size_t i = 0; i < t->key_size / sizeof *key; i++)
            blur_position(w, &key[i]);
        cost_add(table_at(&blurred, key), table_value(t, row), words);
    }
    table_free(t);
    *t = blurred;
}

static const struct profile_position *cursor_position(const struct cursor *c)
{
    return c->at < c->table->count ? table_key(c->table, c->order[c->at]) : NULL;
}

/* The cursor whose row comes first, or -1 at the end. */
static int earliest(const struct cursor *cursors, int count)
{
    int first = -1;
    for (int i = 0; i < count; i++) {
        const struct profile_position *at = cursor_position(&cursors[i]);
        if (at && (first < 0 || position_compare(at, cursor_position(&cursors[first])) < 0))
            first = i;
    }
    return first;
}

static void put_body(struct writer *w, struct profile_part *part)
{
    static void (*const put_row[])(struct writer *, const void *,
                                   const void *) = { put_self, put_jump, put_call };
    struct table *tables[] = { &part->self, &part->jumps, &part->calls };
    struct cursor cursors[COUNT_OF(tables)];
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        blur_table(w, tables[i]);
        cursors[i] = (struct cursor){ tables[i], rows_in_order(w->p, tables[i]), 0 };
    }
    for (int i; (i = earliest(cursors, COUNT_OF(cursors))) >= 0;) {
        struct cursor *c = &cursors[i];
        const struct profile_position *at = cursor_position(c);
        if (at->function != w->function)
            enter_function(w, at->function);
        enter_file(w, at->file);
        put_row[i](w, at, table_value(c->table, c->order[c->at++]));
    }
    enter_file(w, w->function_file);
    for (size_t i = 0; i < COUNT_OF(cursors); i++)
        free(cursors[i].order);
}

static void put_file_header(struct writer *w)
{
    buffer_printf(w->out, "# callgrind format\nversion: 1\ncreator: %slivegrind-%s%s\n",
                  w->is_export ? "" : "callgrind-" VALGRIND_VERSION " (", LIVEGRIND_VERSION,
                  w->is_export ? "" : ")");
    if (w->dump->pid)
        buffer_printf(w->out, "pid: %d\n", w->dump->pid);
    text_put(w->out, "cmd:  ");
    text_put_name(w->out, w->p->meta.command, "");
}

static void put_descriptions(struct writer *w, bool begins_file)
{
    const struct valgrind_dump *dump = w->dump;
    for (int level = 0; begins_file && level < CACHE_LEVELS; level++) {
        buffer_printf(w->out, "\ndesc: %s cache: ", cache_level_names[level]);
        text_put_cache(w->out, &w->p->meta.caches[level]);
    }
    text_put(w->out, begins_file ? "\n\n" : "");
    if (!w->is_export)
        buffer_printf(w->out, "desc: Timerange: Basic block %ju - %ju\n",
                      (uintmax_t)dump->first_block, (uintmax_t)dump->last_block);
    text_put(w->out, "desc: Trigger: ");
    text_put_name(w->out, dump->trigger, "");
    text_put(w->out, "\n");
    valgrind_put_descriptions(w->p, w->out);
}

static void put_events(struct writer *w)
{
    const struct profile *p = w->p;
    for (uint32_t e = 0; e < p->event_count; e++) {
        bool is_time = strstr(p->events[e].name, "sys") && strstr(p->events[e].name, "Time");
        if (!*p->events[e].description || !(w->is_export || is_time))
            continue;
        text_put(w->out, "event: ");
        text_put_name(w->out, p->events[e].name, " :=");
        text_put(w->out, " : ");
        text_put_name(w->out, p->events[e].description, "");
        text_put(w->out, "\n");
    }
    text_put(w->out, "events:");
    for (uint32_t e = 0; e < p->event_count; e++) {
        text_put(w->out, " ");
        text_put_name(w->out, p->events[w->columns[e]].name, " :=");
    }
}

static void put_header(struct writer *w)
{
    bool begins_file = w->dump->names_used == 0;
    if (begins_file)
        put_file_header(w);
    buffer_printf(w->out, "\npart: %u\n", w->dump->part);
    if (w->dump->thread)
        buffer_printf(w->out, "thread: %u\n", w->dump->thread);
    text_put(w->out, "\n");
    put_descriptions(w, begins_file);
    buffer_printf(w->out, "\npositions:%s%s\n", w->instructions ? " instr" : "",
                  w->lines ? " line" : "");
    put_events(w);
}

/* Callgrind's own leaves out the use of the caches. */
static void put_summary(struct writer *w, const int64_t *totals)
{
    int64_t stated[PROFILE_MAX_EVENTS] = { 0 };
    for (uint32_t e = 0; e < w->p->event_count; e++) {
        enum event event = valgrind_event(w->p->events[e].name);
        bool is_use = event < EVENT_COUNT && EVENT_BIT(event) & EVENTS_CACHE_USE;
        stated[e] = is_use && !w->is_export ? 0 : totals[e];
    }
    text_put(w->out, "\nsummary:");
    put_costs(w, stated, w->p->event_count);
}

/* Takes p, which has one part. */
static void put_profile(struct profile *p, const struct file_options *o, struct valgrind_dump *dump,
                        bool is_export, struct buffer *out)
{
    struct writer w = { .p = p, .o = o, .dump = dump, .out = out, .is_export = is_export };
    w.instructions = o->dump_instr;
    w.lines = o->dump_line || !o->dump_instr;
    w.object = w.function = w.function_file = w.file = NOT_WRITTEN;
    w.ids[NAMES_OBJECT] = xcalloc(p->objects.count, sizeof(uint32_t));
    w.ids[NAMES_FILE] = xcalloc(p->files.count, sizeof(uint32_t));
    w.ids[NAMES_FUNCTION] = xcalloc(p->functions.count, sizeof(uint32_t));

    int64_t totals[PROFILE_MAX_EVENTS];
    profile_totals(p, totals);
    valgrind_order_columns(p->events, p->event_count, w.columns);
    put_header(&w);
    put_summary(&w, totals);
    text_put(out, "\n");
    put_body(&w, p->parts.items[0]);
    text_put(out, "\ntotals:");
    put_costs(&w, totals, p->event_count);

    if (!dump->names_used)
        dump->names_used = 1;
    for (int space = 0; space < NAME_SPACES; space++)
        free(w.ids[space]);
    profile_free(p);
}

void callgrind_write_dump(const struct profile *p, const struct file_options *o,
                          struct valgrind_dump *dump, struct buffer *out)
{
    struct profile *chosen = valgrind_select(p, o, dump);
    callgrind_separate(chosen, o->separate_recs, o->separate_callers);
    put_profile(chosen, o, dump, false, out);
}

static bool has_addresses(const struct table *self)
{
    for (uint32_t row = 0; row < self->count; row++)
        if (((const struct profile_position *)table_key(self, row))->address)
            return true;
    return false;
}

void export_callgrind(const struct profile *p, struct buffer *out)
{
    struct profile *sum = profile_select(p, 0, 0);
    struct file_options o = { .dump_line = true, .compress_strings = true, .compress_pos = true };
    struct valgrind_dump dump = { .part = 1, .trigger = p->meta.trigger };
    o.dump_instr = has_addresses(&sum->parts.items[0]->self);
    dump.pid = p->parts.count == 1 ? p->parts.items[0]->pid : 0;
    put_profile(sum, &o, &dump, true, out);
}
