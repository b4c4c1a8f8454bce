/* import.c - `livegrind import`: files into the store. All are read before any is stored. */
#include <string.h>

#include "common/clock.h"
#include "ctl/command.h"
#include "ctl/convert/convert.h"
#include "ctl/terminal.h"
#include "schema/formats/formats.h"
#include "schema/protocol/naming.h"
#include "schema/protocol/profiles.h"

struct settings {
    const char *service, *host, *note;
    word_list labels;
};

static int parse_label(void *field, const char *text, struct error *err)
{
    size_t length = strcspn(text, "=,");
    if (length == 0 || text[length] != '=')
        return error_set(err, ERROR_USAGE, "'%s' is not a label; write it like version=7.2", text);
    return flag_list(field, text, err);
}

/* As for a live target, the service is named after the program. */
static const char *service_of(struct profile *p)
{
    const char *command = p->meta.command + strspn(p->meta.command, " ");
    const char *program = basename(profile_substring(p, command, strcspn(command, " ")));
    return *program ? program : "imported";
}

static void describe(struct profile *p, const char *path, const struct settings *s)
{
    struct profile_meta *m = &p->meta;
    m->flags |= PROFILE_FOREIGN;
    if (s->service || !*m->service)
        m->service = profile_string(p, s->service ? s->service : service_of(p));
    if (s->host)
        m->host = profile_string(p, s->host);
    if (s->note || (!*m->note && !m->end_ns))
        m->note = profile_string(p, s->note ? s->note : basename(path));
    for (size_t i = 0; i < s->labels.count; i++) {
        const char *label = s->labels.items[i], *value = strchr(label, '=') + 1;
        profile_label(p, profile_substring(p, label, value - 1 - label), value);
    }
    if (!m->end_ns)
        m->start_ns = m->end_ns = clock_ns(CLOCK_REALTIME);
}

/* Files wait in the livegrind format, which takes a small share of the memory. */
static int read_file(const char *path, const struct settings *s, struct buffer *body,
                     struct error *err)
{
    struct profile *p;
    int rc = naming_import(path, DETAIL_INSTRUCTIONS, &p, err);
    if (rc < 0)
        return rc;
    describe(p, path, s);
    profile_encode(p, body);
    profile_free(p);
    return 0;
}

static void announce(const char *path, const struct profile *p, cJSON *list)
{
    if (list) {
        cJSON *item = json_append_object(list);
        json_add_string(item, "id", p->meta.id);
        json_add_string(item, "file", path);
        convert_add_totals(item, p);
        return;
    }
    printf("%s  ", p->meta.id);
    terminal_print(stdout, path, TERMINAL_UNLIMITED);
    printf(": ");
    convert_print_total(p);
    printf("\n");
}

static int store_file(const char *path, const struct buffer *body, cJSON *list, struct error *err)
{
    struct profile *p = NULL;
    int rc = profile_decode(body->data, body->size, &p, err);
    if (rc == 0)
        rc = profile_store(p, err);
    if (rc == 0)
        announce(path, p, list);
    profile_free(p);
    return rc < 0 ? error_prefix(err, "%s was not stored", path) : 0;
}

static int import_all(const struct invocation *call, const struct settings *s, struct error *err)
{
    const word_list *paths = &call->operands;
    struct buffer *bodies = xcalloc(paths->count, sizeof *bodies);
    cJSON *list = call->json ? cJSON_CreateArray() : NULL;
    int rc = 0;
    progress_begin("Reading");
    for (size_t i = 0; i < paths->count && rc == 0; i++)
        rc = read_file(paths->items[i], s, &bodies[i], err);
    progress_end();
    if (rc < 0 && paths->count > 1)
        error_prefix(err, "nothing was stored");
    for (size_t i = 0; i < paths->count && rc == 0; i++)
        rc = store_file(paths->items[i], &bodies[i], list, err);
    if (cJSON_GetArraySize(list))
        json_print(stdout, list);

    cJSON_Delete(list);
    for (size_t i = 0; i < paths->count; i++)
        buffer_free(&bodies[i]);
    free(bodies);
    return rc;
}

static int run_import(struct invocation *call, struct error *err)
{
    struct settings s = { 0 };
    int rc = command_parse(call, &s, err);
    if (rc == 0)
        rc = import_all(call, &s, err);
    vector_free(&s.labels);
    return rc;
}

static const struct flag flags[] = {
    FLAG("service", "NAME", "the service to file them under [the program's name]", flag_text,
         struct settings, service),
    FLAG("host", "NAME", "the host that they come from", flag_text, struct settings, host),
    FLAG("label", "KEY=VALUE", "label them; may be repeated", parse_label, struct settings, labels),
    FLAG("note", "TEXT", "a note to keep with them [the file's name]", flag_text, struct settings,
         note),
    { 0 },
};

const struct command command_import = {
    .name = "import",
    .operands = "FILE...",
    .summary = "store profiles from files",
    .description =
        "Reads livegrind's, Callgrind's, Cachegrind's, pprof's and gperftools' files and folded "
        "stacks, plain or gzipped; - is standard input. Each file becomes one profile. "
        "If any cannot be read, none is stored.\n"
        "To look at a file there is no need to import it: any PROFILE may be a file.",
    .examples = "livegrind import callgrind.out.4711 --service cache --label version=7.2",
    .groups = (const struct flag_group[]){ { .title = "Options", .flags = flags }, { 0 } },
    .min_operands = 1,
    .max_operands = OPERANDS_ANY,
    .json = true,
    .run = run_import,
};
