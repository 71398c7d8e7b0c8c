/* recursion.h: runs a recursive WITH query a step at a time. Each step is a query of its own, so the
 * engine does its joins on the nodes that hold the rows. Backend thread only. */
#ifndef DAMSON_RECURSION_H
#define DAMSON_RECURSION_H

#include "nodes/execnodes.h"

/* Whether the query only picks columns of the last of its WITH queries, which is recursive. */
bool damson_is_recursion(const Query *query);

/* Appends the rows of such a query to `rows`. */
void damson_run_recursion(const Query *query, const EState *statement, Tuplestorestate *rows);

#endif
