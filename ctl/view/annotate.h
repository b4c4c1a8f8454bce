/* annotate.h - costs beside source lines or instructions, as text or JSON. */
#ifndef CTL_VIEW_ANNOTATE_H
#define CTL_VIEW_ANNOTATE_H

#include "ctl/view/heading.h"
#include "schema/analysis/disassembly.h"

struct annotator {
    const struct view *view;
    struct source_search search;
    int64_t context; /* lines shown around each that has a cost */
    bool assembly;
    struct source **sources; /* by file, opened on first use */
    bool *tried;
};

/* One function, or the lines of one file. */
struct section {
    uint32_t function, file; /* one of them is ANALYSIS_ANY */
    struct listing *listing;
    struct disassembly *disassembly; /* NULL if the listing is of lines */
    sentences warnings;
};

/* Falls back to lines, with a warning, where there can be no disassembly. Opens its sources. */
struct section section_new(struct annotator *an, uint32_t function, uint32_t file);
/* These two free the section. */
void section_print(FILE *out, const struct annotator *an, struct section *s);
void section_add_json(cJSON *array, const struct annotator *an, struct section *s);
void annotator_release(struct annotator *an);

/* For the two forms of output. */
const char *annotator_line(const struct annotator *an, uint32_t file, uint32_t line);
void section_free(struct section *s);

#endif
