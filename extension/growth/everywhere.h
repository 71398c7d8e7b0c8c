/* everywhere.h: questions to this server's databases. A background worker asks the others. */
#ifndef DAMSON_EVERYWHERE_H
#define DAMSON_EVERYWHERE_H

#include "nodes/pg_list.h"

/* The first column of the rows in the current database, as strings. It sees all that has
 * committed, at any isolation level. */
List *damson_ask_here(const char *sql);

/* The first value of the first row that any database returns, or NULL. `sql` runs as the superuser,
 * in transactions of its own, and must wait for no lock that the caller holds. */
char *damson_ask_every_database(const char *sql);

#endif
