/* remote.h - the memory of a process that goes on running. Anything read may be torn, stale or
 * made up, so nothing here can fail in a way that needs handling: what cannot be read is zeroes.
 * Reading respects the protection of pages, and changes nothing. */
#ifndef AGENT_LANGUAGES_REMOTE_H
#define AGENT_LANGUAGES_REMOTE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/buffer.h"

enum { REMOTE_MAX_TEXT = 1024, REMOTE_MAX_MEMO = 96 };

struct remote;

struct remote *remote_new(void);
/* Accepts NULL. */
void remote_free(struct remote *r);

/* Reads go through this live thread from now on, and see memory afresh. With `may_recall`, what was
 * worked out earlier is used again as long as its witness is unchanged. */
void remote_begin(struct remote *r, pid_t tid, bool may_recall);

/* All or nothing. */
bool remote_read(struct remote *r, uint64_t address, void *out, size_t size);
/* An unsigned number of up to 8 bytes. */
uint64_t remote_number(struct remote *r, uint64_t address, size_t size);

static inline uint64_t remote_word(struct remote *r, uint64_t address)
{
    return remote_number(r, address, sizeof(uint64_t));
}

static inline int32_t remote_int(struct remote *r, uint64_t address)
{
    return (int32_t)remote_number(r, address, sizeof(int32_t));
}

/* Appends characters of `width` bytes each as UTF-8, without NULs, up to REMOTE_MAX_TEXT in all.
 * Width 1 is Latin-1, and 2 is UTF-16. */
void remote_characters(struct remote *r, uint64_t address, uint64_t count, size_t width,
                       struct buffer *out);
/* Fills text with the C string at address, cut to fit. */
void remote_text(struct remote *r, uint64_t address, char *text, size_t size);

/* What a memo is about: an address, and which of a runtime's questions was asked of it. */
struct memo_key {
    uint64_t address, question;
};

/* Keeps an answer of up to REMOTE_MAX_MEMO bytes for as long as the (at most 256) bytes of its
 * witness stay the same. There is room for a fixed number, so it may be forgotten at any time. */
void remote_remember(struct remote *r, struct memo_key key, uint64_t witness, size_t witness_size,
                     const void *answer, size_t size);
bool remote_recall(struct remote *r, struct memo_key key, void *answer, size_t size);

#endif
