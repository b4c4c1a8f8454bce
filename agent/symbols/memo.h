/* memo.h - all that the readers have said about one object in answer to one kind of question. It is
 * kept as it came, in memory and in the cache, and used in place. A reader is asked, and so
 * started, only for what neither holds. Values are untrusted, wherever they came from. Thread-safe.
 */
#ifndef AGENT_SYMBOLS_MEMO_H
#define AGENT_SYMBOLS_MEMO_H

#include <pthread.h>

#include "agent/symbols/wire.h"
#include "common/memory.h"
#include "common/table.h"

struct symbols;
struct image;

struct memo {
    pthread_mutex_t lock; /* no other is taken under it */
    bool loaded, grown;
    struct buffer depends_on;      /* more for its key in the cache; set before the first use */
    VECTOR(struct buffer) answers; /* each a run of keys and their values */
    struct table index;            /* hash of a key -> struct memo_entry */
};

/* A row of memo.index. They are in the order of the answers. */
struct memo_entry {
    struct wire_item key, value;
};

void memo_init(struct memo *m);
void memo_free(struct memo *m);

/* Asks a question about a file whose answer has a fixed size. */
bool memo_about_file(struct symbols *s, enum wire_question question, int fd, void *out,
                     size_t size);

/* Takes note of what the image's files hold now. */
void memo_stamp(struct image *image);
/* The start of a key for the cache, which the caller frees. */
struct buffer memo_key(const struct symbols *s, const struct image *image, uint64_t question);
/* Whether the image's files still hold what its keys say. */
bool memo_is_current(const struct symbols *s, const struct image *image);

/* Reads what the cache has, unless that has been done. */
struct memo *memo_load(struct symbols *s, struct image *image, enum wire_question question);
/* A value that is known; else its bytes are NULL. Borrowed until memo_forget(). */
struct wire_item memo_find(struct symbols *s, struct image *image, enum wire_question question,
                           struct wire_item key);
/* Asks a reader about a run of keys. */
bool memo_fetch(struct symbols *s, struct image *image, enum wire_question question,
                const struct buffer *keys);
/* The two together. */
struct wire_item memo_get(struct symbols *s, struct image *image, enum wire_question question,
                          struct wire_item key);
void memo_forget(struct memo *m);

/* Puts the image's memos that have grown in the cache. */
void memo_save(struct symbols *s, struct image *image);

#endif
