/* search.h - what the commands that search the history share: the FILTER options and --hub. */
#ifndef CTL_HISTORY_SEARCH_H
#define CTL_HISTORY_SEARCH_H

#include "ctl/command.h"
#include "schema/protocol/client.h"

enum { SHORT_ID_LENGTH = 12 };

struct search {
    const char *hub, *service, *host, *build, *since, *until;
    word_list labels;
    /* Set by search_open(). */
    char *filter;
    struct client *client;
};

extern const struct flag search_flags[];

/* Checks the options, and `selector`, which may be NULL, and connects. */
int search_open(struct search *s, const char *selector, struct error *err);
/* New parameters that hold the filter. */
cJSON *search_params(const struct search *s);
/* Names, on stderr, the hosts whose recent profiles a hub must be missing. */
void search_warn_of_silence(const struct search *s);
/* Prints a paragraph that may quote untrusted text. */
__attribute__((format(printf, 1, 2))) void search_say(const char *format, ...);
void search_close(struct search *s);

/* Prints the hosts that report to a hub: the one at this URL, in LIVEGRIND_HUB, or on this
 * machine. */
int hosts_print(const char *hub, bool only_silent, bool json, struct error *err);

#endif
