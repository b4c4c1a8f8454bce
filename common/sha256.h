/* sha256.h - the digest of a text. */
#ifndef COMMON_SHA256_H
#define COMMON_SHA256_H

#include <nettle/sha2.h>
#include <nettle/version.h>
#include <string.h>

static inline void sha256_of_text(const char *text, uint8_t digest[SHA256_DIGEST_SIZE])
{
    struct sha256_ctx state;
    sha256_init(&state);
    sha256_update(&state, strlen(text), (const uint8_t *)text);
#if NETTLE_VERSION_MAJOR >= 4
    sha256_digest(&state, digest);
#else
    sha256_digest(&state, SHA256_DIGEST_SIZE, digest);
#endif
}

#endif
