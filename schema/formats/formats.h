/* formats.h - profiles as bytes and as files. docs/reference/formats.md describes each format.
 *
 * Writers append to a buffer and cannot fail. Readers trust nothing: in a profile that they return,
 * every number is in range and every parent comes before its children. The caller owns *out. */
#ifndef SCHEMA_FORMATS_FORMATS_H
#define SCHEMA_FORMATS_FORMATS_H

#include <stddef.h>

#include "common/buffer.h"
#include "common/error.h"
#include "schema/profile/profile.h"

/* The most that any reader takes in, after decompression. */
#define PROFILE_MAX_BYTES ((size_t)4 << 30)

/* The lossless `livegrind` format: the store's blob, the spool's body and `run -o`. Of the
 * libraries, these need only zstd. */
void profile_encode(const struct profile *p, struct buffer *out);
int profile_decode(const void *bytes, size_t size, struct profile **out, struct error *err);
/* For bytes from a peer: refuses a profile that would take more than about max_memory bytes. */
int profile_decode_within(const void *bytes, size_t size, size_t max_memory, struct profile **out,
                          struct error *err);

/* Reads any format that we know, told by its content: livegrind, Callgrind, Cachegrind, pprof,
 * gperftools or folded stacks, plain or gzipped. */
int profile_parse(const void *bytes, size_t size, struct profile **out, struct error *err);
/* The same, for bytes from a peer: refuses more than max_bytes after decompression. */
int profile_parse_within(const void *bytes, size_t size, size_t max_bytes, struct profile **out,
                         struct error *err);
/* The same from a file, or from standard input if path is "-". An error names the file. */
int profile_load(const char *path, struct profile **out, struct error *err);

#endif
