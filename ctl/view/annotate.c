/* annotate.c - gathers what a section shows, and writes it as JSON. */
#include "ctl/view/annotate.h"

#include <inttypes.h>

#include "schema/protocol/paths.h"

static void open_source(struct annotator *an, struct section *s, uint32_t file)
{
    const struct profile *p = an->view->profile;
    if (!an->sources) {
        an->sources = xcalloc(p->files.count, sizeof(struct source *));
        an->tried = xcalloc(p->files.count, sizeof *an->tried);
    }
    if (!file || an->tried[file])
        return;
    an->tried[file] = true;
    struct error err;
    if (source_open(p, file, &an->search, &an->sources[file], &err) < 0)
        vector_push(
            &s->warnings,
            xasprintf("Warning: %s%s.", err.message,
                      err.code == ENOENT ? "; try --include DIR or --substitute OLD=NEW" : ""));
    else if (an->sources[file]->changed)
        vector_push(&s->warnings, caveats_changed_source(an->sources[file]->path));
}

static void check_length(struct annotator *an, struct section *s, const struct profile_position *at)
{
    struct source *source = an->sources[at->file];
    if (!source || source->changed || at->line <= source->lines.count)
        return;
    source->changed = true;
    vector_push(
        &s->warnings,
        xasprintf("Warning: %s has no line %u, so it has changed since the profile was made.",
                  source->path, at->line));
}

static void disassemble(const struct annotator *an, struct section *s)
{
    const struct profile *p = an->view->profile;
    struct error err;
    s->listing = listing_new(an->view->analysis, s->function, ANALYSIS_ANY, LISTING_INSTRUCTIONS);
    char folder[PATH_MAX];
    struct source_search search = an->search;
    search.cache_folder = paths_find_cache(folder) ? folder : NULL;
    if (disassembly_new(p, s->function, s->listing, &search, &s->disassembly, &err) < 0) {
        vector_push(&s->warnings, xasprintf("Warning: no disassembly: %s.", err.message));
        listing_free(s->listing);
        s->listing = NULL;
    } else if (s->disassembly->changed) {
        vector_push(&s->warnings,
                    xasprintf("Warning: the binary %s has changed since the profile was made, so "
                              "these may not be the instructions that ran.",
                              p->objects.items[p->functions.items[s->function].object].path));
    }
}

struct section section_new(struct annotator *an, uint32_t function, uint32_t file)
{
    struct section s = { .function = function, .file = file };
    if (an->assembly && function != ANALYSIS_ANY)
        disassemble(an, &s);
    if (!s.listing)
        s.listing = listing_new(an->view->analysis, function, file, LISTING_LINES);
    bool has_lines = false;
    for (uint32_t row = 0; row < s.listing->self.count; row++) {
        const struct profile_position *at = table_key(&s.listing->self, row);
        open_source(an, &s, at->file);
        check_length(an, &s, at);
        has_lines |= at->line != 0;
    }
    if (!has_lines && !s.disassembly)
        vector_push(
            &s.warnings,
            xstrdup("No source lines are known here. Build with -g, or add debug files with "
                    "--debug-dir; --asm shows instructions without them."));
    return s;
}

void section_free(struct section *s)
{
    disassembly_free(s->disassembly);
    listing_free(s->listing);
}

void annotator_release(struct annotator *an)
{
    for (size_t i = 0; an->sources && i < an->view->profile->files.count; i++)
        source_free(an->sources[i]);
    free(an->sources);
    free(an->tried);
    vector_free(&an->search.folders);
    vector_free(&an->search.substitutions);
}

const char *annotator_line(const struct annotator *an, uint32_t file, uint32_t line)
{
    const struct source *s = an->sources[file];
    return s && line && line <= s->lines.count ? s->lines.items[line - 1] : NULL;
}

static void add_address(cJSON *object, const char *key, uint64_t address)
{
    char text[24];
    snprintf(text, sizeof text, "0x%" PRIx64, address);
    if (address)
        json_add_string(object, key, text);
}

static void add_row(cJSON *item, const struct annotator *an, const struct listing *l, uint32_t row)
{
    const struct view *v = an->view;
    const struct profile_position *at = table_key(&l->self, row);
    json_add_string(item, "file", v->profile->files.items[at->file].path);
    json_add_int(item, "line", at->line);
    json_add_string(item, "source", annotator_line(an, at->file, at->line));
    view_json_cost(item, "self", v, table_value(&l->self, row));
    cJSON *calls = cJSON_AddArrayToObject(item, "calls"),
          *jumps = cJSON_AddArrayToObject(item, "jumps");
    for (struct row_range r = listing_calls_from(l, row); r.first < r.end; r.first++) {
        const struct profile_inclusive *value = table_value(&l->calls, r.first);
        cJSON *call = json_append_object(calls);
        view_json_identity(call, v,
                           ((const struct profile_call *)table_key(&l->calls, r.first))->callee);
        json_add_int(call, "calls", value->calls);
        view_json_cost(call, "inclusive", v, value->cost);
    }
    for (struct row_range r = listing_jumps_from(l, row); r.first < r.end; r.first++) {
        const struct profile_jump *key = table_key(&l->jumps, r.first);
        const struct profile_jump_counts *counts = table_value(&l->jumps, r.first);
        cJSON *jump = json_append_object(jumps);
        add_address(jump, "to", key->to.address);
        json_add_int(jump, "to_line", key->to.line);
        json_add_int(jump, "taken", counts->taken);
        json_add_int(jump, "executed", counts->executed ? counts->executed : counts->taken);
    }
}

void section_add_json(cJSON *array, const struct annotator *an, struct section *s)
{
    cJSON *object = json_append_object(array);
    if (s->function != ANALYSIS_ANY)
        view_json_function(object, an->view, s->function);
    else
        json_add_string(object, "file", an->view->profile->files.items[s->file].path);
    sentences_add_json(cJSON_AddArrayToObject(object, "warnings"), s->warnings);
    cJSON *rows = cJSON_AddArrayToObject(object, s->disassembly ? "instructions" : "lines");
    for (uint32_t row = 0; !s->disassembly && row < s->listing->self.count; row++)
        add_row(json_append_object(rows), an, s->listing, row);
    for (size_t i = 0; s->disassembly && i < s->disassembly->instructions.count; i++) {
        const struct instruction *insn = &s->disassembly->instructions.items[i];
        cJSON *item = json_append_object(rows);
        add_address(item, "address", insn->address);
        json_add_string(item, "text", insn->text);
        if (insn->row != TABLE_NONE)
            add_row(item, an, s->listing, insn->row);
    }
    section_free(s);
}
