/* api.h - the routes as questions and answers, apart from HTTP, so that an export can ask them too.
 */
#ifndef DAEMON_WEB_API_H
#define DAEMON_WEB_API_H

#include "daemon/web/outline.h"
#include "daemon/web/shelf.h"
#include "daemon/web/web.h"

enum { API_TREE_NODES = 20000, API_MOST_TREE_NODES = 500000 };

struct web {
    struct web_settings settings;
    struct shelf shelf;
    VECTOR(char *) offered;
};

struct question {
    struct web *web;
    /* The value of a parameter, or NULL. */
    const char *(*lookup)(const void *context, const char *name);
    const void *context;
    const struct buffer *body;
    /* Filled from the parameters, for the routes that are about a profile. */
    struct study *study;
    const struct analysis *analysis;
    const struct metric *metric;
    struct lenses lenses; /* that metric; in an export, every event */
    uint32_t function;    /* ANALYSIS_ANY if none was named */
};

/* The caller owns *out. */
int api_ask(struct question *q, const char *method, const char *route, cJSON **out,
            struct error *err);

/* For the answers. */

/* "" for a parameter that is missing. */
const char *question_text(const struct question *q, const char *name);
/* Leaves *number alone if the parameter is missing. */
int question_number(const struct question *q, const char *name, uint32_t most, uint32_t *number,
                    struct error *err);
/* Opens the profile that one parameter names, as stamped in another. The caller returns *out. */
int question_open(const struct question *q, const char *name, const char *stamp, struct study **out,
                  struct error *err);
/* Whether the page holds the answer already, by its parameter "unless". Else stamps the answer. */
bool question_is_answered(const struct question *q, cJSON *answer, const char *stamp, bool moves);
/* Adds name, file, object, and "build" if only that tells the object from another. */
void json_add_identity(cJSON *json, const struct profile *p, uint32_t function);
/* An object's build id if another has its path, else "". */
const char *distinguishing_build(const struct profile *p, uint32_t object);
/* Adds an array of the counts, without the zeroes at its end. */
void json_add_cost(cJSON *object, const char *key, const int64_t *cost, uint32_t event_count);
/* Appends {"function", "calls", "cost"} to an array, and returns it. */
cJSON *json_append_call(cJSON *array, const struct question *q, int64_t function, int64_t calls,
                        const int64_t *cost);

/* Adds a "note" if the tree is an estimate. */
void json_add_tree_note(cJSON *answer, struct study *study);

typedef int answerer(const struct question *q, cJSON *answer, struct error *err);
answerer answer_profile, answer_groups, answer_files;          /* summary.c */
answerer answer_calls, answer_all_callers, answer_all_callees; /* calls.c */
answerer answer_tree;                                          /* calls.c */
answerer answer_graph;                                         /* graph.c */
answerer answer_source, answer_assembly;                       /* code.c */
answerer answer_measured, answer_kept;                         /* measured.c */
answerer answer_diff;                                          /* compare.c */
answerer answer_history, answer_changes, answer_last_dump;     /* relay.c */
answerer answer_targets, answer_live, answer_control;          /* relay.c */

#endif
