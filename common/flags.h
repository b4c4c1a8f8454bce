/* flags.h - command-line options from a table, which also yields their help. `--x v` and `--x=v`
 * both work, options may follow operands, and `--` ends them. Every mistake is an ERROR_USAGE. */
#ifndef COMMON_FLAGS_H
#define COMMON_FLAGS_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>

#include "common/error.h"
#include "common/memory.h"

/* The error code of a mistake on the command line: programs exit with status 2 for it. */
#define ERROR_USAGE EBADRQC

/* Stores what `text` means in `field`. On failure it changes nothing, and says what it expected;
 * the caller adds the option's name. `text` outlives the field only if argv does. */
typedef int flag_parser(void *field, const char *text, struct error *err);

/* A table of these ends with a row of zeroes. */
struct flag {
    const char *name; /* without dashes */
    const char
        *value;       /* as shown in help: "FILE", "yes|no"; NULL for a switch, which means "yes" */
    const char *help; /* NULL hides it */
    flag_parser *parse;
    size_t offset; /* of the field, in the settings of its group */
    char letter;   /* the short form, or 0 */
    /* Makes the value optional: the next word is taken if it parses, and otherwise this text. */
    const char *implied;
    /* Optional: called with the settings of its group, once a value has been stored. */
    void (*stored)(void *settings, const struct flag *flag, const char *text);
};

/* FLAG("output", "FILE", "write there", flag_text, struct settings, output, .letter = 'o') */
#define FLAG(name_, value_, help_, parse_, type, field, ...)                    \
    {                                                                           \
        .name = (name_), .value = (value_), .help = (help_), .parse = (parse_), \
        .offset = offsetof(type, field), __VA_ARGS__                            \
    }

/* Lets commands share a table: its fields are `offset` bytes into the command's settings.
 * A list of groups ends with a row of zeroes. */
struct flag_group {
    const char *title;
    const struct flag *flags;
    size_t offset;
};

/* Borrowed strings. A list that flags_parse() fills has a NULL after its last item. */
typedef VECTOR(char *) word_list;

flag_parser flag_bool;     /* bool: a switch, or yes|no */
flag_parser flag_text;     /* const char *, borrowed */
flag_parser flag_list;     /* word_list: each use adds one */
flag_parser flag_count;    /* int64_t, 0 or more */
flag_parser flag_percent;  /* double: "2%" and "2" are both 0.02 */
flag_parser flag_duration; /* int64_t nanoseconds: 500ms, 10s, 1.5m, 1h30m, 30d; bare is seconds */

/* Parses words, up to a NULL, into settings, and adds the other words to operands, which the
 * caller frees. With `stop_at_operand` the first operand ends the options, as `run` needs. */
int flags_parse(const struct flag_group *groups, void *settings, char *const *words,
                bool stop_at_operand, word_list *operands, struct error *err);

/* How many letters must be added, dropped or changed to turn one short word into the other. */
unsigned flags_distance(const char *typed, const char *known);

#endif
