/* lookup.h: when an index beats the engine.
 *
 * The engine scans a row in about the time that a thousandth of an index fetch takes, and needs
 * threads to start. So an index is for few rows, and for those it always wins. */
#ifndef DAMSON_LOOKUP_H
#define DAMSON_LOOKUP_H

#include "nodes/pathnodes.h"

bool damson_has_indexes(Oid table);

/* For get_relation_info_hook: leaves a Damson table's indexes only their plain scans. */
void damson_limit_indexes(Oid table, RelOptInfo *relation);

/* The table's scans by ctid, and its index scans that fetch few rows. Empties its path list. */
List *damson_lookup_paths(PlannerInfo *root, RelOptInfo *relation, bool with_indexes);

/* Whether one of them needs no values from an outer row. */
bool damson_has_direct_lookup(const List *lookups);

#endif
