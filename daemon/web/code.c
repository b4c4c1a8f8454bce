/* code.c - a function's costs by line and by instruction. The costs are in the profile; the text
 * comes from the disk, and where it cannot be had the answer has the costs and a note. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "daemon/web/api.h"
#include "schema/analysis/caveats.h"

enum { CONTEXT_LINES = 4, SHORTEST_GAP = 12, LONGEST_LINE = 400 };

#define NO_DISK \
    "a hub reads no files of its own; to see the code, run `livegrind web --hub URL` where it is"

static const struct profile_position *position_at(const struct listing *l, uint32_t row)
{
    return row < l->self.count ? table_key(&l->self, row) : NULL;
}

/* Only the first note is kept. */
static void add_note(cJSON *answer, const char *text)
{
    if (!json_get(answer, "note"))
        json_add_string(answer, "note", text);
}

static void add_address(cJSON *object, const char *key, uint64_t address)
{
    char text[sizeof "0x" + 16];
    snprintf(text, sizeof text, "%#" PRIx64, address);
    json_add_string(object, key, text);
}

static cJSON *array_in(cJSON *object, const char *key)
{
    return json_get(object, key) ?: cJSON_AddArrayToObject(object, key);
}

static void add_calls(const struct question *q, cJSON *item, const struct listing *l, uint32_t row)
{
    struct row_range calls = listing_calls_from(l, row);
    for (uint32_t i = calls.first; i < calls.end; i++) {
        const struct profile_call *call = table_key(&l->calls, i);
        const struct profile_inclusive *value = table_value(&l->calls, i);
        json_append_call(array_in(item, "calls"), q, (int64_t)call->callee, value->calls,
                         value->cost);
    }
}

static void add_jumps(cJSON *item, const struct listing *l, uint32_t row)
{
    struct row_range jumps = listing_jumps_from(l, row);
    for (uint32_t i = jumps.first; i < jumps.end; i++) {
        const struct profile_jump_counts *counts = table_value(&l->jumps, i);
        cJSON *jump = json_append_object(array_in(item, "jumps"));
        add_address(jump, "to", ((struct profile_jump *)table_key(&l->jumps, i))->to.address);
        json_add_int(jump, "taken", counts->taken);
        json_add_int(jump, "executed", counts->executed);
    }
}

/* Opens the file that starts at this row of a listing. */
static struct source *open_source(const struct question *q, const struct listing *l, uint32_t row,
                                  cJSON *json)
{
    const struct web_disk *disk = q->web->settings.disk;
    uint32_t file = position_at(l, row)->file;
    struct source *source = NULL;
    struct error err;
    if (file == 0)
        add_note(json, "no source lines are known: build with -g, or install the debug symbols, "
                       "and profile again");
    else if (!disk)
        add_note(json, NO_DISK);
    else if (disk->open_source(q->study->profile, file, disk->search, &source, &err) < 0)
        add_note(json, err.message);
    for (const struct profile_position *at;
         source && (at = position_at(l, row)) && at->file == file; row++)
        source->changed |= at->line > source->lines.count;
    if (source && source->changed) {
        char *text = caveats_changed_source(source->path);
        add_note(json, text);
        free(text);
    }
    return source;
}

static cJSON *append_line(cJSON *lines, const struct source *source, uint32_t line)
{
    cJSON *item = json_append_object(lines);
    json_add_int(item, "line", line);
    if (source && line >= 1 && line <= source->lines.count) {
        char text[LONGEST_LINE];
        snprintf(text, sizeof text, "%s", source->lines.items[line - 1]);
        json_add_string(item, "text", text);
    }
    return item;
}

/* Appends the lines strictly between two that have costs, all but the middle of a long stretch.
 * 0 stands for no such line. */
static void append_context(cJSON *lines, const struct source *source, int64_t after, int64_t before)
{
    if (!source)
        return;
    bool all = after && before && before - after <= 2 * CONTEXT_LINES + SHORTEST_GAP;
    int64_t last = before ? before - 1 : after + CONTEXT_LINES;
    for (int64_t line = after + 1; line <= last && line <= (int64_t)source->lines.count; line++)
        if (all || (after && line <= after + CONTEXT_LINES) ||
            (before && line >= before - CONTEXT_LINES))
            append_line(lines, source, (uint32_t)line);
}

