/* pending.h: rows that the executor has inserted, and that have no place yet.
 *
 * The executor adds a row's index entries as soon as the access method returns. A row that waits in
 * a load gets a reserved TID, which the table's indexes are made to ignore. Whoever stores the row
 * adds its entries. */
#ifndef DAMSON_PENDING_H
#define DAMSON_PENDING_H

#include "executor/tuptable.h"
#include "utils/relcache.h"

/* Call from the insert callback each time, since an invalidation undoes it. */
void damson_set_pending(Relation table, TupleTableSlot **slots, int count);

/* Whether rows inserted into this table can do without a TID until their statement ends. */
bool damson_rows_can_wait(Relation table);

#endif
