/* callgrind_read.h - the state of reading a Callgrind or Cachegrind file, shared by the code for
 * its header lines ("key: value") and for its body. docs/reference/formats.md lists the dialects.
 */
#ifndef SCHEMA_FORMATS_CALLGRIND_READ_H
#define SCHEMA_FORMATS_CALLGRIND_READ_H

#include "schema/formats/callgrind.h"
#include "schema/formats/import.h"

enum { MAX_POSITIONS = 3, NO_NUMBER = UINT32_MAX };

enum dialect {
    DIALECT_OTHER,
    DIALECT_CALLGRIND,  /* names every callee in full, and ends each part with "totals:" */
    DIALECT_CACHEGRIND, /* a function is its name alone; ends with "summary:" */
    DIALECT_XDEBUG_3,   /* ends with "summary:" */
};

/* What the next line of numbers means. */
enum awaited { AWAIT_SELF, AWAIT_CALL, AWAIT_JUMP };

struct function_name {
    const char *name; /* NULL if none has been given */
    uint32_t object, file;
};

/* Old versions of Callgrind may use the id of a callee's object or file before they name it. Until
 * then, its name is the id. */
struct stand_in {
    uint32_t space, number;
};

struct callgrind_reader {
    struct input *in;
    struct error *err;
    struct profile *p;
    struct callgrind_header *header;
    enum import_detail detail;
    enum dialect dialect;

    /* The header of the current part. */
    struct profile_part *part; /* NULL until it has a cost */
    int32_t pid, tid;
    const char *command;
    bool only_cachegrind_keys, in_body, had_body, closed;
    bool has_last_line; /* "totals:", or a "summary:" that says there is nothing */
    uint32_t column_count;
    uint8_t columns[PROFILE_MAX_EVENTS];                 /* the event of each column */
    int position_count, address_position, line_position; /* the last two may be -1 */
    struct table long_names;                             /* event name -> description */
    int64_t sum[PROFILE_MAX_EVENTS];                     /* of this part so far */
    uint64_t magnitudes[PROFILE_MAX_EVENTS];

    /* The body. */
    struct table ids[NAME_SPACES]; /* id -> the number of an object or file, or a function's name */
    struct table stand_ins;        /* stand_in -> the number that its id got later, or 0 */
    uint32_t object, function_file, file;
    bool by_name; /* functions are told apart without their files, which are chosen at the end */
    bool file_is_fresh; /* no cost has come since the file was named */
    struct function_name current, callee, jump_target;
    uint32_t function;    /* of `current`; NO_NUMBER until it has a cost */
    struct table callees; /* function_name -> its entry; calls hold these rows until the end */
    uint64_t base[MAX_POSITIONS], target[MAX_POSITIONS];
    enum awaited awaited;
    int64_t count, executed;
    bool under_way, ends_in_name;
    struct profile_position last_key;
    int64_t *last_cost; /* the value for last_key, or NULL */
};

#define callgrind_fault(r, ...) input_fault((r)->in, (r)->err, __VA_ARGS__)

int callgrind_read_header_line(struct callgrind_reader *r, const char *key, char *value);
/* Fills cost, by event, from the counts in text. Callgrind works out summaries and the costs of
 * calls as differences, which after a zeroing can wrap around below 0. */
int callgrind_read_costs(struct callgrind_reader *r, const char *text, int64_t *cost,
                         bool may_wrap);
/* Refuses a part that lacks the last line that its writer always gives it. */
int callgrind_check_closed(struct callgrind_reader *r);
/* Gives the calls their callees, and the events their descriptions. */
void callgrind_resolve(struct callgrind_reader *r);

#endif
