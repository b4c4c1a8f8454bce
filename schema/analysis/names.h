/* names.h - what the names of functions and objects say, and finding them by what people type. */
#ifndef SCHEMA_ANALYSIS_NAMES_H
#define SCHEMA_ANALYSIS_NAMES_H

#include "schema/analysis/analysis.h"

/* What follows the last slash. */
const char *name_base(const char *path);
/* In "int ns::Type::method(char) const", where "ns", "method" and "(char)" start. */
struct name_parts {
    const char *scope, *own, *end;
};
struct name_parts name_split(const char *name);
/* Where "get" starts in "util.Map.get(Object)", as Go, Python, JavaScript and Java write names.
 * Without a dot it is parts.own. */
const char *name_after_dots(struct name_parts parts);
/* The class or namespace in a demangled name, or "". The caller frees it. */
char *name_class(const char *name);
/* The same in Python, JavaScript or Java. In native code a dot may start a clone's suffix. */
char *name_dotted_class(const char *name);
/* The name with "..." for its template arguments, and if it is still longer than `length` for its
 * parameters too. A name that is short enough stays whole. The caller frees it. */
char *name_brief(const char *name, size_t length);
/* The name without what changes from build to build: .isra.0, [clone .cold], Rust's hashes, symbol
 * versions. The caller frees it. */
char *name_stable(const char *name);
/* An object's file name without its version or hash: "libssl" of /lib/libssl.so.3. Likewise. */
char *name_stable_object(const char *path);
/* Whether this is Callgrind's name for the inner levels of a recursion, such as f'2. */
bool name_is_nested(const char *name);
/* Whether `pattern` has a * or ?, and matches all of name. */
bool name_matches(const char *name, const char *pattern);
/* Whether `typed` is in name, in either letter case, or matches all of it with * and ?. */
bool name_contains(const char *name, const char *typed);

/* Sets marks[function] for each present function that fits `typed` best, and returns how many do.
 * From best to worst: the whole name, the name without parameters and clone suffix, the same
 * without its class, a pattern, and (if `loosely`) any part. OBJECT:NAME and FILE:NAME narrow the
 * choice. */
size_t name_mark_functions(const struct analysis *a, const char *typed, bool loosely, bool *marks);
/* The one function meant. Among a function's clones that is the costliest; if different functions
 * fit, the error lists them. Where those all have one name, it is EEXIST and *out is the costliest.
 */
int name_find_function(const struct analysis *a, const char *typed, uint32_t *out,
                       struct error *err);
/* Whether two functions with different names were compiled from the same one. */
bool name_are_clones(const struct profile *p, uint32_t one, uint32_t other);
/* How often a function or any of its clones was called, other than by another of them. */
int64_t name_calls_with_clones(const struct analysis *a, uint32_t function);
/* Whether `typed` is the path, its last components, or a pattern for it or its file name. */
bool name_is_file(const char *path, const char *typed);
/* Whether `typed` is the object's path, its file name up to a dot or dash, or a pattern for either.
 */
bool name_is_object(const char *path, const char *typed);
/* Sets marks[function] for every function of those objects, and returns how many objects fit. */
size_t name_mark_objects(const struct profile *p, const char *typed, bool *marks);

#endif
