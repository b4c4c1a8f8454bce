/* caches.h - the geometry of simulated caches: as typed, the host's, and the fixed one. */
#ifndef SCHEMA_OPTIONS_CACHES_H
#define SCHEMA_OPTIONS_CACHES_H

#include "common/error.h"
#include "schema/profile/events.h"

/* Reads "size,ways,line". One that cannot be simulated is refused with the nearest that can. */
int caches_parse(const char *text, struct cache_geometry *out, struct error *err);
/* The valid geometry nearest to g, which is g itself if it is valid. */
struct cache_geometry caches_nearest(struct cache_geometry g);
/* The same on every machine. */
struct cache_geometry caches_fixed(enum cache_level level);
/* Nearest to that of this machine; the fixed one where the kernel does not tell. */
struct cache_geometry caches_of_host(enum cache_level level);

#endif
