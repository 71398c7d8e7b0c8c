/* nested_query.h: queries that users' code runs on a segment. */
#ifndef DAMSON_NESTED_QUERY_H
#define DAMSON_NESTED_QUERY_H

#include "executor/execdesc.h"

/* Immutable functions are called on the segments. PostgreSQL lets one read and write tables all the
 * same. There it would find only a part of their rows, or none, and so would the policies and views
 * that guard them. What it wrote would miss its segment and its triggers. Raises instead. */
void damson_check_nested_query(const QueryDesc *query);

/* For the replay that begins. The segment's heap tables are empty, which is harmless only to a
 * statement that computes nothing for a row. */
void damson_let_replay_read_heaps(bool may_read);

#endif
