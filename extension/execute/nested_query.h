/* nested_query.h: queries that a function runs while the engine is calling it. */
#ifndef DAMSON_NESTED_QUERY_H
#define DAMSON_NESTED_QUERY_H

#include "executor/execdesc.h"

/* Immutable functions are called on the segments. PostgreSQL lets one read tables all the same, and
 * there it would find only a part of their rows, or none. Raises instead. */
void damson_check_nested_query(const QueryDesc *query);

#endif
