/* The columns of the livegrind format. The input is packed first, to get it past the checksum. */
#include "schema/formats/native.h"

#include <zstd.h>

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer file = { 0 };
    struct profile *p;
    size_t room = ZSTD_compressBound(size);
    buffer_append(&file, NATIVE_MAGIC, NATIVE_MAGIC_SIZE);
    buffer_append(&file, &(char){ NATIVE_VERSION }, 1);
    buffer_commit(&file, ZSTD_compress(buffer_reserve(&file, room), room, data, size, 1));
    if (profile_decode_within(file.data, file.size, 64 << 20, &p, &(struct error){ 0 }) == 0)
        exercise_profile(p, size ? data[size / 2] : 0);
    buffer_free(&file);
    return 0;
}
