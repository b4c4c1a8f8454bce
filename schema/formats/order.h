/* order.h - the order in which writers visit rows: by function, address, file, line and inlining.
 */
#ifndef SCHEMA_FORMATS_ORDER_H
#define SCHEMA_FORMATS_ORDER_H

#include "schema/profile/profile.h"

int position_compare(const struct profile_position *a, const struct profile_position *b);
/* The row numbers, in order, of a part's self costs, calls or jumps. The caller frees them. */
uint32_t *rows_in_order(const struct profile *p, const struct table *t);

#endif
