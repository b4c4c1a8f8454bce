/* emit.h - prints assembly with random operands. */
#ifndef TESTS_DIFFERENTIAL_EMIT_H
#define TESTS_DIFFERENTIAL_EMIT_H

#include <stdbool.h>
#include <stdint.h>

enum { DATA_BYTES = 16384, OPERAND_REACH = 4096 }; /* the reach is kept free at the end of data */

void emit_start(uint64_t seed, bool low_addresses);
unsigned pick(unsigned limit);
/* Fills in the operands that snippets.h lists. Returns about how many instructions will run. */
unsigned emit(const char *snippet);
/* The same after printf has had its turn, so the operands are written with two per cent signs. */
__attribute__((format(printf, 1, 2))) unsigned emitf(const char *format, ...);

/* The two ends of a function, and a whole one. */
void begin(const char *name);
void end(const char *name);
void define(const char *name, const char *body);

#endif
