/* symbol_order.c - lays functions out so that those which run together share pages.
 *
 * This is call-chain clustering (Ottoni and Maher, 2017). Going from the hottest function down,
 * each one's cluster is put behind that of its most frequent caller, and the clusters are then
 * sorted by their cost for each byte. */
#include <string.h>

#include "schema/compilers/compilers.h"
#include "schema/formats/text.h"

enum {
    MAX_CLUSTER_BYTES = 1 << 20,
    MAX_DILUTION = 8, /* of a cluster's density, by joining another */
};

struct function {
    uint32_t caller; /* the most frequent one */
    double calls;    /* from it */
    uint32_t leader; /* leads, perhaps through others, to the first function of its cluster */
    uint32_t next;   /* in its cluster */
    /* Of the cluster that it leads. */
    uint32_t last;
    double cost, size;
};

struct arc_key {
    uint32_t caller, callee;
};

static void find_callers(const struct code *code, struct function *functions)
{
    struct table arcs;
    table_init(&arcs, sizeof(struct arc_key), sizeof(double));
    for (size_t i = 0; i < code->transfers.count; i++) {
        const struct code_transfer *t = &code->transfers.items[i];
        struct arc_key arc = { code_symbol_at(code, t->from), code_symbol_at(code, t->to) };
        if (!t->from || !t->to || arc.callee == CODE_NONE || arc.caller == arc.callee)
            continue;
        double calls = *(double *)table_at(&arcs, &arc) += (double)t->count;
        if (calls > functions[arc.callee].calls) {
            functions[arc.callee].caller = arc.caller;
            functions[arc.callee].calls = calls;
        }
    }
    table_free(&arcs);
}

static int compare_densities(const void *left, const void *right, void *context)
{
    const struct function *functions = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    double difference =
        functions[b].cost / functions[b].size - functions[a].cost / functions[a].size;
    return difference ? (difference > 0 ? 1 : -1) : (a > b) - (a < b);
}

static uint32_t leader_of(struct function *functions, uint32_t f)
{
    while (functions[f].leader != f)
        f = functions[f].leader = functions[functions[f].leader].leader;
    return f;
}

static void join_caller(struct function *functions, uint32_t f)
{
    if (functions[f].caller == CODE_NONE)
        return;
    uint32_t leader = leader_of(functions, functions[f].caller);
    struct function *front = &functions[leader], *back = &functions[f];
    double cost = front->cost + back->cost, size = front->size + back->size;
    double least = cost / size * MAX_DILUTION;
    if (leader == f || size > MAX_CLUSTER_BYTES || least < front->cost / front->size ||
        least < back->cost / back->size)
        return;
    functions[front->last].next = f;
    front->last = back->last;
    front->cost = cost;
    front->size = size;
    back->leader = leader;
}

/* A linker moves all the local functions of one name together, and warns if it is repeated. */
static void put_clusters(const struct code *code, const struct function *functions,
                         const uint32_t *order, size_t count, struct buffer *out)
{
    struct profile *names = profile_new();
    for (size_t i = 0; i < count; i++) {
        if (functions[order[i]].leader != order[i])
            continue;
        for (uint32_t f = order[i]; f != CODE_NONE; f = functions[f].next) {
            size_t known = names->functions.count;
            if (profile_function(names, code->symbols.items[f].name, 0, 0) < known)
                continue;
            text_put_name(out, code->symbols.items[f].name, "");
            text_put(out, "\n");
        }
    }
    profile_free(names);
}

int export_symbol_order(const struct code *code, struct buffer *out, struct error *err)
{
    (void)err;
    struct function *functions = xcalloc(code->symbols.count, sizeof *functions);
    uint32_t *order = xcalloc(code->symbols.count, sizeof *order), count = 0;
    for (uint32_t f = 0; f < code->symbols.count; f++) {
        functions[f] = (struct function){ .caller = CODE_NONE,
                                          .leader = f,
                                          .next = CODE_NONE,
                                          .last = f,
                                          .size = (double)code->symbols.items[f].size };
        if (code->symbols.items[f].ran)
            order[count++] = f;
    }
    for (size_t i = 0; i < code->instructions.count; i++)
        functions[code->instructions.items[i].symbol].cost +=
            (double)code->instructions.items[i].count;
    find_callers(code, functions);
    qsort_r(order, count, sizeof *order, compare_densities, functions);
    for (uint32_t i = 0; i < count; i++)
        join_caller(functions, order[i]);
    qsort_r(order, count, sizeof *order, compare_densities, functions);
    put_clusters(code, functions, order, count, out);
    free(order);
    free(functions);
    return 0;
}
