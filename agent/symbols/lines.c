#include "agent/symbols/lines.h"

#include <string.h>

#include "agent/symbols/addresses.h"
#include "agent/symbols/locate.h"
#include "agent/symbols/stamp.h"
#include "common/hash.h"

enum { ADDRESSES_AT_ONCE = 1 << 20, WINDOWS_AT_ONCE = 2048, NEARBY_ROWS = 4 };

static void add_stretches(struct lines *l, const struct wire_stretch *stretches, size_t count,
                          const struct wire_line *rows, size_t rows_left)
{
    for (const struct wire_stretch *s = stretches; s < stretches + count; s++) {
        if (s->row_count > rows_left)
            return;
        vector_push(&l->stretches, (struct line_stretch){ s->start, rows, s->size, s->row_count,
                                                          l->batches.count });
        rows += s->row_count;
        rows_left -= s->row_count;
    }
}

static void add_batch(struct lines *l, struct wire_item value)
{
    const struct wire_lines *head = wire_take_bytes(&value, 1, sizeof *head);
    const struct wire_stretch *stretches =
        head ? wire_take_bytes(&value, head->stretch_count, sizeof *stretches) : NULL;
    const struct wire_line *rows =
        stretches ? wire_take_bytes(&value, head->row_count, sizeof *rows) : NULL;
    const struct wire_inline *inlines =
        rows ? wire_take_bytes(&value, head->inline_count, sizeof *inlines) : NULL;
    struct line_batch batch = { inlines, l->inline_count, .strings_before = l->strings.count };
    if (inlines) {
        add_stretches(l, stretches, head->stretch_count, rows, head->row_count);
        for (const char *text; (text = wire_take_text(&value)); batch.string_count++)
            vector_push(&l->strings, text);
        l->inline_count += batch.inline_count = head->inline_count;
    }
    vector_push(&l->batches, batch);
}

static void add_new_batches(struct lines *l, const struct memo *m)
{
    while (l->batches.count < m->index.count)
        add_batch(l, ((const struct memo_entry *)table_value(&m->index, l->batches.count))->value);
    addresses_sort(l->stretches.items, l->stretches.count, sizeof *l->stretches.items);
    l->last_stretch = l->last_row = 0;
}

/* A pass over the .dwo and .dwp files that an object has now. */
struct split_pass {
    struct symbols *symbols;
    struct image *image;
    bool sends, failed;
    uint64_t digest; /* of their stamps */
};

static void take_split_file(int fd, void *context)
{
    struct split_pass *pass = context;
    struct buffer bytes = { 0 };
    pass->failed |= !stamp_append(fd, &bytes);
    pass->digest = hash_more(pass->digest, bytes.data, bytes.size);
    struct reader_question q = { ASK_LOAD_SPLIT, &pass->image->files, .fd = fd };
    if (pass->sends)
        pass->failed |= !reader_ask(pass->symbols->slow, &q, &bytes);
    buffer_free(&bytes);
}

static struct split_pass pass_split_files(struct symbols *s, struct image *image, bool sends)
{
    struct wire_item names = memo_get(s, image, ASK_SPLIT_NAMES, WIRE_NO_KEY);
    struct split_pass pass = { s, image, sends, .failed = !names.bytes };
    struct debug_search search = image_debug_search(image);
    locate_split_files(&search, names, take_split_file, &pass);
    return pass;
}

void lines_load(struct symbols *s, struct image *image)
{
    if (image->lines.loaded)
        return;
    image->lines.loaded = true;
    struct split_pass pass = pass_split_files(s, image, false);
    buffer_append(&image->memos[ASK_LINES].depends_on, &pass.digest, sizeof pass.digest);
    add_new_batches(&image->lines, memo_load(s, image, ASK_LINES));
}

void lines_free(struct lines *l)
{
    vector_free(&l->batches);
    vector_free(&l->stretches);
    vector_free(&l->strings);
    vector_free(&l->wanted);
}

static const struct line_stretch *find_stretch(struct lines *l, uint64_t address)
{
    if (!l->stretches.count)
        return NULL;
    const struct line_stretch *all = l->stretches.items, *stretch = &all[l->last_stretch];
    if (address - stretch->start < stretch->size)
        return stretch;
    size_t below = addresses_below(all, l->stretches.count, sizeof *all, address + 1);
    if (!below || address - all[below - 1].start >= all[below - 1].size)
        return NULL;
    l->last_row = 0;
    return &all[l->last_stretch = below - 1];
}

