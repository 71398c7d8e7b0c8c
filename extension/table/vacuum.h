/* vacuum.h: what VACUUM does for Damson tables. */
#ifndef DAMSON_VACUUM_H
#define DAMSON_VACUUM_H

#include "commands/vacuum.h"

void damson_vacuum_table(Relation table, VacuumParams *parameters, BufferAccessStrategy strategy);

/* Removes this database's stripe files that no transaction can need, and the folders of dropped
 * databases. Writes no row, so it may run in a lazy VACUUM. */
void damson_sweep(void);

#endif
