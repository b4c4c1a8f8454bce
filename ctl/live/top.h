/* top.h - the live table of a target: its data, and its screen. */
#ifndef CTL_LIVE_TOP_H
#define CTL_LIVE_TOP_H

#include "ctl/live/rates.h"
#include "ctl/view/ranking.h"

struct top {
    const char *target;
    int64_t interval_ns;
    enum sort_key key;
    uint32_t metric; /* of view.metrics */
    bool totals;     /* since the last zero or dump, not per second */
    struct rates rates;
    struct view view; /* of rates.profile */
    cJSON *record;    /* the target's status */
};

/* Asks the agent for its counts, and renews the view. A failure leaves both as they were. */
int top_read(struct top *t, struct error *err);
/* Renews the view after a change of metric or totals. */
void top_recompute(struct top *t);
/* The two lines above the table: what the target is, and its total. The caller frees them. */
char *top_describe_target(const struct top *t);
char *top_describe_total(const struct top *t);

/* Takes over the terminal until the user quits or the target goes. */
int top_interact(struct top *t, struct error *err);

#endif
