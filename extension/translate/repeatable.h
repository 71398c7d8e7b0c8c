/* repeatable.h: whether a query could give other rows if it ran again under the same snapshot.
 *
 * The engine's rows come in no fixed order, so far more queries could than on a heap. Where
 * PostgreSQL uses one result in several places, two runs of such a query must not be mixed. */
#ifndef DAMSON_REPEATABLE_H
#define DAMSON_REPEATABLE_H

#include "nodes/parsenodes.h"

bool damson_may_not_repeat(Node *query);

/* The same for what a write reads. Its own expressions do not count: each row has its own call. */
bool damson_sources_may_not_repeat(const Query *write);

/* The same for an expression's subqueries that have one result for all of its rows. */
bool damson_shared_subquery_may_not_repeat(Node *expr);

/* The same for those of the WITH queries that `reader` uses, also through one another. */
bool damson_reads_unrepeatable_cte(Node *reader, List *ctes);

#endif
