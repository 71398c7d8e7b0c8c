/* steps.c: the operators that keep no rows: one row, filter, map, append, number and limit. */
#include "exec/operators.h"

static uint32_t emit_one_row(DmOperator *op, DmWorker *worker)
{
    dm_emit(op, worker, 1);
    return 0;
}

void dm_compile_one_row(DmSite site, const DmNode *node)
{
    static const DmPhaseMethods methods = {.begin = emit_one_row};
    dm_add_phase(site, dm_operator_create(site, node, sizeof(DmOperator)), &methods);
}

void dm_filter_and_emit(DmOperator *op, DmWorker *worker, uint32_t count, DmArena *scratch)
{
    DmEvaluator evaluator = dm_evaluator(worker, scratch);
    DmRow *kept = DM_ARRAY(scratch, DmRow, DM_BATCH_ROWS);
    uint32_t kept_count = count;
    DM_EACH (condition, op->node->conditions) {
        kept_count =
            dm_select(&evaluator, *condition, kept_count < count ? kept : NULL, kept_count, kept);
        if (kept_count == 0)
            break;
    }
    dm_local(op, worker)->counters.removed_rows += count - kept_count;
    if (kept_count == 0)
        return;
    if (kept_count < count) {
        DM_EACH (column, op->node->outputs)
            worker->columns[*column] =
                dm_vector_gather(&worker->columns[*column], kept, kept_count, scratch);
    }
    dm_emit(op, worker, kept_count);
}

static void push_filter(DmOperator *op, DmWorker *worker, uint32_t count)
{
    dm_filter_and_emit(op, worker, count, dm_fresh_scratch(op, worker));
}

void dm_compile_filter(DmSite site, const DmNode *node)
{
    DmOperator *op = dm_operator_create(site, node, sizeof *op);
    op->push = push_filter;
    dm_compile(dm_site_below(site, op), node->inputs.items[0]);
}

/* Also serves one input of an append. */
typedef struct {
    DmOperator base;
    uint32_t position; /* of the definitions' argument to evaluate */
} Map;

static void push_map(DmOperator *op, DmWorker *worker, uint32_t count)
{
    DmEvaluator evaluator = dm_evaluator(worker, dm_fresh_scratch(op, worker));
    DM_EACH (definition, op->node->defines)
        worker->columns[definition->column] =
            dm_eval(&evaluator, definition->args.items[((Map *) op)->position], NULL, count);
    dm_emit(op, worker, count);
}

void dm_compile_map(DmSite site, const DmNode *node)
{
    for (uint32_t position = 0; position < node->inputs.count; position++) {
        Map *map = dm_operator_create(site, node, sizeof *map);
        map->base.push = push_map;
        map->position = position;
        dm_compile(dm_site_below(site, &map->base), node->inputs.items[position]);
    }
}

/* The low bits of a row's number count the node's rows, and the others name the node. */
#define ROW_COUNT_BITS 48

typedef struct {
    DmOperator base;
    _Atomic int64_t next;
} Numbering;

static void push_numbering(DmOperator *op, DmWorker *worker, uint32_t count)
{
    int64_t first = atomic_fetch_add(&((Numbering *) op)->next, count);
    int64_t *numbers = DM_ARRAY(dm_fresh_scratch(op, worker), int64_t, count);
    for (uint32_t row = 0; row < count; row++)
        numbers[row] = first + row;
    DM_EACH (definition, op->node->defines)
        worker->columns[definition->column] =
            (DmVector){.type = DM_TYPE(DM_INT64), .values = numbers};
    dm_emit(op, worker, count);
}

void dm_compile_number(DmSite site, const DmNode *node)
{
    Numbering *numbering = dm_operator_create(site, node, sizeof *numbering);
    numbering->base.push = push_numbering;
    numbering->next = (int64_t) (site.config->segment + 1) << ROW_COUNT_BITS;
    dm_compile(dm_site_below(site, &numbering->base), node->inputs.items[0]);
}

typedef struct {
    DmOperator base;
    DmScope *input_scope;
    uint64_t first; /* the positions to pass on */
    uint64_t end;
    _Atomic uint64_t seen;
} Limit;

static uint64_t count_of(const DmExpr *constant, uint64_t if_absent, const char *sqlstate,
                         const char *clause)
{
    if (!constant || constant->is_null)
        return if_absent;
    if (constant->value.int64 < 0)
        dm_raise(sqlstate, "%s must not be negative", clause);
    return (uint64_t) constant->value.int64;
}

static uint64_t offset_of(const DmNode *node)
{
    return count_of(node->offset, 0, "2201X", "OFFSET");
}

uint64_t dm_rows_needed(const DmNode *node)
{
    uint64_t offset = offset_of(node);
    uint64_t limit = count_of(node->limit, UINT64_MAX, "2201W", "LIMIT");
    return limit == UINT64_MAX || limit == 0 ? limit : offset + limit;
}

/* Sorted rows come from one worker at a time, so their order decides which pass. */
static void push_limit(DmOperator *op, DmWorker *worker, uint32_t count)
{
    Limit *limit = (Limit *) op;
    uint64_t start = atomic_fetch_add(&limit->seen, count);
    uint64_t first = DM_MAX(start, limit->first);
    uint64_t end = DM_MIN(start + count, limit->end);
    if (end == limit->end)
        dm_scope_stop(op->query, limit->input_scope);
    if (first >= end)
        return;
    DM_EACH (column, op->node->outputs)
        worker->columns[*column] =
            dm_vector_skip(&worker->columns[*column], (uint32_t) (first - start));
    dm_emit(op, worker, (uint32_t) (end - first));
}

void dm_compile_limit(DmSite site, const DmNode *node)
{
    Limit *limit = dm_operator_create(site, node, sizeof *limit);
    limit->base.push = push_limit;
    limit->first = node->stage == DM_PARTIAL ? 0 : offset_of(node);
    limit->end = dm_rows_needed(node);
    site.scope = limit->input_scope = dm_scope_create(site, site.scope);
    site.scope->stopped = limit->end == 0;
    dm_compile(dm_site_below(site, &limit->base), node->inputs.items[0]);
}
