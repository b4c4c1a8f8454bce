/* program.h - which of a profile's objects is the program, and not a library. */
#ifndef SCHEMA_ANALYSIS_PROGRAM_H
#define SCHEMA_ANALYSIS_PROGRAM_H

#include "schema/profile/profile.h"

/* The object that the command names. A command may be a link, a script or a title, so failing that
 * it is the first that is not named like a library, or the first of all. 0 if there is none. */
uint32_t program_object(const struct profile *p);

#endif
