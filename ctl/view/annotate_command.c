/* annotate_command.c - `livegrind annotate`: decides what to annotate. */
#include <string.h>
#include <sys/stat.h>

#include "common/units.h"
#include "ctl/command.h"
#include "ctl/view/annotate.h"
#include "ctl/view/ranking.h"
#include "schema/analysis/names.h"

enum { DEFAULT_CONTEXT = 3, DEFAULT_FUNCTIONS = 5 };
#define DEFAULT_THRESHOLD 0.01

struct settings {
    struct view_settings view;
    struct annotator annotator;
    struct ranking_rule rule;
};

struct subject {
    uint32_t function, file;
};
typedef VECTOR(struct subject) subjects;

#define ANNOTATE_FLAG(name, value, help, parse, ...) \
    FLAG(name, value, help, parse, struct settings, __VA_ARGS__)

static const struct flag flags[] = {
    ANNOTATE_FLAG("asm", NULL,
                  "show the instructions, with the jumps that --collect-jumps recorded", flag_bool,
                  annotator.assembly),
    ANNOTATE_FLAG("context", "N", "lines to show around each one with a cost (default 3)",
                  flag_count, annotator.context, .letter = 'C'),
    ANNOTATE_FLAG("include", "DIR", "also look for sources and binaries here; may be repeated",
                  flag_list, annotator.search.folders, .letter = 'I'),
    ANNOTATE_FLAG("substitute", "OLD=NEW", "replace the start of recorded paths; may be repeated",
                  flag_substitution, annotator.search.substitutions),
    ANNOTATE_FLAG("substitute-path", "OLD=NEW", NULL, flag_substitution,
                  annotator.search.substitutions),
    ANNOTATE_FLAG("limit", "N", "without a name: at most N functions (default 5; 0 for all)",
                  flag_count, rule.limit, .letter = 'n'),
    ANNOTATE_FLAG("threshold", "PERCENT", "without a name: their least self cost (default 1%)",
                  flag_percent, rule.threshold),
    { 0 },
};

static void add_ranked(subjects *out, const struct view *v, const struct ranking_rule *rule,
                       uint32_t file)
{
    struct ranking r = ranking_of_functions(v, rule);
    for (size_t i = 0; i < r.rows.count; i++) {
        uint32_t function = r.rows.items[i].number;
        if (file == ANALYSIS_ANY || v->profile->functions.items[function].file == file)
            vector_push(out, (struct subject){ function, ANALYSIS_ANY });
    }
    ranking_free(&r);
}

/* `typed` may also be where the file is now, under any path. */
static bool names_file(const char *recorded, const char *typed, const struct source_search *search)
{
    if (name_is_file(recorded, typed))
        return true;
    struct stat wanted, found;
    if (strcmp(name_base(recorded), name_base(typed)) != 0 || stat(typed, &wanted) < 0)
        return false;
    char *path = source_locate(recorded, search);
    bool same = path && stat(path, &found) == 0 && found.st_dev == wanted.st_dev &&
                found.st_ino == wanted.st_ino;
    free(path);
    return same;
}

static bool add_files(subjects *out, const struct annotator *an, const char *typed)
{
    const struct profile *p = an->view->profile;
    for (uint32_t file = 1; file < p->files.count; file++) {
        if (!names_file(p->files.items[file].path, typed, &an->search))
            continue;
        size_t before = out->count;
        if (an->assembly)
            add_ranked(out, an->view, &(struct ranking_rule){ 0 }, file);
        if (out->count == before)
            vector_push(out, (struct subject){ ANALYSIS_ANY, file });
    }
    return out->count > 0;
}

