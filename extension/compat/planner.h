/* planner.h: what the translator needs from parts of a Query that change between versions. */
#ifndef DAMSON_COMPAT_PLANNER_H
#define DAMSON_COMPAT_PLANNER_H

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

/* Gives one query, in place, the form that it has in 15: a column does not say which outer joins
 * make it NULL, and grouped expressions and virtual columns are written out. Its subqueries keep
 * their own form, since PostgreSQL may have to plan them. Returns NULL, or what has no such form.
 */
const char *damson_flatten_query(Query *query);

/* Whether it uses the whole row of a join that an outer join can make NULL. */
bool damson_has_nullable_join_row(Query *query);

/* Replaces the columns of joins by the expressions that they stand for. The query has no such row.
 */
Node *damson_flatten_join_columns(Query *query, Node *expr);

/* The same value, in a form that simplifying does not merge with an expression around it. */
Node *damson_kept_whole(Node *expr);

/* Where an UPDATE, DELETE or MERGE keeps the condition that joins its target to the rest. */
Node **damson_join_condition(Query *write);

/* Whether it is a MERGE with WHEN NOT MATCHED BY SOURCE. */
bool damson_merges_unmatched_targets(const Query *write);

/* Whether it is a part of an SQL/JSON expression that is no expression by itself. */
bool damson_is_json_clause(const Node *node);

/* Whether it is an SQL/JSON expression or clause. Those have placeholders of their own, and may
 * leave parts of themselves unevaluated. */
bool damson_is_json_syntax(const Node *node);

/* The greatest OID of a type or collation that such a node names. */
Oid damson_newest_object_of_json(const Node *node);

/* Says that no other window node is above this one. */
void damson_mark_last_window(WindowAgg *plan);

#endif
