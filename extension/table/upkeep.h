/* upkeep.h: the whole job for a table that this node stores, which takes many transactions.
 *
 * Like PostgreSQL's vacuum(), these functions commit the transaction that they are called in, and
 * return in a new one. What must outlive that goes in PortalContext. */
#ifndef DAMSON_UPKEEP_H
#define DAMSON_UPKEEP_H

#include "commands/vacuum.h"

#include "table/survey.h"

/* Begins one at READ COMMITTED, without a snapshot. */
void damson_next_transaction(void);

/* Seals, compacts and folds, unless the table is gone or writers keep it busy. Of the options, it
 * heeds VACOPT_SKIP_LOCKED and VACOPT_VERBOSE. Returns whether any row or stripe has gone.
 * Up to PostgreSQL 16, index expressions run on `search_path`, or on the session's if it is NULL.
 */
bool damson_move_rows(Oid relid, DamsonEffort effort, bits32 options, const char *search_path);

/* PostgreSQL's lazy VACUUM of the table and its TOAST table. */
void damson_vacuum_lazily(Oid relid, VacuumParams parameters);

#endif
