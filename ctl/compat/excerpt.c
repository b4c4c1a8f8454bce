#include "ctl/compat/excerpt.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "common/file.h"

enum { MAX_SOURCE = 256 << 20 };

static int compare_lines(const void *left, const void *right)
{
    const struct line *a = left, *b = right;
    if (a->file != b->file)
        return strcmp(a->file, b->file);
    return (a->number > b->number) - (a->number < b->number);
}

void excerpt_prepare(struct sheet *s)
{
    if (s->lines.count)
        qsort(s->lines.rows, s->lines.count, s->lines.row_size, compare_lines);
}

/* The first row that does not come before this line. */
static uint32_t find_row(const struct table *lines, struct line line)
{
    uint32_t low = 0;
    for (uint32_t high = lines->count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (compare_lines(table_key(lines, middle), &line) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const struct line *line_at(const struct excerpt *x, uint32_t row)
{
    return table_key(&x->a->sheet.lines, row);
}

static const int64_t *cost_at(const struct excerpt *x, uint32_t row)
{
    return table_value(&x->a->sheet.lines, row);
}

struct excerpt excerpt_open(struct annotation *a, const char *file)
{
    struct excerpt x = { .a = a, .columns.style = &a->style };
    file = profile_string(a->sheet.first, file);
    x.at = find_row(&a->sheet.lines, (struct line){ file, 0 });
    x.end = find_row(&a->sheet.lines, (struct line){ file, UINT64_MAX });
    for (uint32_t row = x.at; row < x.end; row++)
        columns_measure(&x.columns, cost_at(&x, row), NULL);
    if (x.at < x.end && line_at(&x, x.at)->number == 0)
        x.unplaced = cost_at(&x, x.at++);
    return x;
}

static void print_line(struct excerpt *x, uint64_t number, const char *text, size_t length,
                       int64_t *sum)
{
    bool has_cost = x->at < x->end && line_at(x, x->at)->number == number;
    columns_print(&x->columns, has_cost ? cost_at(x, x->at) : NULL, NULL);
    putchar(' ');
    fwrite(text, 1, length, stdout);
    putchar('\n');
    if (!has_cost)
        return;
    cost_add(sum, cost_at(x, x->at), x->a->style.p->event_count);
    if (x->a->after_line)
        x->a->after_line(x->a, &x->columns, line_at(x, x->at));
    x->at++;
}

static void print_mark(uint64_t number)
{
    printf("-- line %ju ----------------------------------------\n", (uintmax_t)number);
}

void excerpt_print(struct excerpt *x, const struct buffer *text, int64_t *sum)
{
    const char *next = text->data, *end = next + text->size;
    for (uint64_t number = 1, context = x->a->context; x->at < x->end && next;) {
        uint32_t last = x->at;
        while (last + 1 < x->end &&
               line_at(x, last)->number + 2 * context >= line_at(x, last + 1)->number)
            last++;
        uint64_t first = line_at(x, x->at)->number, high = line_at(x, last)->number + context;
        uint64_t low = first > context ? first - context : 1;
        if (low > 1)
            print_mark(low);
        for (; number <= high && next < end; number++) {
            const char *newline = memchr(next, '\n', end - next), *stop = newline ? newline : end;
            if (number >= low)
                print_line(x, number, next, stop - next, sum);
            next = newline ? newline + 1 : end;
        }
        if (number <= high)
            return;
        print_mark(high);
    }
}

void excerpt_print_bogus(struct excerpt *x, int64_t *sum)
{
    for (; x->at < x->end; x->at++) {
        columns_print(&x->columns, cost_at(x, x->at), NULL);
        printf(" <bogus line %ju>\n", (uintmax_t)line_at(x, x->at)->number);
        if (sum)
            cost_add(sum, cost_at(x, x->at), x->a->style.p->event_count);
    }
}

bool excerpt_read(const char *path, struct buffer *text)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
           file_read(path, MAX_SOURCE, text, NULL) == 0;
}

static void warn(const char *source, const char *finding)
{
    static const char frame[] =
        "@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@";
    puts(frame);
    print_text("@ WARNING: '", source, "' ");
    printf("%s.\n@ If it has changed, costs stand beside the wrong lines: profile again.\n%s\n\n",
           finding, frame);
}

bool excerpt_warn_if_newer(const char *source, const char *profile)
{
    struct stat ours, theirs;
    bool newer =
        stat(source, &ours) == 0 && stat(profile, &theirs) == 0 && ours.st_mtime > theirs.st_mtime;
    if (newer)
        warn(source, "is more recent than the profile");
    return newer;
}

void excerpt_warn_past_end(const char *source)
{
    warn(source, "has costs for lines past its end");
}
