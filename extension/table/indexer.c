#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/index.h"
#include "executor/executor.h"
#include "utils/rel.h"

#include "compat/calls.h"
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
    if (ExecInsertIndexTuples(indexer->target, slot, indexer->state, false, false, NULL, NIL,
                              false))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("cannot defer a constraint of table \"%s\" in a bulk write",
                       RelationGetRelationName(indexer->target->ri_RelationDesc)));
    MemoryContextSwitchTo(caller);
    ResetPerTupleExprContext(indexer->state);
}

static void add_unchecked(DamsonIndexer *indexer, TupleTableSlot *slot)
{
    const ResultRelInfo *target = indexer->target;
    ExprContext *row = GetPerTupleExprContext(indexer->state);
    MemoryContext caller = MemoryContextSwitchTo(row->ecxt_per_tuple_memory);
    row->ecxt_scantuple = slot;
    for (int at = 0; at < target->ri_NumIndices; at++) {
        IndexInfo *info = target->ri_IndexRelationInfo[at];
        if (!info->ii_ReadyForInserts)
            continue;
        if (info->ii_PredicateState == NULL)
            info->ii_PredicateState = ExecPrepareQual(info->ii_Predicate, indexer->state);
        if (!ExecQual(info->ii_PredicateState, row))
            continue;
        Datum values[INDEX_MAX_KEYS];
        bool nulls[INDEX_MAX_KEYS];
        FormIndexDatum(info, slot, indexer->state, values, nulls);
        index_insert(target->ri_IndexRelationDescs[at], values, nulls, &slot->tts_tid,
                     target->ri_RelationDesc, UNIQUE_CHECK_NO, false, info);
    }
    MemoryContextSwitchTo(caller);
    ResetExprContext(row);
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

void damson_index_stripe(Relation table, const DamsonEntry *entry, bool has_checked_keys)
{
    DamsonIndexer *indexer = damson_indexer_begin(table);
    if (indexer == NULL)
        return;
    DamsonVisibleStripe stripe = {.file = damson_entry_file(entry), .first_row = entry->first_row};
    Bitmapset *used = RelationGetIndexAttrBitmap(table, INDEX_ATTR_BITMAP_HOT_BLOCKING);
    DamsonStripeRows *rows =
        damson_stripe_rows_begin(table, &stripe, damson_unused_columns(table, used), false);
    TupleTableSlot *slot = MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsVirtual);
    while (damson_stripe_rows_next(rows, slot))
        (has_checked_keys ? add_unchecked : damson_index_row)(indexer, slot);
    ExecDropSingleTupleTableSlot(slot);
    damson_stripe_rows_end(rows);
    damson_indexer_end(indexer);
}
