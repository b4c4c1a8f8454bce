/* reader.h - the agent's end of one reader process. A reader that crashes or hangs is ended, the
 * question fails, and the next question starts another, as the first one does. Thread-safe.
 *
 * Each reader is the child of a thread that does nothing else, so no other thread's
 * waitpid(-1, __WNOTHREAD) ever sees it. */
#ifndef AGENT_SYMBOLS_READER_H
#define AGENT_SYMBOLS_READER_H

#include "agent/symbols/wire.h"

struct reader;

/* An object as a reader knows it. It is sent along with the first question about it. */
struct reader_object {
    uint32_t number;
    int fds[FILE_COUNT]; /* -1 from the first that is missing */
    struct wire_image image;
};

struct reader_question {
    enum wire_question question;
    const struct reader_object *object; /* or NULL */
    int fd;                             /* or -1 */
    const void *body;
    size_t size;
};

/* Borrows the descriptor of the program, so that an upgrade on disk changes nothing here. */
struct reader *reader_new(int program_fd);
void reader_free(struct reader *r);

/* Replaces the content of answer. */
bool reader_ask(struct reader *r, const struct reader_question *q, struct buffer *answer);
/* Whether some answer may have lacked what the files hold, so that none should be cached. */
bool reader_has_doubts(const struct reader *r);

#endif
