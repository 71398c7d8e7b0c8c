/* shape.h: what the catalog says about a table that matters to its shadow. Results are palloc'd. */
#ifndef DAMSON_REWRITE_SHAPE_H
#define DAMSON_REWRITE_SHAPE_H

#include "rewrite/plan.h"

/* Lists of DamsonDefinition. The checks are the validated ones, but for those among `known`. */
List *damson_index_definitions(Relation table);
List *damson_check_definitions(Relation table, const List *known);

/* Whether one of those checks refers to the row as a whole. */
bool damson_checks_whole_row(Relation table, const List *known);

/* The OIDs of the validated check constraints. */
List *damson_validated_checks(Relation table);

/* A hash of the table's name, columns, placement, indexes and checks. The caller has locked it. */
uint64 damson_table_shape(Oid relid);

#endif
