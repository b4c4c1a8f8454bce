/* allocators.c - which functions allocate and free. They are found by their symbols, so it does not
 * matter whether an allocator is a library or a part of the program. */
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "agent/tracer/translate/ledger.h"

struct family {
    const char *prefixes, *names; /* between spaces */
    uint8_t role;
};

/* Those of the C library, jemalloc, Rust's jemalloc, tcmalloc and mimalloc; _ stands for none. */
#define ANY "_ je_ _rjem_ tc_ mi_"
#define ALIGNED "St11align_val_t"
#define NOTHROW "RKSt9nothrow_t"

static const struct family families[] = {
    { ANY, "malloc valloc pvalloc", SIZE_1 },
    { ANY, "calloc", SIZE_1_TIMES_2 },
    { ANY, "memalign aligned_alloc", SIZE_2 },
    { ANY, "posix_memalign", SIZE_3_INTO_1 },
    { ANY, "realloc reallocf", FREES_1 | SIZE_2 },
    { ANY, "reallocarray", FREES_1 | SIZE_2_TIMES_3 },
    { ANY, "free cfree free_sized free_aligned_sized", FREES_1 },

    { "_Znw _Zna", "m m" NOTHROW " m" ALIGNED " m" ALIGNED NOTHROW, SIZE_1 },
    { "_Zdl _Zda", "Pv Pvm Pv" NOTHROW " Pv" ALIGNED " Pvm" ALIGNED " Pv" ALIGNED NOTHROW,
      FREES_1 },

    { "_ je_ _rjem_", "mallocx", SIZE_1 },
    { "_ je_ _rjem_", "rallocx", FREES_1 | SIZE_2 },
    { "_ je_ _rjem_", "dallocx sdallocx", FREES_1 },
    { "je_", "malloc_with_usize", SIZE_1 },
    { "je_", "calloc_with_usize", SIZE_1_TIMES_2 },
    { "je_", "realloc_with_usize", FREES_1 | SIZE_2 },
    { "je_", "free_with_usize", FREES_1 },

    { "tc_new tc_newarray", "_ _nothrow _aligned _aligned_nothrow", SIZE_1 },
    { "tc_delete tc_deletearray", "_ _sized _nothrow _aligned _sized_aligned _aligned_nothrow",
      FREES_1 },

    { "mi_", "zalloc malloc_small zalloc_small malloc_aligned zalloc_aligned", SIZE_1 },
    { "mi_new", "_ _nothrow _aligned _aligned_nothrow", SIZE_1 },
    { "mi_", "mallocn calloc_aligned new_n", SIZE_1_TIMES_2 },
    { "mi_", "rezalloc realloc_aligned rezalloc_aligned new_realloc", FREES_1 | SIZE_2 },
    { "mi_", "reallocn recalloc new_reallocn", FREES_1 | SIZE_2_TIMES_3 },
    { "mi_free_", "size aligned size_aligned", FREES_1 },
    { "mi_heap_", "malloc zalloc malloc_small malloc_aligned zalloc_aligned", SIZE_2 },
    { "mi_heap_", "calloc mallocn calloc_aligned", SIZE_2_TIMES_3 },
    { "mi_heap_", "realloc rezalloc realloc_aligned", FREES_2 | SIZE_3 },
};

/* Newer compilers put a path in front of these, which has a hash in its symbol. */
static const struct {
    const char *pattern;
    uint8_t role;
} rust_functions[] = {
    { "*_alloc", SIZE_1 },
    { "*_alloc_zeroed", SIZE_1 },
    { "*_realloc", FREES_1 | SIZE_4 },
    { "*_dealloc", FREES_1 },
};

struct search {
    struct symbols *symbols;
    const struct object *object;
    uint8_t *roles;
};

