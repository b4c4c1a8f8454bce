/* export.c - `livegrind export`: a profile in another program's format. */
#include "schema/formats/export.h"

#include <string.h>
#include <unistd.h>

#include "common/filter.h"
#include "ctl/command.h"
#include "ctl/convert/convert.h"
#include "ctl/terminal.h"
#include "schema/analysis/caveats.h"
#include "schema/analysis/fold.h"
#include "schema/analysis/kept.h"
#include "schema/analysis/metric.h"
#include "schema/compilers/compilers.h"
#include "schema/formats/formats.h"
#include "schema/protocol/paths.h"
#include "schema/protocol/profiles.h"

struct settings {
    const struct format *format;
    const char *output, *event, *hub, *binary, *call;
    double threshold;
    bool native;
    word_list source_folders;
};

/* A format has one of the three kinds of writer. */
struct format {
    const char *name;
    const char *suffixes[4]; /* of output files that mean it */
    bool binary;
    void (*write)(const struct profile *p, struct buffer *out);
    int (*write_with)(const struct profile *p, const struct settings *s, struct buffer *out,
                      struct error *err);
    int (*write_code)(const struct code *code, struct buffer *out, struct error *err);
};

/* Returns the column of the event that was asked for. */
static int chosen_event(const struct profile *p, const struct settings *s, struct error *err)
{
    struct metrics metrics;
    const struct metric *metric;
    if (!s->event)
        return 0;
    metrics_init(&metrics, p);
    metrics.count = p->event_count; /* no derived ones */
    int rc = metrics_find(&metrics, s->event, &metric, err);
    return rc < 0 ? rc : (int)(metric - metrics.items);
}

static int write_folded(const struct profile *p, const struct settings *s, struct buffer *out,
                        struct error *err)
{
    int event = chosen_event(p, s, err);
    if (event < 0)
        return event;
    if (export_folded(p, event, out))
        terminal_message("the stacks are estimated, since this profile has no call paths");
    return 0;
}

static int write_svg(const struct profile *p, const struct settings *s, struct buffer *out,
                     struct error *err)
{
    int event = chosen_event(p, s, err);
    if (event >= 0)
        export_svg(p, event, out);
    return event < 0 ? event : 0;
}

static int write_dot(const struct profile *p, const struct settings *s, struct buffer *out,
                     struct error *err)
{
    int event = chosen_event(p, s, err);
    if (event >= 0)
        export_dot(p, event, s->threshold, out);
    return event < 0 ? event : 0;
}

static int write_trace(const struct profile *p, const struct settings *s, struct buffer *out,
                       struct error *err)
{
    if (s->event)
        return error_set(err, ERROR_USAGE, "the trace format holds times; leave out --event");
    return export_trace(p, s->call, out, err);
}

/* The viewer is in a program of its own. */
static int write_html(const struct profile *p, const struct settings *s, struct buffer *out,
                      struct error *err)
{
    char program[PATH_MAX];
    if (s->event)
        return error_set(err, ERROR_USAGE, "the html format holds every event; leave out --event");
    int rc = paths_sibling("livegrind-web", program, err);
    if (rc < 0)
        return rc;
    struct buffer encoded = { 0 };
    profile_encode(p, &encoded);
    char **argv = xcalloc(2 * s->source_folders.count + 3, sizeof *argv), **next = argv;
    *next++ = program;
    *next++ = "--export";
    for (size_t i = 0; i < s->source_folders.count; i++) {
        *next++ = "--include";
        *next++ = (char *)s->source_folders.items[i];
    }
    rc = filter_run(argv, &encoded, out, err);
    free(argv);
    buffer_free(&encoded);
    return rc;
}

static int write_for_compiler(const struct profile *p, const struct settings *s, struct buffer *out,
                              struct error *err)
{
    struct code *code = NULL;
    struct source_search search = { .folders = s->source_folders };
    int rc = code_open(p, s->binary, &search, &code, err);
    if (rc == 0)
        rc = s->format->write_code(code, out, err);
    progress_end();
    if (rc == 0 && s->format->write_code == export_bolt && !code->has_edges)
        terminal_message("this profile has no jumps, so BOLT must guess them; to give it the exact "
                         "ones, record with --collect-jumps=yes");
    code_free(code);
    return rc;
}

