#include "daemon/archive/summing.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/hash.h"

#define NICENESS 10
#define MAX_LANES 4
#define LEAST_IN_A_LANE 8
#define BYTES_AT_ONCE (4 << 20)
#define FREELY_SUMMED_BYTES ((size_t)32 << 20)
#define ATTEMPTS 5

/* One thread's share of a sum. */
struct lane {
    struct archive *archive;
    const struct selection *selection;
    const struct piece *first, *end;
    bool bounded;
    size_t largest_bytes;
    struct profile *sum;
    int rc;
    struct error error;
    uv_thread_t thread;
};

/* About what a profile takes in memory. */
static size_t bytes_of(const struct profile *p)
{
    size_t bytes = 0;
    for (size_t i = 0; i < p->parts.count; i++) {
        const struct profile_part *part = p->parts.items[i];
        const struct table *tables[] = { &part->self, &part->calls, &part->paths, &part->jumps };
        for (size_t t = 0; t < COUNT_OF(tables); t++)
            bytes += (size_t)tables[t]->count * tables[t]->row_size;
    }
    return bytes;
}

static int add_body(void *context, const char *id, const void *bytes, size_t size,
                    struct error *err)
{
    struct lane *lane = context;
    struct profile *p = NULL;
    int rc = archive_check_running(lane->archive, err);
    if (rc == 0 && (rc = archive_decode(bytes, size, &p, err)) < 0)
        error_prefix(err, "profile %s", id);
    if (rc == 0 && (rc = profile_fold(lane->sum, p, err)) == 0)
        lane->largest_bytes = MAX(lane->largest_bytes, bytes_of(p));
    profile_free(p);
    if (rc == 0 && lane->bounded &&
        bytes_of(lane->sum) > FREELY_SUMMED_BYTES + 2 * lane->largest_bytes)
        return error_set(err, E2BIG, "these profiles have too little in common");
    return rc;
}

/* Adds the next few pieces, which are of one kind. */
static int add_some(struct lane *lane)
{
    struct store *store = lane->archive->store;
    const struct selection *s = lane->selection;
    bool subtotals = lane->first->is_subtotal;
    cJSON *rows = cJSON_CreateArray();
    for (int64_t bytes = 0;
         lane->first < lane->end && lane->first->is_subtotal == subtotals && bytes < BYTES_AT_ONCE;
         lane->first++) {
        char id[PROFILE_ID_LENGTH + 1];
        if (!subtotals)
            store_key_id(table_key(&s->members, lane->first->number), id);
        json_add_string(json_append_object(rows), "id",
                        subtotals ? s->subtotals.items[lane->first->number].stored.id : id);
        bytes += MAX(piece_size(s, *lane->first), BYTES_AT_ONCE / 1000);
    }
    int rc = (subtotals ? store->subtotal_bodies : store->bodies)(store, rows, add_body, lane,
                                                                  &lane->error);
    cJSON_Delete(rows);
    return rc;
}

/* On Linux, niceness belongs to the thread. */
static void run_lane(void *argument)
{
    struct lane *lane = argument;
    (void)!nice(NICENESS);
    while (lane->first < lane->end && lane->rc == 0)
        lane->rc = add_some(lane);
}

static int finish(int rc, struct profile *sum, struct profile **out)
{
    if (rc < 0)
        profile_free(sum);
    *out = rc < 0 ? NULL : sum;
    return rc;
}

static int sum_in_lanes(struct lane model, const piece_list *pieces, size_t count,
                        struct profile **out, struct error *err)
{
    struct lane lanes[MAX_LANES] = { 0 };
    int rc = 0;
    size_t started = 0;
    for (; started < count; started++) {
        struct lane *lane = &lanes[started];
        *lane = model;
        lane->first = pieces->items + pieces->count * started / count;
        lane->end = pieces->items + pieces->count * (started + 1) / count;
        lane->sum = profile_new();
        if (uv_thread_create(&lane->thread, run_lane, lane) < 0) {
            rc = error_set(err, EAGAIN, "the daemon cannot start a thread; try again");
            break;
        }
    }
    for (size_t i = 0; i < started; i++) {
        uv_thread_join(&lanes[i].thread);
        if (rc == 0 && (rc = lanes[i].rc) < 0)
            *err = lanes[i].error;
        if (rc == 0 && i > 0)
            rc = profile_fold(lanes[0].sum, lanes[i].sum, err);
    }
    for (size_t i = 1; i < count; i++)
        profile_free(lanes[i].sum);
    return finish(rc, lanes[0].sum, out);
}

