/* compat.h - the programs that bear Valgrind's names. They are one executable, which looks at the
 * name that it was started by. Each returns its exit status, or -errno with err filled. */
#ifndef CTL_COMPAT_COMPAT_H
#define CTL_COMPAT_COMPAT_H

#include <stdbool.h>

#include "common/error.h"

typedef int compat_main(char **argv, struct error *err);
compat_main valgrind_main, vgdb_main, callgrind_control_main, callgrind_annotate_main,
    cg_annotate_main, cg_merge_main, cg_diff_main;

/* What follows "NAME=" if the word is that option, else NULL. */
const char *compat_value(const char *word, const char *name);
/* Answers -h, --help and --version, and then exits. */
void compat_answer_general(const char *word, const char *help);

/* Prints an error on stderr, after the program's name. */
void compat_complain(const struct error *err);

#endif
