/* top.c - the data of `livegrind top`. */
#include "ctl/live/top.h"

#include "common/buffer.h"
#include "ctl/control/target.h"
#include "ctl/view/heading.h"

void top_recompute(struct top *t)
{
    view_release(&t->view);
    rates_compute(&t->rates, !t->totals);
    view_init(&t->view, t->rates.profile);
    if (t->metric >= t->view.metrics.count)
        t->metric = 0;
    if (t->metric)
        view_lead_with(&t->view, &t->view.metrics.items[t->metric]);
}

int top_read(struct top *t, struct error *err)
{
    struct profile *reading;
    cJSON *record;
    int rc = target_costs(t->target, &reading, &record, err);
    if (rc < 0)
        return rc;
    cJSON_Delete(t->record);
    t->record = record;
    rates_add_reading(&t->rates, reading);
    top_recompute(t);
    return 0;
}

char *top_describe_target(const struct top *t)
{
    int64_t threads = json_get_int(t->record, "threads", 0);
    const char *reason = json_get_string(t->record, "reason", "");
    return xasprintf(
        "%s (pid %lld): %s%s%s, %lld thread%s, %s counted since the last zero or dump",
        json_get_string(t->record, "service", ""), (long long)json_get_int(t->record, "pid", 0),
        json_get_string(t->record, "state", ""), *reason ? ", " : "", reason, (long long)threads,
        threads == 1 ? "" : "s", format_duration(t->rates.latest->meta.wall_ns).text);
}

char *top_describe_total(const struct top *t)
{
    const struct view *v = &t->view;
    const struct metric *m = view_leader(v);
    struct buffer line = { 0 };
    char *total = heading_total(v, m);
    buffer_printf(&line, "%s %s: %s", m->name, t->totals ? "in all" : "per second", total);
    free(total);
    if (view_is_sampled(v))
        buffer_printf(&line, "; sampled, from %s samples",
                      format_count(v->profile->meta.samples).text);
    return line.data;
}
