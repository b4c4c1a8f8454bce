/* history.c - `livegrind history`: the stored profiles, newest first. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "ctl/history/search.h"
#include "ctl/view/grid.h"

#define SHOWN_BY_DEFAULT 50
#define JSON_BY_DEFAULT 1000
#define ROWS_PER_CALL 5000

struct settings {
    struct search search;
    int64_t limit;
    bool all;
};

static const struct flag flags[] = {
    FLAG("limit", "N", "show the newest N (50, or 1000 with --json); 0 is all", flag_count,
         struct settings, limit, .letter = 'n'),
    FLAG("all", NULL, "show all that match", flag_bool, struct settings, all, .letter = 'a'),
    { 0 },
};

/* Adds up to `wanted` rows to the array, a page at a time. Returns how many, or -errno. */
static int64_t fetch_rows(const struct search *search, int64_t wanted, cJSON *rows,
                          struct error *err)
{
    const cJSON *last = NULL;
    for (int64_t count = 0;;) {
        int64_t asked = MIN(wanted - count, ROWS_PER_CALL), got = 0;
        cJSON *params = search_params(search), *page;
        json_add_int(params, "limit", asked);
        if (last) {
            cJSON *after = cJSON_AddObjectToObject(params, "after");
            json_add_int(after, "end_ns", json_get_int(last, "end_ns", 0));
            json_add_int(after, "stored_ns", json_get_int(last, "stored_ns", 0));
        }
        int rc = client_call(search->client, "profile.list", params, &page, err);
        if (rc < 0)
            return rc;
        for (cJSON *row; (row = cJSON_DetachItemFromArray(page, 0)); got++) {
            cJSON_AddItemToArray(rows, row);
            last = row;
        }
        cJSON_Delete(page);
        count += got;
        if (got < asked || count >= wanted)
            return count;
    }
}

static void add_text(struct grid *g, struct buffer *text)
{
    if (text->size)
        grid_text(g, "%s", text->data);
    else
        grid_skip(g, 1);
    buffer_free(text);
}

static void add_labels(struct grid *g, const cJSON *labels)
{
    struct buffer text = { 0 };
    for (const cJSON *label = cJSON_IsObject(labels) ? labels->child : NULL; label;
         label = label->next)
        buffer_printf(&text, "%s%s=%s", text.size ? "," : "", label->string,
                      cJSON_GetStringValue(label) ?: "");
    add_text(g, &text);
}

static void add_notes(struct grid *g, const cJSON *row)
{
    struct buffer text = { 0 };
    int64_t summed = json_get_int(row, "summed", 1);
    const char *note = json_get_string(row, "note", "");
    if (json_get_bool(row, "pinned", false))
        buffer_printf(&text, "pinned");
    if (json_get_bool(row, "sampled", false))
        buffer_printf(&text, "%ssampled", text.size ? ", " : "");
    if (json_get_bool(row, "incomplete", false))
        buffer_printf(&text, "%sincomplete", text.size ? ", " : "");
    if (summed > 1)
        buffer_printf(&text, "%s%s of %" PRId64, text.size ? ", " : "",
                      json_get_string(row, "trigger", "sum"), summed);
    if (*note)
        buffer_printf(&text, "%s%s", text.size ? ", " : "", note);
    add_text(g, &text);
}

static void add_row(struct grid *g, const cJSON *row)
{
    const cJSON *totals = json_get(row, "totals");
    const cJSON *first = cJSON_IsObject(totals) ? totals->child : NULL;
    int64_t wall_ns = json_get_int(row, "wall_ns", 0);
    grid_text(g, "%.*s", SHORT_ID_LENGTH, json_get_string(row, "id", ""));
    grid_style(g, STYLE_CYAN);
    grid_text(g, "%s", format_time(json_get_int(row, "end_ns", 0)).text);
    grid_text(g, "%s", wall_ns ? format_duration(wall_ns).text : "-");
    grid_text(g, "%s", json_get_string(row, "service", ""));
    grid_text(g, "%s", json_get_string(row, "host", ""));
    grid_count(g, json_int(first, 0));
    grid_text(g, "%s", first ? first->string : "");
    add_labels(g, json_get(row, "labels"));
    add_notes(g, row);
}

static void print_table(const struct search *search, const cJSON *rows)
{
    if (!rows->child) {
        puts(*search->filter ? "No profile matches."
                             : "No profile is stored yet. Make one with 'livegrind run' or "
                               "'livegrind attach'.");
        return;
    }
    struct grid g = { 0 };
    grid_column(&g, COLUMN_NUMBER, "%-*s", SHORT_ID_LENGTH, "Id");
    grid_column(&g, COLUMN_NUMBER, "%-19s", "Ended");
    grid_column(&g, COLUMN_OPTIONAL, "Covers");
    grid_column(&g, COLUMN_TEXT, "Service");
    grid_column(&g, COLUMN_TEXT | COLUMN_OPTIONAL, "Host");
    grid_column(&g, COLUMN_NUMBER, "Total");
    grid_column(&g, COLUMN_TEXT, "Of");
    grid_column(&g, COLUMN_TEXT, "Labels");
    grid_column(&g, COLUMN_TEXT, "Notes");
    for (const cJSON *row = rows->child; row; row = row->next)
        add_row(&g, row);
    grid_print(&g, stdout);
}

static int show(const struct settings *s, bool json, struct error *err)
{
    bool chosen = s->all || s->limit >= 0;
    int64_t limit = s->all || s->limit == 0 ? INT64_MAX
                    : chosen                ? s->limit
                    : json                  ? JSON_BY_DEFAULT
                                            : SHOWN_BY_DEFAULT;
    cJSON *rows = cJSON_CreateArray();
    int64_t count = fetch_rows(&s->search, chosen ? limit : limit + 1, rows, err);
    if (count > limit)
        cJSON_DeleteItemFromArray(rows, (int)limit);
    if (count >= 0 && json)
        json_print(stdout, rows);
    else if (count >= 0)
        print_table(&s->search, rows);
    fflush(stdout);
    if (count > limit)
        terminal_message("these are the newest %" PRId64 "; --limit N or --all shows more", limit);
    cJSON_Delete(rows);
    return count < 0 ? (int)count : 0;
}

static int run(struct invocation *call, struct error *err)
{
    struct settings s = { .limit = -1 };
    int rc = command_parse(call, &s, err);
    if (rc == 0)
        rc = search_open(&s.search, call->operands.count ? call->operands.items[0] : NULL, err);
    if (rc == 0 && (rc = show(&s, call->json, err)) == 0)
        search_warn_of_silence(&s.search);
    search_close(&s.search);
    return rc;
}

const struct command command_history = {
    .name = "history",
    .operands = "[SELECTOR]",
    .summary = "list the stored profiles, newest first",
    .description = "A profile is dated by its end. A selector, such as service=cache,since=2h, "
                   "says the same as the filter options, in the form that report and diff take.",
    .examples = "livegrind history --service cache --since yesterday\n"
                "livegrind history --hub https://hub.example:7070 --label version=7.2",
    .groups = (const struct flag_group[]){ { "Filter", search_flags, 0 },
                                           { "Options", flags, 0 },
                                           { 0 } },
    .max_operands = 1,
    .json = true,
    .run = run,
};
