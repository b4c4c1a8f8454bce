/* image.h - the runtime and Zydis, linked into one run of bytes that can be put anywhere. This is
 * host code, for the agent and the preloaded library. dlopen would need the target's C library. */
#ifndef AGENT_LOADER_IMAGE_H
#define AGENT_LOADER_IMAGE_H

#include "agent/abi/control.h"
#include "common/error.h"
#include "common/memory.h"

struct image {
    /* The first code_size bytes are to be executable, and the rest, up to `size`, writable. */
    struct runtime_descriptor descriptor;
    uint8_t *bytes;
    size_t filled;              /* from here on it is all zeroes */
    VECTOR(uint32_t) addresses; /* offsets of the words that are relative to the image's start */
    uint64_t base;              /* that they have been adjusted for */
};

/* Also refuses a processor that the runtime cannot run on. */
int image_build(struct image *image, struct error *err);
void image_copy(struct image *copy, const struct image *image);
/* Allocates nothing. */
void image_move(struct image *image, uint64_t base);
/* Accepts an image of zeroes. */
void image_free(struct image *image);

#endif
