/* segment_id.h: damson.segment_id(), which is a column in the guise of a function.
 *
 * Before planning, each call becomes damson._segment_of(ctid). PostgreSQL's executor can evaluate
 * that, since a shell TID names its segment, and the translator turns it into a column. */
#ifndef DAMSON_SEGMENT_ID_H
#define DAMSON_SEGMENT_ID_H

#include "nodes/parsenodes.h"

/* Edits the query and its subqueries. Raises if a call has no single table to refer to. */
void damson_resolve_segment_ids(Query *query);

/* A copy with an integer ctid in place of each resolved call, outside subqueries. */
Node *damson_segment_ids_as_columns(Node *expr);

#endif
