/* commands.h - what is kept of the command lines in a profile. */
#ifndef SCHEMA_PROFILE_COMMANDS_H
#define SCHEMA_PROFILE_COMMANDS_H

#include "schema/profile/profile.h"

/* Each returns whether it changed anything. */
bool profile_mask_secrets(struct profile *p);
bool profile_drop_arguments(struct profile *p);

#endif
