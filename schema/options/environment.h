/* environment.h - the environment of a program that livegrind starts. Each is an array of
 * "NAME=VALUE" that ends with NULL. */
#ifndef SCHEMA_OPTIONS_ENVIRONMENT_H
#define SCHEMA_OPTIONS_ENVIRONMENT_H

#include "schema/options/options.h"

/* Carries out --clean-env and --env on this process's own. */
void environment_apply(const struct options *o);
/* The variables that choose the locale, which changes what string and sorting routines cost; or
 * "C". The caller frees it. */
char *environment_locale(char *const *entries);

#endif
