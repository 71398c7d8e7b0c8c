/* index_fetch.h: the access method's callbacks for an index that holds hot and cold TIDs. */
#ifndef DAMSON_INDEX_FETCH_H
#define DAMSON_INDEX_FETCH_H

#include "access/tableam.h"
#include "executor/execdesc.h"

/* The state is the heap's, whose callbacks reset and end it. */
IndexFetchTableData *damson_index_fetch_begin(Relation table);
bool damson_index_fetch(IndexFetchTableData *fetch, ItemPointer tid, Snapshot snapshot,
                        TupleTableSlot *slot, bool *call_again, bool *all_dead);

TransactionId damson_find_deletable_entries(Relation table, TM_IndexDeleteOp *deletion);

/* Call once a query has started. If it is just a lookup, it will read only the columns it uses. */
void damson_narrow_lookup(const QueryDesc *query);

#endif
