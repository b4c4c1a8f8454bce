/* allocator_role.h - what a function does to the heap, in six bits. Freestanding. */
#ifndef SCHEMA_OPTIONS_ALLOCATOR_ROLE_H
#define SCHEMA_OPTIONS_ALLOCATOR_ROLE_H

/* Arguments are numbered from 1. A role that allocates and frees is realloc's. */
enum allocator_role {
    SIZE_1 = 1,
    SIZE_2,
    SIZE_3,
    SIZE_4,
    SIZE_1_TIMES_2,
    SIZE_2_TIMES_3,
    SIZE_3_INTO_1, /* stores the block through its first argument, and returns 0 */
    ROLE_SIZE = 7,

    FREES_1 = 1 << 3,
    FREES_2 = 2 << 3,
    FREES_3 = 3 << 3,
    ROLE_FREES = FREES_3,

    ROLE_OWN = 1 << 5, /* the program's, which may carve its blocks out of those of another */
};

/* Where a role lies among the actions of a rule, and of a function. */
enum { ROLE_SHIFT = 8 };

#endif
