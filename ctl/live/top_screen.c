/* top_screen.c - `livegrind top` on ncurses. Tables are laid out as for any terminal, and then
 * copied to the screen line by line. */
#include <curses.h>
#include <locale.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/clock.h"
#include "ctl/control/target.h"
#include "ctl/live/top.h"
#include "ctl/view/graph.h"
#include "schema/analysis/caveats.h"

enum {
    TITLE_ROW = 3,
    FOOTER_ROWS = 1,
    ESCAPE = 27,
    ESCAPE_DELAY_MS = 50,
    NS_PER_MILLISECOND = 1000000
};

struct screen {
    struct top *top;
    function_list opened; /* the functions entered with Enter; none shows the whole table */
    function_list rows;   /* what each row of the table stands for */
    uint32_t chosen;      /* the cursor follows this function; ANALYSIS_ANY keeps it in its row */
    int cursor, first_shown;
    struct error message; /* the outcome of the last key */
    int64_t due_ns;
};

static int table_height(void)
{
    return MAX(LINES - TITLE_ROW - 1 - FOOTER_ROWS, 1);
}

static void draw_line(int row, const char *text, attr_t attributes)
{
    char *clipped = terminal_clip(text, COLS);
    attrset(attributes);
    mvhline(row, 0, ' ' | attributes, COLS);
    mvaddstr(row, 0, clipped);
    free(clipped);
}

/* Returns the table as lines of text, and fills s->rows. */
static char *lay_out(struct screen *s)
{
    const struct view *v = &s->top->view;
    struct grid g = { 0 };
    s->rows.count = 0;
    if (s->opened.count && s->opened.items[s->opened.count - 1] >= v->analysis->function_count)
        s->opened.count = 0;
    if (s->opened.count) {
        graph_add_columns(&g, v);
        graph_add_entry(&g, v, s->opened.items[s->opened.count - 1], GRAPH_CALLERS | GRAPH_CALLEES,
                        0);
        graph_list_rows(&s->rows, v, s->opened.items[s->opened.count - 1]);
    } else {
        struct ranking r = ranking_of_functions(v, &(struct ranking_rule){ .key = s->top->key });
        for (size_t i = 0; i < r.rows.count; i++)
            vector_push(&s->rows, r.rows.items[i].number);
        ranking_fill(&g, v, &r, "Function");
        ranking_free(&r);
    }
    char *text = NULL;
    FILE *memory = open_memstream(&text, &(size_t){ 0 });
    grid_print_within(&g, memory, COLS);
    fclose(memory);
    return text;
}

static void place_cursor(struct screen *s)
{
    int count = (int)s->rows.count;
    for (int i = 0; i < count && s->chosen != ANALYSIS_ANY; i++)
        if (s->rows.items[i] == s->chosen &&
            (s->cursor >= count || s->rows.items[s->cursor] != s->chosen))
            s->cursor = i;
    s->cursor = MAX(MIN(s->cursor, count - 1), 0);
    s->first_shown = MAX(MIN(s->first_shown, s->cursor), s->cursor - table_height() + 1);
}

static void draw(struct screen *s)
{
    static const char *const orders[] = { [SORT_SELF] = "Sorted by self cost",
                                          [SORT_INCLUSIVE] = "Sorted by inclusive cost",
                                          [SORT_CALLS] = "Sorted by calls" };
    char *target = top_describe_target(s->top), *total = top_describe_total(s->top);
    char *table = lay_out(s), *rest = table;
    place_cursor(s);
    erase();
    draw_line(0, target, A_BOLD);
    draw_line(1, total, A_NORMAL);
    char *incomplete = caveats_incomplete(s->top->view.profile);
    const char *news = *s->message.message ? s->message.message : incomplete;
    const char *hint =
        s->opened.count ? "Callers (<) and callees (>); Esc goes back" : orders[s->top->key];
    draw_line(2, news ?: hint, news ? A_BOLD : A_DIM);
    free(incomplete);
    draw_line(TITLE_ROW, s->rows.count ? strsep(&rest, "\n") : "No code ran.", A_BOLD);
    for (int row = 0; rest && row < (int)s->rows.count && row < s->first_shown + table_height();
         row++) {
        const char *line = strsep(&rest, "\n");
        if (row >= s->first_shown)
            draw_line(TITLE_ROW + 1 + row - s->first_shown, line,
                      row == s->cursor ? A_REVERSE : A_NORMAL);
    }
    draw_line(LINES - 1,
              "Enter calls  s/i/c sort  e event  t totals  z zero  d dump  o on/off  q quit",
              A_REVERSE);
    refresh();
    free(table);
    free(total);
    free(target);
}

