/* excursions.h - the ways out of a function and back that are more than a call and its return. Each
 * is a short piece of assembly, which enters functions that are written once for all programs. They
 * keep rsp and no other register. */
#ifndef TESTS_DIFFERENTIAL_EXCURSIONS_H
#define TESTS_DIFFERENTIAL_EXCURSIONS_H

#include <stdbool.h>

/* Prints their functions and data. Fibers call f0 and f1. */
void excursions_define(void);
/* Prints what must run once, before any of them. */
void excursions_set_up(void);
/* Prints one. Returns about how many instructions will run. */
unsigned excursions_emit(bool for_callgrind);
/* Prints those that only the outermost function may make: long ones, and switches of stack. */
void excursions_emit_outermost(void);

#endif