static int choose(subjects *out, const struct settings *s, const char *typed, struct error *err)
{
    const struct view *v = s->annotator.view;
    if (!typed) {
        add_ranked(out, v, &s->rule, ANALYSIS_ANY);
        if (!out->count)
            add_ranked(out, v, &(struct ranking_rule){ .limit = 1 }, ANALYSIS_ANY);
        return 0;
    }
    if (add_files(out, &s->annotator, typed))
        return 0;
    uint32_t function;
    int rc = view_find_function(v, typed, &function, err);
    if (rc == -ENOENT)
        return error_set(
            err, ENOENT,
            "no function or source file like '%s' has a cost in this "
            "profile; 'report --group file' lists the files, and --inlines adds inlined functions",
            typed);
    if (rc < 0)
        return rc;
    vector_push(out, (struct subject){ function, ANALYSIS_ANY });
    for (uint32_t f = 0; f < v->analysis->function_count; f++)
        if (v->analysis->functions[f].present && name_are_clones(v->profile, function, f))
            vector_push(out, (struct subject){ f, ANALYSIS_ANY });
    return 0;
}

static bool has_jumps(const struct analysis *a)
{
    for (size_t i = 0; i < a->parts.count; i++)
        if (a->parts.items[i]->jumps.count)
            return true;
    return false;
}

static void print_text(struct annotator *an, const subjects *chosen)
{
    heading_print(stdout, an->view);
    heading_say(
        stdout, STYLE_DIM,
        "Each %s has its own cost and its share of the total; => has all that its calls cost.%s",
        an->assembly ? "instruction" : "line",
        an->assembly && !has_jumps(an->view->analysis)
            ? " For jump counts, record with --collect-jumps=yes."
            : "");
    for (size_t i = 0; i < chosen->count; i++) {
        struct section section = section_new(an, chosen->items[i].function, chosen->items[i].file);
        section_print(stdout, an, &section);
    }
}

static void print_json(struct annotator *an, const subjects *chosen)
{
    cJSON *root = heading_json(an->view), *sections = cJSON_AddArrayToObject(root, "sections");
    for (size_t i = 0; i < chosen->count; i++) {
        struct section section = section_new(an, chosen->items[i].function, chosen->items[i].file);
        section_add_json(sections, an, &section);
    }
    view_json_finish(stdout, root);
}

/* Callgrind's files carry no date, so that of the file itself tells which sources are newer. */
static void date_by_file(struct profile *p, const char *argument)
{
    struct stat status;
    if (!p->meta.end_ns && stat(argument, &status) == 0 && S_ISREG(status.st_mode))
        p->meta.end_ns = status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec;
}

static int run(struct invocation *call, struct error *err)
{
    struct view v = { 0 };
    struct settings s = {
        .view.detail = DETAIL_INSTRUCTIONS,
        .annotator = { .view = &v, .context = DEFAULT_CONTEXT },
        .rule = { .limit = DEFAULT_FUNCTIONS, .threshold = DEFAULT_THRESHOLD },
    };
    subjects chosen = { 0 };
    int rc = command_parse(call, &s, err);
    if (rc == 0)
        rc = view_open(&v, call->operands.items[0], &s.view, err);
    if (rc == 0)
        rc = choose(&chosen, &s, call->operands.items[1], err);
    if (rc == 0) {
        date_by_file(v.owned, call->operands.items[0]);
        (call->json ? print_json : print_text)(&s.annotator, &chosen);
    }
    vector_free(&chosen);
    annotator_release(&s.annotator);
    view_release(&v);
    view_settings_free(&s.view);
    return rc;
}

const struct command command_annotate = {
    .name = "annotate",
    .operands = "PROFILE [FUNCTION|FILE]",
    .summary = "show costs beside source lines or instructions",
    .description = "Without a name it shows the hottest functions. Sources and binaries are read "
                   "from this machine, with a warning if they have changed since the profile.",
    .examples = "livegrind annotate last is_prime\n"
                "livegrind annotate last dictFind --asm\n"
                "livegrind annotate last server.c --substitute /build/redis=/home/me/redis",
    .groups = (const struct flag_group[]){ { "Listing", flags, 0 },
                                           { "Costs", view_flags, offsetof(struct settings, view) },
                                           { 0 } },
    .min_operands = 1,
    .max_operands = 2,
    .json = true,
    .run = run,
};
