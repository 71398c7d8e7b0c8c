/* privileges.h: range table entries with what they ask to have checked. In 15 that is part of the
 * entry. Since 16 it is in a list of the entry's query, so an entry cannot just be copied. */
#ifndef DAMSON_PRIVILEGES_H
#define DAMSON_PRIVILEGES_H

#include "nodes/parsenodes.h"
#include "storage/lockdefs.h"

/* Appends a copy of an entry of `from` to the range table of `to`, and returns it. */
RangeTblEntry *damson_copy_entry(Query *to, const Query *from, const RangeTblEntry *entry);

/* Makes `to` check the privileges on all tables and views in `from`, without reading them. */
void damson_add_privilege_checks(Query *to, Query *from);

/* For a part of a statement whose privileges were checked when it started. */
void damson_drop_privilege_checks(Query *query);

/* Whose privileges count for a table of `query`, if not the current user's. */
Oid damson_checked_user(const Query *query, const RangeTblEntry *table);

/* A SELECT that so far has only a range table, with one locked table and no privilege to check, as
 * a partition has none. `user` picks a user mapping. `alias` may be NULL. */
Query *damson_unchecked_query(Oid table, LOCKMODE lock, const char *alias, Oid user);

/* For a finished plan, which then locks the table and checks nothing. */
RangeTblEntry *damson_entry_to_lock(Oid table);

/* Raises unless the current user may execute the function. */
void damson_check_function_privilege(Oid function);

#endif