static void move_cursor(struct screen *s, int rows)
{
    s->cursor = MAX(MIN(s->cursor + rows, (int)s->rows.count - 1), 0);
    s->chosen = s->cursor ? s->rows.items[s->cursor] : ANALYSIS_ANY;
}

static void sort_by(struct screen *s, enum sort_key key)
{
    s->top->key = key;
    s->opened.count = 0;
    s->cursor = 0;
    s->chosen = ANALYSIS_ANY;
}

static void send_command(struct screen *s, const char *verb, const char *done)
{
    if (target_command(s->top->target, verb, &s->message) == 0)
        error_format(&s->message, 0, "%s", done);
    s->due_ns = 0;
}

static void switch_target(struct screen *s)
{
    const char *state = json_get_string(s->top->record, "state", "");
    if (!strcmp(state, "on") || !strcmp(state, "sampling"))
        send_command(s, "off", "Switched off; the counts are kept.");
    else
        send_command(s, "on", "Switched on.");
}

static bool navigate(struct screen *s, int key)
{
    if (key == KEY_UP || key == 'k' || key == KEY_DOWN || key == 'j')
        move_cursor(s, key == KEY_UP || key == 'k' ? -1 : 1);
    else if (key == KEY_PPAGE || key == KEY_NPAGE)
        move_cursor(s, key == KEY_PPAGE ? -table_height() : table_height());
    else if (key == KEY_HOME || key == KEY_END)
        move_cursor(s, key == KEY_HOME ? -s->cursor : (int)s->rows.count);
    else if ((key == '\n' || key == KEY_ENTER || key == KEY_RIGHT) && s->rows.count)
        vector_push(&s->opened, s->chosen = s->rows.items[s->cursor]);
    else if ((key == ESCAPE || key == KEY_LEFT || key == KEY_BACKSPACE) && s->opened.count)
        s->chosen = s->opened.items[--s->opened.count];
    else
        return false;
    return true;
}

static void press(struct screen *s, int key)
{
    *s->message.message = 0;
    if (navigate(s, key))
        return;
    if (key == 's' || key == 'i' || key == 'c')
        sort_by(s, key == 's' ? SORT_SELF : key == 'i' ? SORT_INCLUSIVE : SORT_CALLS);
    else if (key == 'z')
        send_command(s, "zero", "Zeroed.");
    else if (key == 'd')
        send_command(s, "dump", "Dumped; 'livegrind report last' shows it.");
    else if (key == 'o' || key == ' ')
        switch_target(s);
    s->top->metric += key == 'e';
    s->top->totals ^= key == 't';
    if (key == 'e' || key == 't')
        top_recompute(s->top);
}

static int serve_keys(struct screen *s, struct error *err)
{
    for (s->due_ns = clock_ns(CLOCK_MONOTONIC) + s->top->interval_ns;;) {
        draw(s);
        int64_t wait_ms = (s->due_ns - clock_ns(CLOCK_MONOTONIC)) / NS_PER_MILLISECOND + 1;
        timeout((int)MIN(MAX(wait_ms, 0), INT32_MAX));
        int key = getch();
        if (key == 'q' || !isatty(STDIN_FILENO)) /* a terminal that has hung up is none */
            return 0;
        if (key != ERR)
            press(s, key);
        if (clock_ns(CLOCK_MONOTONIC) < s->due_ns)
            continue;
        int rc = top_read(s->top, err);
        if (rc < 0)
            return rc;
        s->due_ns = clock_ns(CLOCK_MONOTONIC) + s->top->interval_ns;
    }
}

int top_interact(struct top *t, struct error *err)
{
    setlocale(LC_CTYPE, "");
    SCREEN *terminal = newterm(NULL, stdout, stdin);
    if (!terminal)
        return error_set(err, ENOTTY,
                         "this terminal's type is unknown; set TERM, or use --iterations");
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, TRUE);
    set_escdelay(ESCAPE_DELAY_MS);
    struct screen s = { .top = t, .chosen = ANALYSIS_ANY };
    int rc = serve_keys(&s, err);
    endwin();
    delscreen(terminal);
    vector_free(&s.opened);
    vector_free(&s.rows);
    return rc;
}