#define FORMAT_NAMES                                                                              \
    "livegrind|callgrind|cachegrind|pprof|pprof-lines|folded|json|dot|svg|html|llvm-sample|bolt|" \
    "symbol-order|trace"
static const struct format formats[] = {
    { "livegrind", { ".livegrind", ".lg" }, .binary = true, .write = profile_encode },
    { "callgrind", { ".callgrind" }, .write = export_callgrind },
    { "cachegrind", { ".cachegrind" }, .write = export_cachegrind },
    { "pprof", { ".pprof", ".pb.gz", ".pgo" }, .binary = true, .write = export_pprof },
    { "pprof-lines", .binary = true, .write = export_pprof_lines },
    { "folded", { ".folded" }, .write_with = write_folded },
    { "trace", { ".trace", ".trace.json" }, .write_with = write_trace },
    { "json", { ".json" }, .write = export_json },
    { "dot", { ".dot", ".gv" }, .write_with = write_dot },
    { "svg", { ".svg" }, .write_with = write_svg },
    { "html", { ".html", ".htm" }, .write_with = write_html },
    { "llvm-sample", { ".afdo" }, .write_code = export_llvm_sample },
    { "bolt", { ".fdata" }, .write_code = export_bolt },
    { "symbol-order", { ".order" }, .write_code = export_symbol_order },
};

static int parse_format(void *field, const char *text, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (strcasecmp(text, formats[i].name) == 0) {
            *(const struct format **)field = &formats[i];
            return 0;
        }
    }
    return error_set(err, ERROR_USAGE, "there is no format '%s'; choose one of " FORMAT_NAMES,
                     text);
}

/* By its suffix, or by a name like Valgrind's callgrind.out.123. */
static const struct format *format_of_file(const char *path)
{
    const char *name = basename(path);
    for (const struct format *f = formats; f < formats + COUNT_OF(formats); f++)
        for (const char *const *suffix = f->suffixes; *suffix; suffix++)
            if (strlen(name) > strlen(*suffix) &&
                strcasecmp(name + strlen(name) - strlen(*suffix), *suffix) == 0)
                return f;
    for (const struct format *f = formats; f < formats + COUNT_OF(formats); f++)
        if (strncmp(name, f->name, strlen(f->name)) == 0 &&
            strncmp(name + strlen(f->name), ".out", strlen(".out")) == 0)
            return f;
    return NULL;
}

static int settle_format(struct settings *s, bool json, struct error *err)
{
    if (!s->format && json)
        parse_format(&s->format, "json", err);
    if (!s->format && s->output)
        s->format = format_of_file(s->output);
    if (!s->format)
        return error_set(err, ERROR_USAGE, "say which format: --format " FORMAT_NAMES);
    if (json && s->format->write != export_json)
        return error_set(err, ERROR_USAGE, "--json means --format json; leave one of them out");
    if (s->event && s->format->write)
        return error_set(err, ERROR_USAGE, "the %s format holds every event; leave out --event",
                         s->format->name);
    if (s->event && s->format->write_code)
        return error_set(err, ERROR_USAGE, "the %s format counts instructions; leave out --event",
                         s->format->name);
    if (s->binary && !s->format->write_code)
        return error_set(err, ERROR_USAGE, "the %s format holds every binary; leave out --binary",
                         s->format->name);
    if (s->format->binary && !s->output && isatty(STDOUT_FILENO))
        return error_set(err, ERROR_USAGE, "the %s format is not text; give -o FILE",
                         s->format->name);
    return 0;
}

/* The other formats say so themselves. */
static void mention_gaps(const struct profile *p, const struct format *f)
{
    bool is_mute = f->write_code || f->write_with == write_folded || f->write_with == write_trace;
    char *gaps = is_mute ? caveats_incomplete(p) : NULL;
    if (gaps)
        terminal_message("%s", gaps);
    free(gaps);
}

