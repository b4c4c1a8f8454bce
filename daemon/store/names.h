/* names.h - a Bloom filter of a profile's function names, which spares a trend from decoding the
 * bodies that cannot hold its function. Stored filters must stay valid: the hash never changes. */
#ifndef DAEMON_STORE_NAMES_H
#define DAEMON_STORE_NAMES_H

#include <stdbool.h>
#include <stdint.h>

#include "common/buffer.h"

#define NAMES_PROBES 8

/* The bits that stand for a name. Bit N is in byte N / 8, modulo the filter's size. */
void names_probes(const char *name, uint32_t probes[NAMES_PROBES]);

/* Makes `filter`, which is empty, ready for so many names. */
void names_init(struct buffer *filter, size_t count);
void names_add(struct buffer *filter, const char *name);
/* Wrongly true for about one name in 2,000. */
bool names_may_hold(const void *filter, size_t size, const char *name);

#endif
