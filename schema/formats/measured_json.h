/* measured_json.h - measured calls as JSON, for `livegrind calls` and the viewer. */
#ifndef SCHEMA_FORMATS_MEASURED_JSON_H
#define SCHEMA_FORMATS_MEASURED_JSON_H

#include "common/json.h"
#include "schema/analysis/kept.h"

#define OTHER_KEYS "(other keys)"
#define STRETCH_NOTE \
    "Translation stretches processor time, but not waits. Instruction counts are exact."

enum key_order { KEYS_BY_IR, KEYS_BY_TIME, KEYS_BY_COUNT, KEYS_BY_MAX };

/* Its keys, the costliest first. The texts are borrowed; the caller frees the array. */
struct call_key *measured_rank_keys(const struct measured *m, enum key_order order);
/* docs/reference/calls.md describes the object. The caller owns it. */
cJSON *measured_json(const struct profile *p, const struct measured *m, enum key_order order);

#endif
