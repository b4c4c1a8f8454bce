/* Every reader of files: Callgrind, Cachegrind, pprof, folded stacks and gzip. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct profile *p;
    if (profile_parse(data, size, &p, &(struct error){ 0 }) == 0)
        exercise_profile(p, size);
    return 0;
}
