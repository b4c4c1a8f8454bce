/* compilers.h - profiles for the tools that optimise a program. They know code by the names in its
 * binary, so each is about one binary, which is read. Needs Zydis, libelf and libdw. */
#ifndef SCHEMA_COMPILERS_COMPILERS_H
#define SCHEMA_COMPILERS_COMPILERS_H

#include "common/buffer.h"
#include "schema/compilers/code.h"

/* LLVM's sample profile, as text. Needs exact counts, and debug information. */
int export_llvm_sample(const struct code *code, struct buffer *out, struct error *err);
/* BOLT's "fdata": edges if code->has_edges, and otherwise the counts of instructions. */
int export_bolt(const struct code *code, struct buffer *out, struct error *err);
/* The functions that ran, one to a line, in the order that a linker should lay them out. */
int export_symbol_order(const struct code *code, struct buffer *out, struct error *err);

#endif
