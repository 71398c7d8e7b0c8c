/* planner.h: what the translator needs from parts of PostgreSQL that change between versions. */
#ifndef DAMSON_COMPAT_PLANNER_H
#define DAMSON_COMPAT_PLANNER_H

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

/* Whether text sorts under the collation as its bytes do. */
bool damson_collation_is_byte_order(Oid collation);

/* Replaces the columns of joins by the expressions that they stand for. */
Node *damson_flatten_join_columns(Query *query, Node *expr);

/* Makes `query` check the privileges that `table` asks for, without reading it. */
void damson_add_privilege_check(Query *query, const RangeTblEntry *table);

/* Reads a locked table without a privilege, as a partition is read. `parent` may be NULL. */
RangeTblEntry *damson_unchecked_entry(Oid table, const RangeTblEntry *parent);

/* Says that no other window node is above this one. */
void damson_mark_last_window(WindowAgg *plan);

/* Raises unless the current user may execute the function. */
void damson_check_function_privilege(Oid function);

#endif
