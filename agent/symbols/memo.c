#include "agent/symbols/memo.h"

#include <string.h>

#include "agent/symbols/image.h"
#include "agent/symbols/stamp.h"
#include "common/hash.h"

void memo_init(struct memo *m)
{
    pthread_mutex_init(&m->lock, NULL);
    table_init(&m->index, sizeof(uint64_t), sizeof(struct memo_entry));
}

void memo_forget(struct memo *m)
{
    pthread_mutex_lock(&m->lock);
    for (size_t i = 0; i < m->answers.count; i++)
        buffer_free(&m->answers.items[i]);
    vector_free(&m->answers);
    table_free(&m->index);
    pthread_mutex_unlock(&m->lock);
}

void memo_free(struct memo *m)
{
    memo_forget(m);
    buffer_free(&m->depends_on);
}

/* Another build of the reader may answer differently, or in another form. */
static struct buffer start_key(const struct symbols *s, uint64_t question)
{
    struct buffer key = { 0 };
    buffer_append(&key, &question, sizeof question);
    buffer_append(&key, s->program_stamp.data, s->program_stamp.size);
    return key;
}

static bool readers_are_sure(const struct symbols *s)
{
    return !reader_has_doubts(s->quick) && !reader_has_doubts(s->slow);
}

static bool are_equal(const struct buffer *a, const struct buffer *b)
{
    return a->size == b->size && memcmp(a->data, b->data, a->size) == 0;
}

bool memo_about_file(struct symbols *s, enum wire_question question, int fd, void *out, size_t size)
{
    struct buffer key = start_key(s, question), after = start_key(s, question), answer = { 0 };
    struct cache *cache = stamp_append(fd, &key) ? s->cache : NULL;
    bool cached = cache_get(cache, &key, &answer);
    bool answered = (cached || reader_ask(s->quick, &(struct reader_question){ question, .fd = fd },
                                          &answer)) &&
                    answer.size == size;
    if (answered)
        memcpy(out, answer.data, size);
    if (answered && !cached && readers_are_sure(s) && stamp_append(fd, &after) &&
        are_equal(&key, &after))
        cache_put(cache, &key, &answer, 1);
    buffer_free(&key);
    buffer_free(&after);
    buffer_free(&answer);
    return answered;
}

static bool stamp_files(const struct reader_object *files, struct buffer *stamps)
{
    bool reliable = true;
    stamps->size = 0;
    buffer_append(stamps, &files->image, sizeof files->image);
    for (size_t i = 0; i < FILE_COUNT; i++)
        reliable &= stamp_append(files->fds[i], stamps);
    return reliable;
}

void memo_stamp(struct image *image)
{
    image->cached = stamp_files(&image->files, &image->stamps);
}

struct buffer memo_key(const struct symbols *s, const struct image *image, uint64_t question)
{
    struct buffer key = start_key(s, question);
    buffer_append(&key, image->stamps.data, image->stamps.size);
    if (question < ASK_COUNT)
        buffer_append(&key, image->memos[question].depends_on.data,
                      image->memos[question].depends_on.size);
    return key;
}

bool memo_is_current(const struct symbols *s, const struct image *image)
{
    struct buffer now = { 0 };
    bool current = image->cached && readers_are_sure(s) && stamp_files(&image->files, &now) &&
                   are_equal(&now, &image->stamps);
    buffer_free(&now);
    return current;
}

/* The entry for a key; or NULL, and *hash is where it belongs. */
static const struct memo_entry *find_entry(struct memo *m, struct wire_item key, uint64_t *hash)
{
    for (*hash = hash_text(key.bytes, key.size);; ++*hash) {
        uint32_t row = table_find(&m->index, hash);
        const struct memo_entry *entry = row == TABLE_NONE ? NULL : table_value(&m->index, row);
        if (!entry ||
            (entry->key.size == key.size && memcmp(entry->key.bytes, key.bytes, key.size) == 0))
            return entry;
    }
}

/* Takes over the answer. */
static bool add_answer(struct memo *m, struct buffer answer)
{
    struct wire_item rest = { answer.data, answer.size };
    struct memo_entry entry;
    size_t whole = 0;
    for (uint64_t hash; wire_take(&rest, &entry.key) && wire_take(&rest, &entry.value);) {
        if (!find_entry(m, entry.key, &hash))
            *(struct memo_entry *)table_at(&m->index, &hash) = entry;
        whole = answer.size - rest.size;
    }
    bool sound = whole == answer.size;
    answer.size = whole;
    vector_push(&m->answers, answer);
    return sound;
}

static struct memo *lock_loaded(struct symbols *s, struct image *image, enum wire_question question)
{
    struct memo *m = &image->memos[question];
    pthread_mutex_lock(&m->lock);
    if (!m->loaded && image->cached) {
        struct buffer key = memo_key(s, image, question), answers = { 0 };
        if (cache_get(s->cache, &key, &answers))
            add_answer(m, answers);
        buffer_free(&key);
    }
    m->loaded = true;
    return m;
}

struct memo *memo_load(struct symbols *s, struct image *image, enum wire_question question)
{
    struct memo *m = lock_loaded(s, image, question);
    pthread_mutex_unlock(&m->lock);
    return m;
}

struct wire_item memo_find(struct symbols *s, struct image *image, enum wire_question question,
                           struct wire_item key)
{
    struct memo *m = lock_loaded(s, image, question);
    uint64_t hash;
    const struct memo_entry *entry = find_entry(m, key, &hash);
    struct wire_item value = entry ? entry->value : (struct wire_item){ 0 };
    pthread_mutex_unlock(&m->lock);
    return value;
}

bool memo_fetch(struct symbols *s, struct image *image, enum wire_question question,
                const struct buffer *keys)
{
    struct buffer answer = { 0 };
    struct reader_question q = { question, &image->files, -1, keys->data, keys->size };
    bool reads_units = question == ASK_LINES || question == ASK_SPLIT_NAMES;
    if (image->object.generated || !reader_ask(reads_units ? s->slow : s->quick, &q, &answer)) {
        buffer_free(&answer);
        return false;
    }
    struct memo *m = lock_loaded(s, image, question);
    bool sound = add_answer(m, answer);
    m->grown |= sound;
    pthread_mutex_unlock(&m->lock);
    return sound;
}

struct wire_item memo_get(struct symbols *s, struct image *image, enum wire_question question,
                          struct wire_item key)
{
    struct wire_item value = memo_find(s, image, question, key);
    if (value.bytes)
        return value;
    struct buffer keys = { 0 };
    wire_put(&keys, key);
    memo_fetch(s, image, question, &keys);
    buffer_free(&keys);
    return memo_find(s, image, question, key);
}

void memo_save(struct symbols *s, struct image *image)
{
    for (uint64_t question = 0; question < ASK_COUNT; question++) {
        struct memo *m = &image->memos[question];
        pthread_mutex_lock(&m->lock);
        if (m->grown && memo_is_current(s, image)) {
            struct buffer key = memo_key(s, image, question);
            cache_put(s->cache, &key, m->answers.items, m->answers.count);
            buffer_free(&key);
        }
        m->grown = false;
        pthread_mutex_unlock(&m->lock);
    }
}
