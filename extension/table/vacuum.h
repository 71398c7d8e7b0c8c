/* vacuum.h: the lazy VACUUM of a Damson table: it frees what is dead, freezes, and writes no row.
 */
#ifndef DAMSON_VACUUM_H
#define DAMSON_VACUUM_H

#include "commands/vacuum.h"

/* The access method's callback. */
void damson_vacuum_table(Relation table, VacuumParams *parameters, BufferAccessStrategy strategy);

typedef struct {
    Oid relid;
    VacuumParams parameters;
} DamsonVacuumed;

/* From now on, appends a DamsonVacuumed to `list` for each table that PostgreSQL has let the user
 * vacuum, in the current memory context. NULL stops that. */
void damson_record_vacuumed(List **list);

/* The side tables, whatever the user's privileges. Skips what is locked. */
void damson_vacuum_side_tables(const VacuumParams *parameters);

#endif
