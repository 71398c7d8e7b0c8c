#include "postgres.h"

#include "access/sysattr.h"
#include "executor/executor.h"
#include "utils/rel.h"

#include "table/indexer.h"
#include "table/stripe_rows.h"

struct DamsonIndexer {
    EState *state; /* its memory holds the indexer */
    ResultRelInfo *target;
};

DamsonIndexer *damson_indexer_begin(Relation table)
{
    if (!table->rd_rel->relhasindex)
        return NULL;
    damson_side_lock_for_index(table);
    EState *state = CreateExecutorState();
    MemoryContext caller = MemoryContextSwitchTo(state->es_query_cxt);
    DamsonIndexer *indexer = palloc(sizeof *indexer);
    *indexer = (DamsonIndexer){.state = state, .target = makeNode(ResultRelInfo)};
    InitResultRelInfo(indexer->target, table, 0, NULL, 0);
    ExecOpenIndices(indexer->target, false);
    MemoryContextSwitchTo(caller);
    return indexer;
}

/* Only a trigger could check a deferrable key later, and rows that need one do not come here. */
void damson_index_row(DamsonIndexer *indexer, TupleTableSlot *slot)
{
    if (indexer == NULL)
        return;
    MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(indexer->state));
    if (ExecInsertIndexTuples(indexer->target, slot, indexer->state, false, false, NULL, NIL))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("cannot defer a constraint of table \"%s\" in a bulk write",
                       RelationGetRelationName(indexer->target->ri_RelationDesc)));
    MemoryContextSwitchTo(caller);
    ResetPerTupleExprContext(indexer->state);
}

void damson_indexer_end(DamsonIndexer *indexer)
{
    if (indexer == NULL)
        return;
    ExecCloseIndices(indexer->target);
    FreeExecutorState(indexer->state);
}

Bitmapset *damson_unused_columns(Relation table, const Bitmapset *used)
{
    Bitmapset *unused = NULL;
    if (bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, used))
        return NULL;
    for (int number = 1; number <= RelationGetNumberOfAttributes(table); number++)
        if (!bms_is_member(number - FirstLowInvalidHeapAttributeNumber, used))
            unused = bms_add_member(unused, number);
    return unused;
}

void damson_index_stripe(Relation table, const DamsonEntry *entry)
{
    DamsonIndexer *indexer = damson_indexer_begin(table);
    if (indexer == NULL)
        return;
    DamsonVisibleStripe stripe = {.file = damson_entry_file(entry), .first_row = entry->first_row};
    Bitmapset *used = RelationGetIndexAttrBitmap(table, INDEX_ATTR_BITMAP_ALL);
    DamsonStripeRows *rows =
        damson_stripe_rows_begin(table, &stripe, damson_unused_columns(table, used), false);
    TupleTableSlot *slot = MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsVirtual);
    while (damson_stripe_rows_next(rows, slot))
        damson_index_row(indexer, slot);
    ExecDropSingleTupleTableSlot(slot);
    damson_stripe_rows_end(rows);
    damson_indexer_end(indexer);
}
