/* callgrind.h - what the reader and the writers of Callgrind's and Cachegrind's files share. */
#ifndef SCHEMA_FORMATS_CALLGRIND_H
#define SCHEMA_FORMATS_CALLGRIND_H

#include "schema/formats/valgrind.h"

/* callgrind_annotate takes the cost after "calls=0" for self cost, so an export says "calls=1"
 * for a call that was already under way, after this comment, which tells our reader the truth. */
#define CALLGRIND_UNDER_WAY "# under way when counting began"

/* Names are compressed to numbers, which count separately in each of these. */
enum name_space { NAMES_OBJECT, NAMES_FILE, NAMES_FUNCTION, NAME_SPACES };

static const char *const cache_level_names[CACHE_LEVELS] = { "I1", "D1", "LL" };

/* Fills `order` with the numbers of these events in the order of Callgrind's columns. Any that it
 * does not know stay where they are. */
void valgrind_order_columns(const struct profile_event *events, uint32_t count, uint8_t *order);
/* The event of that name, or EVENT_COUNT. */
enum event valgrind_event(const char *name);

/* A new profile of one part, the sum of those that `dump` asks for, under Valgrind's names. */
struct profile *valgrind_select(const struct profile *p, const struct file_options *o,
                                const struct valgrind_dump *dump);
/* Splits the functions of a profile of one part by depth of recursion (f'2) and by their callers
 * (f'caller). The cost of each is exact, from the call paths; within a function it is spread over
 * the instructions in proportion. */
void callgrind_separate(struct profile *p, uint64_t recursions, uint64_t callers);

/* "desc:" lines for what the formats have no other place for: sampling, remarks, the note. */
void valgrind_put_descriptions(const struct profile *p, struct buffer *out);
/* A Cachegrind file from its "cmd:" line on. cg_merge spaces its lines out more: `padded`. */
void cachegrind_write_body(const struct profile *p, bool padded, struct buffer *out);

#endif
