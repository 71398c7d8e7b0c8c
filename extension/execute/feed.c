#include "postgres.h"

#include "executor/executor.h"
#include "executor/tstoreReceiver.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"

#include "execute/feed.h"
#include "execute/inner_query.h"
#include "execute/recursion.h"
#include "execute/scan_batch.h"
#include "translate/program.h"

struct DamsonFeed {
    Tuplestorestate *rows;
    TupleTableSlot *slot;
};

DamsonFeed *damson_feed_begin(const Query *query, const EState *statement)
{
    DamsonFeed *feed = palloc0(sizeof *feed);
    DestReceiver *receiver = CreateDestReceiver(DestTuplestore);
    feed->rows = tuplestore_begin_heap(false, false, work_mem);
    SetTuplestoreDestReceiverParams(receiver, feed->rows, CurrentMemoryContext, false, NULL, NULL);

    feed->slot = MakeSingleTupleTableSlot(ExecTypeFromTL(query->targetList), &TTSOpsMinimalTuple);
    if (damson_is_recursion(query))
        damson_run_recursion(query, statement, feed->rows);
    else
        damson_run_inner_plan(damson_plan_inner_query(query, statement), statement, receiver);
    return feed;
}

void damson_feed_read(DamsonFeed *feed, DmHostRequest *request)
{
    DamsonScanBatch *batch =
        damson_scan_batch_begin(request, feed->slot->tts_tupleDescriptor, true);
    while (damson_scan_batch_has_room(batch)) {
        if (!tuplestore_gettupleslot(feed->rows, true, false, feed->slot)) {
            request->pages->next = request->pages->end;
            break;
        }
        damson_scan_batch_add(batch, feed->slot);
    }
    ExecClearTuple(feed->slot);
    damson_scan_batch_end(batch);
}

void damson_feed_end(DamsonFeed *feed)
{
    tuplestore_end(feed->rows);
}

Datum damson_evaluate_by_query(Expr *expr, const EState *statement, bool *is_null)
{
    Query *query = makeNode(Query);
    query->commandType = CMD_SELECT;
    query->canSetTag = query->hasSubLinks = true;
    query->jointree = makeFromExpr(NIL, NULL);
    query->targetList = list_make1(makeTargetEntry(expr, 1, NULL, false));
    DamsonFeed *feed = damson_feed_begin(query, statement);
    tuplestore_gettupleslot(feed->rows, true, true, feed->slot);
    damson_feed_end(feed);
    return slot_getattr(feed->slot, 1, is_null);
}
