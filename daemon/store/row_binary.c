#include "daemon/store/row_binary.h"

#include <errno.h>
#include <string.h>

#include "common/varint.h"

void row_binary_put_bytes(struct buffer *out, const struct buffer *bytes)
{
    varint_append(out, bytes->size);
    buffer_append(out, bytes->data, bytes->size);
}

void row_binary_put_text(struct buffer *out, const char *text)
{
    row_binary_put_bytes(out, &(struct buffer){ (char *)text, strlen(text), 0 });
}

static struct buffer take(struct row_binary *in, uint64_t size)
{
    in->broken |= size > in->bytes.size - in->at;
    if (in->broken)
        return (struct buffer){ 0 };
    in->at += size;
    return (struct buffer){ .data = in->bytes.data + in->at - size, .size = size };
}

int64_t row_binary_int(struct row_binary *in)
{
    int64_t value = 0;
    struct buffer bytes = take(in, sizeof value);
    if (bytes.data)
        memcpy(&value, bytes.data, sizeof value);
    return value;
}

struct buffer row_binary_bytes(struct row_binary *in)
{
    const uint8_t *start = (uint8_t *)in->bytes.data, *at = start + in->at;
    uint64_t size;
    in->broken |= !varint_take(&at, start + in->bytes.size, &size);
    in->at = at - start;
    return take(in, size);
}

/* The text moves back over the last byte of its size, to make room for a NUL. */
const char *row_binary_text(struct row_binary *in)
{
    struct buffer bytes = row_binary_bytes(in);
    if (!bytes.data)
        return "";
    char *text = memmove(bytes.data - 1, bytes.data, bytes.size);
    text[bytes.size] = '\0';
    return text;
}

int row_binary_check(const struct row_binary *in, struct error *err)
{
    return in->broken ? error_set(err, EIO, "ClickHouse's answer broke off") : 0;
}
