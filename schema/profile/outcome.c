/* outcome.c - how the program ended, and why a profile lacks some of its work. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "common/json.h"
#include "schema/profile/profile.h"

void profile_gap(struct profile *p, const char *why)
{
    p->meta.flags |= PROFILE_INCOMPLETE;
    for (size_t i = 0; i < p->meta.gaps.count; i++)
        if (strcmp(p->meta.gaps.items[i], why) == 0)
            return;
    if (p->meta.gaps.count < PROFILE_MAX_REMARKS)
        vector_push(&p->meta.gaps, profile_string(p, why));
}

struct profile_ending ending_of_status(int wait_status)
{
    return WIFSIGNALED(wait_status)
               ? (struct profile_ending){ ENDING_SIGNAL, WTERMSIG(wait_status) }
               : (struct profile_ending){ ENDING_EXIT, WEXITSTATUS(wait_status) };
}

/* The signals that are not here are how people and pipelines ask a program to stop. */
bool ending_is_crash(struct profile_ending ending)
{
    static const uint32_t fatal[] = { SIGSEGV, SIGBUS, SIGILL,  SIGFPE,  SIGABRT,
                                      SIGTRAP, SIGSYS, SIGXCPU, SIGXFSZ, SIGKILL };
    for (size_t i = 0; i < COUNT_OF(fatal); i++)
        if (ending.kind == ENDING_SIGNAL && ending.code == fatal[i])
            return true;
    return false;
}

void profile_set_ending(struct profile *p, struct profile_ending ending)
{
    p->meta.ending = ending;
    if (!ending_is_crash(ending))
        return;
    char *why = xasprintf("the program %s", ending_words(ending).text);
    profile_gap(p, why);
    free(why);
}

struct ending_words ending_words(struct profile_ending ending)
{
    struct ending_words words = { "was not seen to end" };
    const char *name = sigabbrev_np((int)ending.code);
    if (ending.kind == ENDING_VARIOUS)
        snprintf(words.text, sizeof words.text, "ended in various ways");
    else if (ending.kind == ENDING_EXIT)
        snprintf(words.text, sizeof words.text, "exited with status %u", ending.code);
    else if (ending.kind == ENDING_SIGNAL && name)
        snprintf(words.text, sizeof words.text, "died of SIG%s", name);
    else if (ending.kind == ENDING_SIGNAL)
        snprintf(words.text, sizeof words.text, "died of signal %u", ending.code);
    return words;
}

bool endings_differ(struct profile_ending a, struct profile_ending b)
{
    return a.kind != ENDING_UNKNOWN && b.kind != ENDING_UNKNOWN &&
           (a.kind != b.kind || a.code != b.code);
}

static cJSON *code_if(struct profile_ending ending, enum ending_kind kind)
{
    return ending.kind == kind ? json_new_int(ending.code) : cJSON_CreateNull();
}

void outcome_add_json(cJSON *object, const struct profile_meta *meta)
{
    cJSON_AddBoolToObject(object, "incomplete", (meta->flags & PROFILE_INCOMPLETE) != 0);
    cJSON *gaps = cJSON_AddArrayToObject(object, "gaps");
    for (size_t i = 0; i < meta->gaps.count; i++)
        cJSON_AddItemToArray(gaps, cJSON_CreateString(meta->gaps.items[i]));
    json_set(object, "exit_status", code_if(meta->ending, ENDING_EXIT));
    json_set(object, "signal", code_if(meta->ending, ENDING_SIGNAL));
    cJSON_AddBoolToObject(object, "repeatable", (meta->flags & PROFILE_REPEATABLE) != 0);
}
