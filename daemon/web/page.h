/* page.h - the viewer as one HTML document, with its style, d3 and modules inside it. */
#ifndef DAEMON_WEB_PAGE_H
#define DAEMON_WEB_PAGE_H

#include "common/buffer.h"

/* Appends the page. `answers` is the JSON that an export carries, and must hold no '<'. Without it
 * the page asks the server that it came from. */
void page_write(struct buffer *out, const char *answers);

/* Appends the bytes in base64. */
void page_append_base64(struct buffer *out, const void *bytes, size_t size);

#endif
