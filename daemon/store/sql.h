/* sql.h - the SQL that both stores share. Text enters a statement only through sql_text(). */
#ifndef DAEMON_STORE_SQL_H
#define DAEMON_STORE_SQL_H

#include "daemon/store/store.h"

enum sql_dialect { SQL_SQLITE, SQL_CLICKHOUSE };

struct sql {
    enum sql_dialect dialect;
    struct buffer text;
};

#define sql_add(sql, ...) buffer_printf(&(sql)->text, __VA_ARGS__)
/* Appends `before`, and then value as a literal. */
void sql_text(struct sql *sql, const char *before, const char *value);
/* Appends " AND ..." for each condition of the query but its labels, which the stores keep in their
 * own ways. `end_ns` is the column by which time is best searched. */
void sql_conditions(struct sql *sql, const struct store_query *query, const char *end_ns);
/* The same for subtotals, of the conditions that they have columns for. */
void sql_subtotal_conditions(struct sql *sql, const struct store_query *query);
/* Appends ORDER BY and LIMIT. */
void sql_order(struct sql *sql, const struct store_query *query, const char *end_ns,
               const char *stored_ns);

#endif
