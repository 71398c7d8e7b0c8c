/* table.h: the table that a load fills. Its name reaches the server only as a parameter, and comes
 * back quoted. Call the first two outside a transaction. */
#ifndef LOAD_TABLE_H
#define LOAD_TABLE_H

#include "load/reader/format.h"
#include "load/session.h"

typedef struct {
    const char *sql_name;
    const char *bare_name;
    Columns columns;
    const char **sql_column_names;
    bool has_late_checks; /* keys or triggers, which may refuse a row after COPY has moved on */
} Table;

/* The table's name as SQL, or NULL. The name is read by SQL's rules, and failing that literally. */
const char *table_find(PGconn *session, const char *name);

/* The same for a table that is to be created. */
const char *table_new_name(PGconn *session, const char *name);

Table table_describe(PGconn *session, const char *sql_name);

#endif
