/* scopes.h - where each instruction came from, in the terms of LLVM's sample profiles.
 *
 * A scope is a function, or one inlined call inside another scope. A spot in it is a line, counted
 * from the function's first so that edits above it do no harm, and a discriminator, which tells
 * apart the blocks of one line. */
#ifndef SCHEMA_COMPILERS_SCOPES_H
#define SCHEMA_COMPILERS_SCOPES_H

#include "schema/compilers/code.h"

struct spot {
    uint32_t scope; /* or CODE_NONE */
    uint16_t line, discriminator;
};

struct scope {
    struct spot call; /* where it was inlined; in no scope for a function */
    const char *name; /* as the linker would know it */
};

struct origin {
    struct spot spot;
    bool has_line; /* else only the scope is known */
    uint32_t column;
    uint32_t copies; /* how many runs of the source one run of the instruction stands for */
};

struct scopes {
    struct table list;      /* scope -> nothing; each comes after the one that holds it */
    struct origin *origins; /* for each of the code's instructions */
    struct profile *names;
};

/* The list is empty if the binary lacks the debug information. */
struct scopes scopes_read(const struct code *code);
void scopes_free(struct scopes *s);

#endif
