/* constraints.h: the indexes and constraints that a table's placement can enforce.
 *
 * They are checked in the catalog, once made, because many statements can make one. */
#ifndef DAMSON_CONSTRAINTS_H
#define DAMSON_CONSTRAINTS_H

#include "catalog/objectaddress.h"

#include "catalog/placement.h"

/* Any new relation or constraint, or the table of a new default. It may be gone again. */
void damson_check_new_object(const ObjectAddress *object);

/* For a table that is about to become a Damson table. */
void damson_check_existing_constraints(Relation table, const DamsonPlacement *placement);

void damson_check_unique_indexes(Relation table, const DamsonPlacement *placement);

#endif
