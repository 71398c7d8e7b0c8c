/* recursion.h: runs a recursive WITH query a step at a time. Each step is a query of its own, so
 * the engine does its joins on the nodes that hold the rows. Backend thread only. */
#ifndef DAMSON_RECURSION_H
#define DAMSON_RECURSION_H

#include "nodes/execnodes.h"

/* Appends the rows of a query that damson_is_recursion. */
void damson_run_recursion(const Query *query, const EState *statement, Tuplestorestate *rows);

#endif
