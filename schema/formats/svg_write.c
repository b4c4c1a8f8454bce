/* svg_write.c - a flame graph: callers below their callees, each as wide as its inclusive cost.
 * The picture holds no script; every frame has its figures as a tooltip. */
#include <string.h>

#include "schema/analysis/tree.h"
#include "schema/formats/export.h"
#include "schema/formats/text.h"

enum { WIDTH = 1200, MARGIN = 10, HEADING = 58, ROW = 17, MAX_DEPTH = 1024, MAX_TOOLTIP = 1000 };
#define NARROWEST 0.1
#define LETTER_WIDTH 6.7

struct box {
    uint32_t node, depth;
    double x, width;
};

struct flame {
    const struct profile *p;
    const struct tree *tree;
    uint32_t event;
    VECTOR(struct box) boxes; /* by depth */
    VECTOR(uint32_t) children;
};

static int64_t cost_of(const struct flame *f, uint32_t node)
{
    return tree_inclusive(f->tree, node)[f->event];
}

static const char *name_of(const struct flame *f, uint32_t node)
{
    return node ? f->p->functions.items[f->tree->nodes.items[node].function].name : "all";
}

static int compare_names(const void *a, const void *b, void *flame)
{
    return strcmp(name_of(flame, *(const uint32_t *)a), name_of(flame, *(const uint32_t *)b));
}

/* In the order of their names, so that two graphs of one program look alike. */
static void place_children(struct flame *f, struct box parent)
{
    const struct tree_node *nodes = f->tree->nodes.items;
    f->children.count = 0;
    for (uint32_t node = nodes[parent.node].first_child; node; node = nodes[node].next_sibling)
        vector_push(&f->children, node);
    if (f->children.count)
        qsort_r(f->children.items, f->children.count, sizeof(uint32_t), compare_names, f);

    double x = parent.x, scale = (WIDTH - 2 * MARGIN) / (double)cost_of(f, 0);
    for (size_t i = 0; i < f->children.count; i++) {
        double width = (double)cost_of(f, f->children.items[i]) * scale;
        if (width > parent.x + parent.width - x)
            width = parent.x + parent.width - x;
        if (width >= NARROWEST)
            vector_push(&f->boxes,
                        (struct box){ f->children.items[i], parent.depth + 1, x, width });
        x += width > 0 ? width : 0;
    }
}

/* Functions of one object share a hue, and differ in lightness. */
static void put_colour(const struct flame *f, uint32_t node, struct buffer *out)
{
    static const uint8_t palette[][3] = { { 240, 150, 80 }, { 130, 180, 225 }, { 140, 200, 130 },
                                          { 230, 195, 80 }, { 195, 160, 220 }, { 110, 200, 195 },
                                          { 235, 140, 150 } };
    uint32_t object = f->p->functions.items[f->tree->nodes.items[node].function].object;
    const uint8_t *base = node ? palette[object % COUNT_OF(palette)] : (uint8_t[]){ 190, 190, 190 };
    unsigned paleness = 0;
    for (const char *c = name_of(f, node); *c; c++)
        paleness = (paleness * 31 + (unsigned char)*c) % 47;
    text_put(out, "#");
    for (int i = 0; i < 3; i++)
        buffer_printf(out, "%02x", base[i] + (255 - base[i]) * paleness / 100);
}

static void put_box(const struct flame *f, const struct box *box, uint32_t y, struct buffer *out)
{
    int64_t cost = cost_of(f, box->node), calls = f->tree->nodes.items[box->node].calls;
    text_put(out, "<g><title>");
    text_put_markup(out, name_of(f, box->node), MAX_TOOLTIP);
    buffer_printf(out, " (%s ", text_commas(cost).text);
    text_put_markup(out, f->p->events[f->event].name, MAX_TOOLTIP);
    buffer_printf(out, ", %.2f%%", 100 * (double)cost / (double)cost_of(f, 0));
    if (calls && !f->tree->estimated)
        buffer_printf(out, ", %s call%s", text_commas(calls).text, calls == 1 ? "" : "s");
    buffer_printf(out, ")</title><rect x=\"%.2f\" y=\"%u\" width=\"%.2f\" height=\"%d\" fill=\"",
                  box->x, y, box->width, ROW - 1);
    put_colour(f, box->node, out);
    text_put(out, "\"/>");
    if (box->width > 5 * LETTER_WIDTH) {
        buffer_printf(out, "<text x=\"%.2f\" y=\"%u\">", box->x + 3, y + ROW - 5);
        text_put_markup(out, name_of(f, box->node), (size_t)((box->width - 5) / LETTER_WIDTH));
        text_put(out, "</text>");
    }
    text_put(out, "</g>\n");
}

static void put_heading(const struct flame *f, struct buffer *out)
{
    const struct profile_meta *m = &f->p->meta;
    buffer_printf(out, "<text class=\"heading\" x=\"%d\" y=\"24\">", MARGIN);
    text_put_markup(out, *m->command ? m->command : "Flame graph", 120);
    buffer_printf(out, "</text>\n<text x=\"%d\" y=\"43\">%s ", MARGIN,
                  text_commas(cost_of(f, 0)).text);
    text_put_markup(out, f->p->events[f->event].name, 40);
    text_put(out, f->tree->estimated
                      ? ". The call paths are estimated: this profile has only the costs of calls."
                      : ", by recorded call path.");
    if (m->flags & PROFILE_INCOMPLETE)
        text_put(out, " Incomplete: some of the work was not counted.");
    if (m->flags & PROFILE_SAMPLED)
        buffer_printf(out, " Sampled: %s samples.", text_commas(m->samples).text);
    if (m->flags & PROFILE_PATHS_CUT)
        text_put(out, " Some paths were cut short.");
    if (m->flags & PROFILE_GRAPH_APPROXIMATE)
        text_put(out, " Some callers were lost, so the paths are approximate.");
    text_put(out, "</text>\n");
}

void export_svg(const struct profile *p, uint32_t event, struct buffer *out)
{
    struct analysis *a = analysis_new(p, 0, 0);
    struct tree *tree = tree_new(a);
    struct flame f = { .p = p, .tree = tree, .event = event };
    if (cost_of(&f, 0) > 0)
        vector_push(&f.boxes, (struct box){ 0, 0, MARGIN, WIDTH - 2 * MARGIN });
    for (size_t i = 0; i < f.boxes.count && f.boxes.items[i].depth < MAX_DEPTH; i++)
        place_children(&f, f.boxes.items[i]);

    uint32_t rows = f.boxes.count ? f.boxes.items[f.boxes.count - 1].depth + 1 : 0;
    uint32_t height = HEADING + rows * ROW + MARGIN;
    buffer_printf(out,
                  "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                  "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" "
                  "viewBox=\"0 0 %d %u\">\n"
                  "<style>text{font:11px monospace;fill:#222} .heading{font:bold 15px monospace} "
                  "g:hover rect{stroke:#222}</style>\n"
                  "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
                  WIDTH, height, WIDTH, height);
    put_heading(&f, out);
    for (size_t i = 0; i < f.boxes.count; i++)
        put_box(&f, &f.boxes.items[i], HEADING + (rows - 1 - f.boxes.items[i].depth) * ROW, out);
    text_put(out, "</svg>\n");

    vector_free(&f.boxes);
    vector_free(&f.children);
    tree_free(tree);
    analysis_free(a);
}