static void append_file(const struct question *q, const struct listing *l, uint32_t row,
                        cJSON *answer)
{
    uint32_t file = position_at(l, row)->file;
    cJSON *json = json_append_object(array_in(answer, "files"));
    struct source *source = open_source(q, l, row, json);
    add_note(answer, json_get_string(json, "note", NULL));
    json_add_int(json, "file", file);
    cJSON *lines = cJSON_AddArrayToObject(json, "lines");
    uint32_t previous = 0;
    for (const struct profile_position *at; (at = position_at(l, row)) && at->file == file; row++) {
        append_context(lines, source, previous, at->line);
        cJSON *item = append_line(lines, source, at->line);
        json_add_cost(item, "cost", table_value(&l->self, row), q->analysis->event_count);
        add_calls(q, item, l, row);
        previous = at->line;
    }
    append_context(lines, source, previous, 0);
    source_free(source);
}

int answer_source(const struct question *q, cJSON *answer, struct error *err)
{
    (void)err;
    struct listing *l = listing_new(q->analysis, q->function, ANALYSIS_ANY, LISTING_LINES);
    uint32_t own = q->study->profile->functions.items[q->function].file;
    array_in(answer, "files");
    for (int inlined = 0; inlined <= 1; inlined++)
        for (uint32_t row = 0; row < l->self.count; row++) {
            uint32_t file = position_at(l, row)->file;
            if ((row == 0 || position_at(l, row - 1)->file != file) && (file != own) == inlined)
                append_file(q, l, row, answer);
        }
    listing_free(l);
    return 0;
}

/* Adds what the rows of one address say, and returns the row after them. */
static uint32_t add_instruction_costs(const struct question *q, cJSON *item,
                                      const struct listing *l, uint32_t row)
{
    const struct profile_position *first = position_at(l, row);
    int64_t cost[PROFILE_MAX_EVENTS] = { 0 };
    for (; position_at(l, row) && position_at(l, row)->address == first->address; row++) {
        cost_add(cost, table_value(&l->self, row), q->analysis->event_count);
        add_calls(q, item, l, row);
        add_jumps(item, l, row);
    }
    json_add_int(item, "file", first->file);
    json_add_int(item, "line", first->line);
    json_add_cost(item, "cost", cost, q->analysis->event_count);
    return row;
}

static void add_disassembly(const struct question *q, cJSON *instructions, const struct listing *l,
                            const struct disassembly *d)
{
    for (size_t i = 0; i < d->instructions.count; i++) {
        const struct instruction *instruction = &d->instructions.items[i];
        cJSON *item = json_append_object(instructions);
        add_address(item, "address", instruction->address);
        json_add_string(item, "text", instruction->text);
        if (instruction->target && !instruction->is_call)
            add_address(item, "target", instruction->target);
        if (instruction->row != TABLE_NONE)
            add_instruction_costs(q, item, l, instruction->row);
    }
}

static void add_bare_addresses(const struct question *q, cJSON *instructions,
                               const struct listing *l)
{
    for (uint32_t row = 0; row < l->self.count;) {
        cJSON *item = json_append_object(instructions);
        add_address(item, "address", position_at(l, row)->address);
        row = add_instruction_costs(q, item, l, row);
    }
}

int answer_assembly(const struct question *q, cJSON *answer, struct error *err)
{
    const struct web_disk *disk = q->web->settings.disk;
    struct listing *l = listing_new(q->analysis, q->function, ANALYSIS_ANY, LISTING_INSTRUCTIONS);
    cJSON *instructions = cJSON_AddArrayToObject(answer, "instructions");
    struct disassembly *d = NULL;
    int rc = disk ? disk->disassemble(q->study->profile, q->function, l, disk->search, &d, err)
                  : error_set(err, ENOENT, NO_DISK);
    if (rc == 0) {
        if (d->changed)
            add_note(answer, "the binary has changed since the profile was made");
        add_disassembly(q, instructions, l, d);
        disk->free_disassembly(d);
    } else if (l->self.count && position_at(l, l->self.count - 1)->address) {
        add_note(answer, err->message);
        add_bare_addresses(q, instructions, l);
        rc = 0;
    }
    listing_free(l);
    return rc;
}