/* Moves *words past the next one, and returns its length. */
static int take_word(const char **words, const char **word)
{
    size_t length = strcspn(*word = *words, " ");
    *words += length + ((*words)[length] != 0);
    return length == 1 && **word == '_' ? 0 : (int)length;
}

static void mark_families(const struct search *s)
{
    word_list names = { 0 };
    VECTOR(uint8_t) roles = { 0 };
    for (const struct family *f = families; f < families + COUNT_OF(families); f++)
        for (const char *prefixes = f->prefixes, *prefix; *prefixes;) {
            int prefix_length = take_word(&prefixes, &prefix);
            for (const char *rest = f->names, *name; *rest;) {
                int length = take_word(&rest, &name);
                vector_push(&names, xasprintf("%.*s%.*s", prefix_length, prefix, length, name));
                vector_push(&roles, f->role);
            }
        }
    symbols_prefetch(s->symbols, s->object, &names);
    for (size_t i = 0; i < names.count; i++) {
        struct symbol found;
        const struct extent *extent = symbols_find(s->symbols, s->object, names.items[i], &found)
                                          ? object_find_extent(s->object, found.address)
                                          : NULL;
        if (extent && extent->start == found.address && extent->kind == EXTENT_FUNCTION)
            s->roles[extent - s->object->extents] = roles.items[i];
        free(names.items[i]);
    }
    vector_free(&names);
    vector_free(&roles);
}

/* Which extents have a name that matches. The caller frees them. */
static uint8_t *match(const struct search *s, const char *pattern)
{
    struct function_rule rule = { (char *)pattern, 1 };
    uint8_t *matched = xcalloc(s->object->extent_count, 1);
    symbols_match(s->symbols, s->object, &(struct options){ .rules = { &rule, 1, 1 } }, matched);
    for (size_t i = 0; i < s->object->extent_count; i++)
        matched[i] &= s->object->extents[i].kind == EXTENT_FUNCTION;
    return matched;
}

/* A pattern is tried on every name, which is worth it only in Rust. */
static void mark_rust(const struct search *s)
{
    struct symbol ignored;
    if (!symbols_find(s->symbols, s->object, "rust_eh_personality", &ignored) &&
        !symbols_find(s->symbols, s->object, "__rust_alloc", &ignored))
        return;
    uint8_t *matched = match(s, "*__r*_*alloc*");
    for (size_t i = 0; i < s->object->extent_count; i++) {
        const char *name = matched[i] ? symbols_name(s->symbols, s->object, i) : NULL;
        if (!name || !(strstr(name, "__rust_") || strstr(name, "__rdl_") || strstr(name, "__rg_")))
            continue;
        for (size_t f = 0; f < COUNT_OF(rust_functions); f++)
            if (fnmatch(rust_functions[f].pattern, name, 0) == 0)
                s->roles[i] = rust_functions[f].role;
    }
    free(matched);
}

/* Of two rules on one function, one may say what it allocates and the other what it frees. */
static void mark_own(const struct search *s, const struct function_rule *rule)
{
    unsigned role = rule->action >> ROLE_SHIFT, part = role & ROLE_SIZE ? ROLE_SIZE : ROLE_FREES;
    uint8_t *matched = match(s, rule->pattern);
    for (size_t i = 0; i < s->object->extent_count; i++)
        if (matched[i] && (!s->roles[i] || s->roles[i] & ROLE_OWN))
            s->roles[i] = (s->roles[i] & ~part) | role;
    free(matched);
}

uint8_t *allocators_find(struct translator *tr, const struct object *object)
{
    struct search s = { tr->symbols, object, xcalloc(object->extent_count, 1) };
    if (!tr->options.heap || !object->extent_count)
        return s.roles;
    mark_families(&s);
    mark_rust(&s);
    for (size_t i = 0; i < tr->options.rules.count; i++)
        if (tr->options.rules.items[i].action & FUNCTION_ALLOCATOR)
            mark_own(&s, &tr->options.rules.items[i]);
    return s.roles;
}
