/* row_binary.h - ClickHouse's RowBinary format, in which an Int64 is its eight bytes, and a String
 * is its size as a varint and then its bytes. */
#ifndef DAEMON_STORE_ROW_BINARY_H
#define DAEMON_STORE_ROW_BINARY_H

#include <stdbool.h>
#include <stdint.h>

#include "common/buffer.h"
#include "common/error.h"

void row_binary_put_bytes(struct buffer *out, const struct buffer *bytes);
void row_binary_put_text(struct buffer *out, const char *text);

/* An answer while it is read. Past its end, values are empty, and row_binary_check() fails. */
struct row_binary {
    struct buffer bytes;
    size_t at;
    bool broken;
};

static inline bool row_binary_more(const struct row_binary *in)
{
    return in->at < in->bytes.size;
}

int64_t row_binary_int(struct row_binary *in);
/* These two are borrowed from the answer. */
struct buffer row_binary_bytes(struct row_binary *in);
const char *row_binary_text(struct row_binary *in);
int row_binary_check(const struct row_binary *in, struct error *err);

#endif
