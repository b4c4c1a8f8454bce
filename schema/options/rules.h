/* rules.h - the rules on functions that can be applied to names and to finished profiles. */
#ifndef SCHEMA_OPTIONS_RULES_H
#define SCHEMA_OPTIONS_RULES_H

#include "schema/options/options.h"
#include "schema/profile/profile.h"

/* The rule's pattern for fnmatch(). The caller frees it. */
char *rule_glob(const struct function_rule *rule);
/* The name of the option that gives such a rule. */
const char *rule_option(const struct function_rule *rule);
bool rule_matches_profile(const struct function_rule *rule, const struct profile *p);

/* Carries out --fn-skip and --obj-skip: a skipped function's cost becomes its caller's, at the
 * call, and its callees become its caller's callees. The call paths make the sums exact. A function
 * that is ever the outermost on a stack has nobody to take its cost, and stays. */
void rules_skip_functions(const struct options *o, struct profile *p);

#endif
