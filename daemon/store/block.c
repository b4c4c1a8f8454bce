#include "daemon/store/block.h"

#include <inttypes.h>
#include <string.h>

#include "common/units.h"
#include "common/varint.h"
#include "daemon/store/minor.h"
#include "daemon/store/tally.h"

#define HOUR_NS (3600 * NS_PER_SECOND)
#define HOURS_IN_A_DAY 24

void block_init(struct block *b)
{
    *b = (struct block){ 0 };
    table_init(&b->columns, sizeof(uint64_t), sizeof(struct block_column));
}

void block_free(struct block *b)
{
    for (uint32_t i = 0; i < b->columns.count; i++)
        buffer_free(&((struct block_column *)table_value(&b->columns, i))->costs);
    table_free(&b->columns);
    buffer_free(&b->hosts);
    vector_free(&b->members);
}

/* The number of a host, or of all the hosts if it is NULL or not among them. */
static int64_t host_number(const struct buffer *hosts, const char *host)
{
    int64_t number = 0;
    for (size_t at = 0; at < hosts->size && (!host || strcmp(hosts->data + at, host) != 0);
         number++)
        at += strlen(hosts->data + at) + 1;
    return number;
}

void block_add_member(struct block *b, const char *host, int64_t end_ns, int64_t total)
{
    int64_t number = host_number(&b->hosts, host);
    if (number == host_number(&b->hosts, NULL))
        buffer_append(&b->hosts, host, strlen(host) + 1);
    vector_push(&b->members, (struct block_member){ end_ns, total, number });
}

void block_add_cost(struct block *b, uint64_t key, const struct store_cost *cost)
{
    const struct block_member *member = &b->members.items[b->members.count - 1];
    struct block_column *column = table_at(&b->columns, &key);
    if (column->members_passed == b->members.count) /* two names with one key */
        return;
    varint_append(&column->costs, b->members.count - 1 - column->members_passed);
    minor_append_counts(&column->costs, cost);
    column->members_passed = b->members.count;
    struct store_tally own = store_tally_of(cost, member->total, member->end_ns);
    store_tally_add(&column->sum, &own);
}

/* Adds each member that matches to parts[its host], parts[its hour of the day] or parts[0]. */
static void divide(const struct block_slice *slice, const struct filter *filter,
                   enum store_grouping by, struct store_tally *parts, size_t part_count)
{
    const uint8_t *at = (const uint8_t *)slice->costs.data, *end = at + slice->costs.size;
    int64_t host = filter->host ? host_number(&slice->hosts, filter->host) : 0;
    struct block_member m;
    struct store_cost cost;
    for (uint64_t i = 0, skipped; varint_take(&at, end, &skipped); i++) {
        i += skipped;
        if (i >= slice->members.size / sizeof m || !minor_take_counts(&at, end, &cost))
            return;
        memcpy(&m, slice->members.data + i * sizeof m, sizeof m);
        size_t part = by == BY_HOST   ? m.host
                      : by == BY_HOUR ? m.end_ns / HOUR_NS % HOURS_IN_A_DAY
                                      : 0;
        if (part >= part_count || (filter->host && m.host != host) || m.end_ns < filter->since_ns ||
            (filter->until_ns && m.end_ns >= filter->until_ns))
            continue;
        struct store_tally own = store_tally_of(&cost, m.total, m.end_ns);
        store_tally_add(&parts[part], &own);
    }
}

void block_tally(const struct block_slice *slice, const struct filter *filter,
                 const struct store_trend *trend)
{
    size_t count = trend->by == BY_HOST   ? host_number(&slice->hosts, NULL)
                   : trend->by == BY_HOUR ? HOURS_IN_A_DAY
                                          : 1;
    struct store_tally *parts = xcalloc(count, sizeof *parts);
    divide(slice, filter, trend->by, parts, count);

    const char *host = slice->hosts.data;
    char hour[24];
    for (size_t i = 0; i < count; i++) {
        struct store_tally tally = slice->series;
        if (trend->by == BY_HOST) {
            tally.group = host;
            host += strlen(host) + 1;
        } else if (trend->by == BY_HOUR) {
            snprintf(hour, sizeof hour, "%" PRId64, parts[i].first_ns / HOUR_NS);
            tally.group = hour;
        }
        if (parts[i].profiles) {
            store_tally_add(&tally, &parts[i]);
            trend->on_tally(trend->context, &tally);
        }
    }
    free(parts);
}
