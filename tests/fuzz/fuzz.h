/* fuzz.h - what the libFuzzer targets share. `make fuzz` builds and runs them. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include "schema/formats/callgrind.h"
#include "schema/formats/export.h"
#include "schema/formats/formats.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Whatever a reader accepts must be safe to store, to analyse and to export. Takes p. */
static inline void exercise_profile(struct profile *p, size_t choice)
{
    struct buffer out = { 0 };
    struct profile *copy = NULL;
    if (p->event_count == 0 || choice % 8 == 0) {
        profile_encode(p, &out);
        if (profile_decode(out.data, out.size, &copy, &(struct error){ 0 }) < 0)
            abort();
    } else if (choice % 8 <= 4) {
        static void (*const writers[])(const struct profile *,
                                       struct buffer *) = { export_callgrind, export_cachegrind,
                                                            export_pprof, export_json };
        writers[choice % 8 - 1](p, &out);
    } else if (choice % 8 == 5) {
        export_folded(p, 0, &out);
    } else if (choice % 8 == 6) {
        export_svg(p, 0, &out);
    } else {
        export_dot(p, 0, 0, &out);
    }
    buffer_free(&out);
    profile_free(copy);
    profile_free(p);
}

#endif