int sum_pieces(struct archive *a, const struct selection *s, const piece_list *pieces,
               struct profile **out, struct error *err)
{
    return sum_in_lanes((struct lane){ a, s, .bounded = true }, pieces, 1, out, err);
}

int sum_rows(struct archive *a, const cJSON *rows, struct profile **out, struct error *err)
{
    struct lane lane = { a, .sum = profile_new() };
    return finish(a->store->bodies(a->store, rows, add_body, &lane, err), lane.sum, out);
}

struct search {
    struct selection selection;
    struct store_query span; /* the query, narrowed to the times of what it matched */
    int64_t owner;
    uint64_t hash;
    bool has_exact, has_sampled;
};

static int add_outline(void *context, const struct store_outline *outline, struct error *err)
{
    (void)err;
    struct search *search = context;
    struct filter *f = &search->span.filter;
    bool first = search->selection.members.count == 0;
    f->since_ns = first ? outline->end_ns : MIN(f->since_ns, outline->end_ns);
    f->until_ns = MAX(first ? 0 : f->until_ns, outline->end_ns + (outline->end_ns < INT64_MAX));
    search->owner = first || search->owner == outline->owner ? outline->owner : OWNER_ANY;
    search->has_exact |= !outline->sampled;
    search->has_sampled |= outline->sampled;
    if (selection_add_member(&search->selection, outline))
        search->hash += hash_text((const char *)&outline->key, sizeof outline->key);
    return 0;
}

static int find(struct store *store, const struct store_query *query, const char *name,
                struct search *search, struct error *err)
{
    struct store_query limited = *query;
    limited.limit = MAX_SUMMED + 1;
    int rc = store->scan(store, &limited, false, add_outline, search, err);
    uint32_t count = search->selection.members.count;
    if (rc < 0)
        return rc;
    if (count == 0)
        return error_set(err, ENOENT, "no profile matches '%s'; 'livegrind history' lists them",
                         name);
    if (count > MAX_SUMMED)
        return error_set(err, E2BIG, "'%s' matches over %d profiles; narrow it, as with since=1d",
                         name, MAX_SUMMED);
    if (search->has_exact && search->has_sampled)
        return error_set(err, EINVAL,
                         "'%s' matches exact and sampled profiles, which cannot be summed; "
                         "add sampled=no or sampled=yes",
                         name);
    return 0;
}

static int sum_found(struct archive *a, struct search *search, struct profile **out,
                     struct error *err)
{
    struct selection *s = &search->selection;
    int rc = s->members.count < LEAST_IN_A_LANE
                 ? 0
                 : a->store->subtotals(a->store, &search->span, selection_add_subtotal, s, err);
    if (rc < 0)
        return rc;
    uint32_t *all = selection_numbers(s);
    piece_list pieces = selection_cover(s, all, s->members.count);
    size_t lanes =
        MIN(MIN(MAX_LANES, uv_available_parallelism()), 1 + pieces.count / LEAST_IN_A_LANE);
    rc = sum_in_lanes((struct lane){ a, s, .bounded = false }, &pieces, lanes, out, err);
    vector_free(&pieces);
    free(all);
    return rc;
}

/* Retention or the maker of subtotals may take a piece away meanwhile. */
int sum_query(struct archive *a, const struct store_query *query, struct summed *summed,
              struct profile **out, struct error *err)
{
    int rc = -EAGAIN;
    *out = NULL;
    for (int attempt = 0; attempt < ATTEMPTS && rc == -EAGAIN; attempt++) {
        struct search search = { .span = *query };
        selection_init(&search.selection);
        rc = find(a->store, query, summed->name, &search, err);
        summed->profiles = search.selection.members.count;
        summed->owner = search.owner;
        snprintf(summed->edition, sizeof summed->edition, "%016" PRIx64, search.hash);
        if (rc == 0 && strcmp(summed->edition, summed->unless ?: "") != 0)
            rc = sum_found(a, &search, out, err);
        selection_free(&search.selection);
    }
    return rc;
}
