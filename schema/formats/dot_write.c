/* dot_write.c - the call graph of the costlier functions, for Graphviz. */
#include <math.h>

#include "common/utf8.h"
#include "schema/analysis/analysis.h"
#include "schema/analysis/names.h"
#include "schema/formats/export.h"
#include "schema/formats/text.h"

enum { MAX_LABEL = 70, MAX_TOOLTIP = 1000 };

struct graph {
    const struct analysis *a;
    uint32_t event;
    double threshold;
    struct buffer *out;
};

static double share_of(const struct graph *g, const int64_t *cost)
{
    return g->a->totals[g->event] ? (double)cost[g->event] / (double)g->a->totals[g->event] : 0;
}

static bool is_shown(const struct graph *g, uint32_t function)
{
    const struct function_cost *f = &g->a->functions[function];
    return f->present && fabs(share_of(g, f->inclusive)) >= g->threshold;
}

/* Inside quotes, Graphviz gives a meaning to the backslash and to entities. */
static void put_quoted(struct buffer *out, const char *text, size_t limit)
{
    char *valid = utf8_repair(text);
    const char *c = valid;
    for (size_t length = 0; *c && (length < limit || (*c & 0xc0) == 0x80); c++, length++) {
        text_put(out, *c == '"' || *c == '\\' ? "\\" : "");
        buffer_append(out, (unsigned char)*c < ' ' ? "_" : c, 1);
        text_put(out, *c == '&' ? "amp;" : "");
    }
    text_put(out, *c ? "..." : "");
    free(valid);
}

static void put_calls(struct buffer *out, int64_t calls)
{
    if (calls)
        buffer_printf(out, "\\n%s call%s", text_commas(calls).text, calls == 1 ? "" : "s");
}

static void put_node(const struct graph *g, uint32_t number)
{
    const struct profile_function *function = &g->a->profile->functions.items[number];
    const struct function_cost *f = &g->a->functions[number];
    buffer_printf(g->out, "  f%u [label=\"", number);
    put_quoted(g->out, function->name, MAX_LABEL);
    if (function->object) {
        text_put(g->out, "\\n");
        put_quoted(g->out, name_base(g->a->profile->objects.items[function->object].path),
                   MAX_LABEL);
    }
    buffer_printf(g->out, "\\n%.2f%% inclusive, %.2f%% self", 100 * share_of(g, f->inclusive),
                  100 * share_of(g, f->self));
    put_calls(g->out, f->calls);
    text_put(g->out, "\", tooltip=\"");
    put_quoted(g->out, function->name, MAX_TOOLTIP);
    double heat = sqrt(fmin(fabs(share_of(g, f->self)), 1));
    buffer_printf(g->out, "\", fillcolor=\"0.05 %.2f 1\"];\n", 0.03 + 0.8 * heat);
}

static void put_edge(const struct graph *g, const struct arc *arc)
{
    double share = share_of(g, arc->cost);
    buffer_printf(g->out, "  f%u -> f%u [label=\" %.2f%%", arc->caller, arc->callee, 100 * share);
    put_calls(g->out, arc->calls);
    buffer_printf(g->out, "\", penwidth=%.2f];\n", 0.6 + 4 * fmin(fabs(share), 1));
}

static void put_heading(const struct graph *g)
{
    const struct profile *p = g->a->profile;
    text_put(g->out, "digraph profile {\n  graph [fontname=Helvetica, labelloc=t, label=\"");
    put_quoted(g->out, p->meta.command, 2 * (size_t)MAX_LABEL);
    buffer_printf(g->out, "\\n%s ", text_commas(g->a->totals[g->event]).text);
    put_quoted(g->out, p->events[g->event].name, MAX_LABEL);
    buffer_printf(g->out, "%s%s; functions of %g%% or more\"];\n",
                  p->meta.flags & PROFILE_INCOMPLETE ? ", incomplete" : "",
                  p->meta.flags & PROFILE_SAMPLED ? ", sampled" : "", 100 * g->threshold);
    text_put(g->out, "  node [shape=box, style=filled, fontname=Helvetica, fontsize=11];\n"
                     "  edge [color=gray40, fontname=Helvetica, fontsize=9];\n");
}

void export_dot(const struct profile *p, uint32_t event, double threshold, struct buffer *out)
{
    struct analysis *a = analysis_new(p, 0, 0);
    struct graph g = { a, event, threshold, out };
    put_heading(&g);
    for (uint32_t function = 0; function < a->function_count; function++)
        if (is_shown(&g, function))
            put_node(&g, function);
    for (const struct arc *arc = a->arcs; arc < a->arcs + a->arc_count; arc++)
        if (is_shown(&g, arc->caller) && is_shown(&g, arc->callee) &&
            fabs(share_of(&g, arc->cost)) >= threshold / 5)
            put_edge(&g, arc);
    text_put(out, "}\n");
    analysis_free(a);
}
