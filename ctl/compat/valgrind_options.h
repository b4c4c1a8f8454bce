/* valgrind_options.h - Valgrind's command line and rc files, as options of livegrind's. */
#ifndef CTL_COMPAT_VALGRIND_OPTIONS_H
#define CTL_COMPAT_VALGRIND_OPTIONS_H

#include "common/flags.h"
#include "schema/options/options.h"

/* --vgdb-prefix, and --vgdb=no, become this label of the run, by which it is found again. */
#define VGDB_LABEL "vgdb"
#define VGDB_HIDDEN "no"

struct valgrind_call {
    word_list words; /* every option, the weakest first; owned */
    char **program;  /* the rest of argv */
    const char *tool;
    struct options options;
    const char *log_file; /* or NULL for log_fd */
    int log_fd;
    int verbosity;
};

/* Gathers the words of ~/.valgrindrc, $VALGRIND_OPTS, ./.valgrindrc and argv, and finds the tool.
 */
void valgrind_call_init(struct valgrind_call *call, char **argv);
/* Fills in the options. Its messages begin as Valgrind's do. */
int valgrind_call_parse(struct valgrind_call *call, struct error *err);
void valgrind_call_free(struct valgrind_call *call);

#endif
