/* sizes.h: makes pg_relation_size and its relatives count stripes and segments.
 *
 * PostgreSQL's functions look at files on this node, and have no hook. So the planner replaces each
 * call by one of ours, which adds to their answer. */
#ifndef DAMSON_SIZES_H
#define DAMSON_SIZES_H

#include "lib/stringinfo.h"
#include "nodes/parsenodes.h"

/* In place. Does nothing in a database without the extension. */
void damson_redirect_size_calls(Query *query);

/* Whether it is an SQL function that may hold such a call, and so must not be inlined. */
bool damson_function_asks_size(Oid function);

/* A DamsonRequestHandler. */
void damson_answer_size(const char *payload, size_t payload_bytes, StringInfo reply);

#endif
