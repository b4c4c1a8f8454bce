/* memory.h - allocation that cannot fail, and growing arrays. Running out of memory ends the
 * program with a message, so sizes that come from outside must be bounded before they get here. */
#ifndef COMMON_MEMORY_H
#define COMMON_MEMORY_H

#include <stddef.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

__attribute__((returns_nonnull)) void *xcalloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *xrealloc(void *old, size_t count, size_t size);
__attribute__((returns_nonnull)) char *xstrdup(const char *text);
__attribute__((returns_nonnull, format(printf, 1, 2))) char *xasprintf(const char *format, ...);

/* A growing array. All zeroes is the empty one. Growing moves the items. */
#define VECTOR(type)            \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

/* Returns items, with room for at least `wanted`. */
__attribute__((returns_nonnull)) void *vector_grow(void *items, size_t *capacity, size_t wanted,
                                                   size_t item_size);

#define vector_reserve(v, wanted) \
    ((v)->items = vector_grow((v)->items, &(v)->capacity, wanted, sizeof(__typeof__(*(v)->items))))
#define vector_push(v, ...) \
    (vector_reserve(v, (v)->count + 1), (v)->items[(v)->count] = (__VA_ARGS__), (void)(v)->count++)
#define vector_free(v) (free((v)->items), (v)->items = NULL, (void)((v)->count = (v)->capacity = 0))

#endif
