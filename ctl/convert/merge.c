/* merge.c - `livegrind merge`: the sum of several profiles, as a new one. */
#include <string.h>

#include "common/clock.h"
#include "ctl/command.h"
#include "ctl/convert/convert.h"
#include "ctl/terminal.h"
#include "schema/formats/formats.h"
#include "schema/protocol/profiles.h"

struct settings {
    const char *output, *note, *hub;
};

static int add_argument(struct profile *sum, const char *argument, const char *hub,
                        struct error *err)
{
    struct profile *p;
    int64_t before[PROFILE_MAX_EVENTS], added[PROFILE_MAX_EVENTS], after;
    int rc = profile_open(argument, hub, &p, err);
    if (rc < 0)
        return rc;
    profile_totals(sum, before);
    profile_totals(p, added);
    for (uint32_t e = 0; e < sum->event_count && rc == 0; e++) {
        int column = profile_find_event(p, sum->events[e].name);
        if (column >= 0 && __builtin_add_overflow(before[e], added[column], &after))
            rc = error_set(err, EOVERFLOW, "the sum of %s would not fit in 63 bits",
                           sum->events[e].name);
    }
    if (rc == 0)
        rc = profile_add(sum, p, err);
    profile_free(p);
    return rc < 0 ? error_prefix(err, "%s", argument) : 0;
}

static int save(struct profile *sum, const struct settings *s, struct error *err)
{
    sum->meta.id = profile_string(sum, "");
    sum->meta.trigger = profile_string(sum, "merge");
    if (s->note)
        sum->meta.note = profile_string(sum, s->note);
    if (!s->output) {
        if (!sum->meta.end_ns)
            sum->meta.start_ns = sum->meta.end_ns = clock_ns(CLOCK_REALTIME);
        return profile_store(sum, err);
    }
    struct buffer bytes = { 0 };
    profile_encode(sum, &bytes);
    int rc = convert_write(s->output, &bytes, err);
    buffer_free(&bytes);
    return rc;
}

static void announce(const struct profile *sum, const struct invocation *call, const char *file)
{
    for (size_t i = 0; i < sum->meta.remarks.count; i++)
        terminal_message("%s", sum->meta.remarks.items[i]);
    if (file && strcmp(file, "-") == 0)
        return;
    if (call->json) {
        cJSON *result = cJSON_CreateObject();
        json_add_string(result, file ? "file" : "id", file ? file : sum->meta.id);
        convert_add_totals(result, sum);
        json_print(stdout, result);
        cJSON_Delete(result);
        return;
    }
    terminal_print(stdout, file ? file : sum->meta.id, TERMINAL_UNLIMITED);
    printf("  the sum of %zu: ", call->operands.count);
    convert_print_total(sum);
    printf("\n");
}

static int run_merge(struct invocation *call, struct error *err)
{
    struct settings s = { 0 };
    int rc = command_parse(call, &s, err);
    if (rc < 0)
        return rc;
    struct profile *sum = profile_new();
    progress_begin("Merging");
    for (size_t i = 0; i < call->operands.count && rc == 0; i++)
        rc = add_argument(sum, call->operands.items[i], s.hub, err);
    progress_end();
    if (rc == 0)
        rc = save(sum, &s, err);
    if (rc == 0)
        announce(sum, call, s.output);
    profile_free(sum);
    return rc;
}

static const struct flag flags[] = {
    FLAG("output", "FILE", "write the sum there, in the livegrind format, instead of storing it",
         flag_text, struct settings, output, .letter = 'o'),
    FLAG("note", "TEXT", "a note to keep with the sum", flag_text, struct settings, note),
    FLAG("hub", "URL", "read the profiles from this hub", flag_text, struct settings, hub),
    { 0 },
};

const struct command command_merge = {
    .name = "merge",
    .operands = "PROFILE...",
    .summary = "sum profiles into a new one",
    .description = "The sum keeps the events and labels that all of the profiles have. Exact and "
                   "sampled profiles cannot be summed.",
    .examples = "livegrind merge last last~1\n"
                "livegrind merge callgrind.out.* -o all.livegrind",
    .groups = (const struct flag_group[]){ { .title = "Options", .flags = flags }, { 0 } },
    .min_operands = 1,
    .max_operands = OPERANDS_ANY,
    .json = true,
    .run = run_merge,
};
