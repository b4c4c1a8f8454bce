/* distribution.c - counts are unsigned, so those of a damaged file wrap around and do no harm. */
#include "schema/profile/distribution.h"

#include <string.h>
#include <sys/param.h>

#include "common/json.h"

void distribution_add_bucket(struct distribution *d, struct bucket bucket)
{
    if (!bucket.count)
        return;
    d->count += bucket.count;
    d->sum += bucket.sum;
    size_t low = 0, high = d->buckets.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (d->buckets.items[middle].number < bucket.number)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < d->buckets.count && d->buckets.items[low].number == bucket.number) {
        d->buckets.items[low].count += bucket.count;
        d->buckets.items[low].sum += bucket.sum;
        return;
    }
    vector_reserve(&d->buckets, d->buckets.count + 1);
    struct bucket *at = &d->buckets.items[low];
    memmove(at + 1, at, (d->buckets.count++ - low) * sizeof *at);
    *at = bucket;
}

void distribution_record(struct distribution *d, uint64_t value)
{
    distribution_add_bucket(d, (struct bucket){ bucket_for(value), 1, value });
    d->max = MAX(d->max, value);
}

void distribution_add(struct distribution *into, const struct distribution *from)
{
    for (size_t i = 0; i < from->buckets.count; i++)
        distribution_add_bucket(into, from->buckets.items[i]);
    into->max = MAX(into->max, from->max);
}

void distribution_free(struct distribution *d)
{
    vector_free(&d->buckets);
    *d = (struct distribution){ 0 };
}

uint64_t distribution_percentile(const struct distribution *d, unsigned percent)
{
    uint64_t rank = ((unsigned __int128)d->count * percent + 99) / 100, seen = 0;
    for (size_t i = 0; rank < d->count && i < d->buckets.count; i++) {
        const struct bucket *b = &d->buckets.items[i];
        if (b->count && (seen += b->count) >= rank)
            return MIN((b->sum + b->count / 2) / b->count, d->max);
    }
    return d->max;
}

unsigned percentile_named(const char *name)
{
#define MATCH(text, percent)         \
    if (strcasecmp(name, text) == 0) \
        return percent;
    PERCENTILES(MATCH)
    return 0;
}

void distribution_add_json(cJSON *object, const char *key, const struct distribution *d)
{
    cJSON *figures = cJSON_AddObjectToObject(object, key);
#define ADD(text, percent) \
    json_add_int(figures, text, (int64_t)distribution_percentile(d, percent));
    PERCENTILES(ADD)
}

histogram distribution_histogram(const struct distribution *d, unsigned most)
{
    histogram bars = { 0 };
    if (!d->buckets.count)
        return bars;
    uint32_t first = d->buckets.items[0].number;
    uint32_t last = d->buckets.items[d->buckets.count - 1].number, width = 1;
    while (last / width - first / width >= most)
        width *= 2;
    bars.capacity = bars.count = last / width - first / width + 1;
    bars.items = xcalloc(bars.count, sizeof *bars.items);
    for (uint32_t i = 0, start = first - first % width; i < bars.count; i++, start += width)
        bars.items[i] =
            (struct bar){ bucket_start(start), bucket_start(MIN(start + width, BUCKET_COUNT)), 0 };
    for (size_t i = 0; i < d->buckets.count; i++)
        bars.items[d->buckets.items[i].number / width - first / width].count +=
            d->buckets.items[i].count;
    return bars;
}