static int write_profile(const struct profile *p, const struct settings *s, struct error *err)
{
    struct buffer bytes = { 0 };
    int rc = 0;
    if (p->event_count == 0)
        return error_set(err, ENODATA, "nothing was counted in this profile");
    if (s->format->write)
        s->format->write(p, &bytes);
    else if (s->format->write_code)
        rc = write_for_compiler(p, s, &bytes, err);
    else
        rc = s->format->write_with(p, s, &bytes, err);
    progress_end();
    if (rc == 0) {
        mention_gaps(p, s->format);
        rc = convert_write(s->output, &bytes, err);
    }
    buffer_free(&bytes);
    return rc;
}

/* A picture is for reading, so it shows an interpreter as report does. */
static int write_as_shown(const struct profile *p, const struct settings *s, struct error *err)
{
    bool is_picture = s->format->write_with == write_svg || s->format->write_with == write_dot ||
                      s->format->write_with == write_folded;
    bool estimated = false;
    struct profile *folded =
        is_picture && !s->native && fold_applies(p) ? fold_native(p, &estimated) : NULL;
    if (estimated)
        terminal_message("the stacks are estimated, since this profile lacks call paths");
    int rc = write_profile(folded ?: p, s, err);
    fold_free(folded);
    return rc;
}

static int run_export(struct invocation *call, struct error *err)
{
    struct settings s = { .threshold = 0.005 };
    struct profile *p = NULL;
    int rc = command_parse(call, &s, err);
    if (rc < 0 || (rc = settle_format(&s, call->json, err)) < 0)
        return rc;
    progress_begin("Exporting");
    rc = profile_open(call->operands.items[0], s.hub, &p, err);
    if (rc == 0 && s.call && s.format->write_with != write_trace)
        rc = kept_narrow(&p, s.call, err);
    if (rc == 0)
        rc = write_as_shown(p, &s, err);
    progress_end();
    profile_free(p);
    vector_free(&s.source_folders);
    return rc;
}

static const struct flag flags[] = {
    FLAG("format", FORMAT_NAMES, "what to write [what the name of FILE suggests]", parse_format,
         struct settings, format, .letter = 'f'),
    FLAG("output", "FILE", "write there [standard output]", flag_text, struct settings, output,
         .letter = 'o'),
    FLAG("event", "EVENT", "for folded, dot and svg: the event to show [the first]", flag_text,
         struct settings, event, .letter = 'e'),
    FLAG("call", KEPT_CHOICE_SYNTAX, "only this one of the calls that --each-call kept", flag_text,
         struct settings, call),
    FLAG("native", NULL, "for folded, dot and svg: show an interpreter's native functions too",
         flag_bool, struct settings, native),
    FLAG("threshold", "PERCENT", "for dot: leave out functions that cost less [0.5%]", flag_percent,
         struct settings, threshold),
    FLAG("binary", "FILE", "for compilers: the library, or the copy with symbols [the program]",
         flag_text, struct settings, binary),
    FLAG("include", "DIR", "for html and compilers: look for sources and binaries here too",
         flag_list, struct settings, source_folders, .letter = 'I'),
    FLAG("hub", "URL", "read the profile from this hub", flag_text, struct settings, hub),
    { 0 },
};

const struct command command_export = {
    .name = "export",
    .operands = "PROFILE",
    .summary = "write a profile in another format",
    .description =
        "livegrind keeps everything. callgrind is for KCachegrind and callgrind_annotate, "
        "cachegrind for cg_annotate, pprof for `go tool pprof`, pprof-lines for its -list, and "
        "folded for flame "
        "graph tools. dot is the call graph for Graphviz, svg is a flame graph, and html is the "
        "viewer as one file, with the source of the costliest functions. trace is the calls that "
        "--each-call kept, for Perfetto.\n"
        "For optimising a program: llvm-sample is for clang -fprofile-sample-use and rustc, bolt "
        "for "
        "llvm-bolt -data (record with --collect-jumps=yes), symbol-order for lld "
        "--symbol-ordering-file, and pprof for go build -pgo.",
    .examples = "livegrind export last --format callgrind -o callgrind.out\n"
                "livegrind export last -o flame.svg\n"
                "livegrind export last --format dot | dot -Tpdf -o calls.pdf",
    .groups = (const struct flag_group[]){ { .title = "Options", .flags = flags }, { 0 } },
    .min_operands = 1,
    .max_operands = 1,
    .json = true,
    .run = run_export,
};
