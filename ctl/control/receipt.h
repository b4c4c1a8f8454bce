/* receipt.h - what an agent says of a dump that it has written. */
#ifndef CTL_CONTROL_RECEIPT_H
#define CTL_CONTROL_RECEIPT_H

#include "common/json.h"

/* Its id or file, the time it covers and the command that shows it. */
void receipt_print(FILE *out, const cJSON *receipt);
/* Says on standard error why the profile is incomplete or empty, if it is. Accepts NULL. */
void receipt_warn(const cJSON *receipt);
/* Fails if the dump is safe but not where it was meant to go. Accepts NULL. */
int receipt_check(const cJSON *receipt, struct error *err);

#endif