void lines_want(struct lines *l, uint64_t address)
{
    if (!find_stretch(l, address))
        vector_push(&l->wanted, address);
}

/* Moves the first of the sorted addresses to a question, as many as one answer can cover. */
static size_t fill_question(struct lines *l, const uint64_t *addresses, size_t count,
                            struct buffer *keys)
{
    VECTOR(uint64_t) asked = { 0 };
    size_t taken = 0;
    for (size_t windows = 0;
         taken < count && windows < WINDOWS_AT_ONCE && asked.count < ADDRESSES_AT_ONCE; taken++) {
        uint64_t address = addresses[taken], before = taken ? addresses[taken - 1] : ~address;
        windows += address / WIRE_WINDOW_BYTES != before / WIRE_WINDOW_BYTES;
        if (address != before && !find_stretch(l, address))
            vector_push(&asked, address);
    }
    keys->size = 0;
    if (asked.count)
        wire_put(keys, (struct wire_item){ asked.items, asked.count * sizeof *asked.items });
    vector_free(&asked);
    return taken;
}

static bool fetch_wanted(struct symbols *s, struct image *image)
{
    struct lines *l = &image->lines;
    const struct memo *m = &image->memos[ASK_LINES];
    struct split_pass pass = pass_split_files(s, image, true);
    if (pass.failed || memcmp(m->depends_on.data, &pass.digest, sizeof pass.digest) != 0)
        image->cached = false;

    struct buffer keys = { 0 };
    bool answered = true;
    addresses_sort(l->wanted.items, l->wanted.count, sizeof *l->wanted.items);
    for (size_t done = 0; done < l->wanted.count && answered;) {
        done += fill_question(l, l->wanted.items + done, l->wanted.count - done, &keys);
        answered = !keys.size || memo_fetch(s, image, ASK_LINES, &keys);
        add_new_batches(l, m);
    }
    buffer_free(&keys);
    return answered;
}

void lines_fetch(struct symbols *s, struct image *image)
{
    if (!image->lines.wanted.count)
        return;
    const char *trouble = NULL;
    if (image_was_overwritten(image) && image->identity.has_lines)
        trouble = "it was overwritten before its lines were read";
    else if (!fetch_wanted(s, image))
        trouble = "its line tables could not be read";
    if (trouble) {
        image->trouble = trouble;
        image->has_lines = false;
    }
    vector_free(&image->lines.wanted);
}

/* A number of one batch, as it counts through all. One that is out of range becomes 0. */
static uint32_t renumber(uint32_t number, uint32_t before, uint32_t count)
{
    return number - 1 < count ? before + number : 0;
}

/* The last row that starts at or before offset. The first starts at 0. */
static const struct wire_line *find_row(struct lines *l, const struct line_stretch *stretch,
                                        uint32_t offset)
{
    const struct wire_line *rows = stretch->rows;
    size_t at = l->last_row, count = stretch->row_count;
    if (at + NEARBY_ROWS < count && rows[at].offset <= offset &&
        offset < rows[at + NEARBY_ROWS].offset)
        while (rows[at + 1].offset <= offset)
            at++;
    else
        for (at = 0; count > 1; count -= count / 2)
            at += rows[at + count / 2].offset <= offset ? count / 2 : 0;
    return &rows[l->last_row = at];
}

struct source_line lines_find(struct lines *l, uint64_t address)
{
    const struct line_stretch *stretch = find_stretch(l, address);
    if (!stretch || !stretch->row_count)
        return (struct source_line){ 0 };
    const struct wire_line *row = find_row(l, stretch, address - stretch->start);
    const struct line_batch *b = &l->batches.items[stretch->batch];
    return (struct source_line){ renumber(row->file, b->strings_before, b->string_count), row->line,
                                 renumber(row->inlined, b->inlines_before, b->inline_count) };
}

struct wire_inline lines_inline(const struct lines *l, uint32_t number)
{
    const struct line_batch *b = l->batches.items;
    for (size_t count = l->batches.count; count > 1; count -= count / 2)
        b += b[count / 2].inlines_before < number ? count / 2 : 0;
    uint32_t index = number - 1 - b->inlines_before;
    struct wire_inline call = b->inlines[index];
    call.parent = renumber(call.parent, b->inlines_before, index);
    call.name = renumber(call.name, b->strings_before, b->string_count);
    call.file = renumber(call.file, b->strings_before, b->string_count);
    call.call_file = renumber(call.call_file, b->strings_before, b->string_count);
    return call;
}
