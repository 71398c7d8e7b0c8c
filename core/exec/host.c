/* host.c: the workers' side of their dealings with the host's thread: requests and result rows. */
#include "exec/operators.h"
#include "exec/scheduler.h"

#define MOST_QUEUED_BATCHES 8

DmVector dm_ask_host(DmWorker *worker, DmHostRequest request)
{
    DmQuery *query = worker->query;
    int64_t start_ns = dm_begin_span(worker);
    dm_give_up_turn();
    pthread_mutex_lock(&query->lock);
    DmHostRequest **end = &query->requests;
    while (*end)
        end = &(*end)->next;
    *end = &request;
    dm_wake_host(query);
    while (!request.answered && !query->host_is_gone)
        pthread_cond_wait(&query->changed, &query->lock);
    if (!request.answered)
        query->requests = NULL;
    pthread_mutex_unlock(&query->lock);
    if (!request.answered)
        dm_raise(DM_CANCELED, "query was canceled");
    dm_end_span(worker, start_ns, DM_SPAN_HOST, NULL, 0);
    return request.result;
}

static DmVector evaluate_on_host(void *worker, const DmExpr *expr, const DmVector *args,
                                 uint32_t count, DmArena *scratch)
{
    return dm_ask_host(worker, (DmHostRequest){.task = DM_HOST_EVALUATE,
                                               .expr = expr,
                                               .type = expr->type,
                                               .args = args,
                                               .count = count,
                                               .arena = scratch});
}

DmEvaluator dm_evaluator(DmWorker *worker, DmArena *scratch)
{
    return (DmEvaluator){worker->columns, scratch, evaluate_on_host, worker};
}

DmVector *dm_eval_all(DmWorker *worker, DmExprList exprs, uint32_t count, DmArena *scratch)
{
    DmEvaluator evaluator = dm_evaluator(worker, scratch);
    DmVector *vectors = DM_ARRAY(scratch, DmVector, exprs.count);
    for (uint32_t position = 0; position < exprs.count; position++) {
        DmVector values = dm_eval(&evaluator, exprs.items[position], NULL, count);
        vectors[position] = dm_vector_conform(&values, exprs.items[position]->type, count, scratch);
    }
    return vectors;
}

static void queue_rows(DmOperator *op, DmWorker *worker, uint32_t count)
{
    DmQuery *query = op->query;
    const DmColumnList *results = &op->plan->results;
    dm_work_for(worker, NULL);
    pthread_mutex_lock(&query->lock);
    while (query->queued_batches >= MOST_QUEUED_BATCHES)
        dm_sleep(query);
    pthread_mutex_unlock(&query->lock);
    dm_work_for(worker, op);

    /* The batch is made in the operator's arena, which has an owner should this raise. */
    DmArena *arena = &dm_local(op, worker)->kept;
    DmResultBatch *batch = DM_NEW(arena, DmResultBatch);
    batch->count = count;
    batch->vectors = DM_ARRAY(arena, DmVector, results->count);
    for (uint32_t position = 0; position < results->count; position++)
        batch->vectors[position] =
            dm_vector_copy(&worker->columns[results->items[position]], count, arena);
    batch->arena = *arena;
    *arena = (DmArena){.budget = arena->budget};

    pthread_mutex_lock(&query->lock);
    if (query->first_rows)
        query->last_rows->next = batch;
    else
        query->first_rows = batch;
    query->last_rows = batch;
    query->queued_batches++;
    pthread_mutex_unlock(&query->lock);
    dm_wake_host(query);
}

DmOperator *dm_result_sink_create(DmSite site, const DmNode *node)
{
    DmOperator *op = dm_operator_create(site, node, sizeof *op);
    op->push = queue_rows;
    return op;
}
