/* placing.h: the placement that an ALTER TABLE asks for, by SET and RESET of a table's options.
 *
 * On a partitioned table they apply to the parent's label and, without ONLY, to all below it. */
#ifndef DAMSON_REWRITE_PLACING_H
#define DAMSON_REWRITE_PLACING_H

#include "nodes/parsenodes.h"

#include "catalog/placement.h"

bool damson_changes_placement(const AlterTableCmd *command);
bool damson_only_places(const AlterTableStmt *statement);

/* One table's options, old and new together. */
typedef struct {
    Oid table;
    List *options;
    int segment_count;
} DamsonPlacing;

/* NIL if the statement has no such option. The caller has locked the table and its partitions. */
List *damson_placings(const AlterTableStmt *statement, Oid table);

/* Checks it against the table's present columns and indexes. */
DamsonPlacement *damson_place(const DamsonPlacing *placing, Relation table);

/* Whether rows that are placed in one way would have to move or be sorted for the other. */
bool damson_must_copy(const DamsonPlacement *before, const DamsonPlacement *after);

#endif
