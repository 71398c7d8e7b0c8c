/* multiply.c: the operators that make several rows of one: expand and unnest. */
#include "exec/operators.h"

/* Emitting may change any of the worker's columns. */
static const DmVector *save_input(const DmOperator *op, const DmWorker *worker, DmArena *arena)
{
    DmColumnList columns = op->node->inputs.items[0]->outputs;
    DmVector *saved = DM_ARRAY(arena, DmVector, columns.count);
    for (uint32_t at = 0; at < columns.count; at++)
        saved[at] = worker->columns[columns.items[at]];
    return saved;
}

static void push_expand(DmOperator *op, DmWorker *worker, uint32_t count)
{
    DmColumnList columns = op->node->inputs.items[0]->outputs;
    const DmVector *input = save_input(op, worker, dm_fresh_input_arena(op, worker));
    for (uint32_t copy = 0; copy < op->node->source && dm_is_wanted(op); copy++) {
        DmEvaluator evaluator = dm_evaluator(worker, dm_fresh_scratch(op, worker));
        for (uint32_t at = 0; at < columns.count; at++)
            worker->columns[columns.items[at]] = input[at];
        DM_EACH (definition, op->node->defines)
            worker->columns[definition->column] =
                dm_eval(&evaluator, definition->args.items[copy], NULL, count);
        dm_emit(op, worker, count);
    }
}

void dm_compile_expand(DmSite site, const DmNode *node)
{
    DmOperator *op = dm_operator_create(site, node, sizeof *op);
    op->push = push_expand;
    dm_compile(dm_site_below(site, op), node->inputs.items[0]);
}

static void emit_answer(DmOperator *op, DmWorker *worker, const DmVector *input,
                        const DmHostRows *answer)
{
    DmColumnList columns = op->node->inputs.items[0]->outputs;
    for (uint32_t first = 0; first < answer->count && dm_is_wanted(op); first += DM_BATCH_ROWS) {
        uint32_t count = DM_MIN(answer->count - first, DM_BATCH_ROWS);
        DmArena *scratch = dm_fresh_scratch(op, worker);
        for (uint32_t at = 0; at < columns.count; at++) {
            if (dm_columns_contain(op->node->outputs, columns.items[at]))
                worker->columns[columns.items[at]] =
                    dm_vector_gather(&input[at], answer->origins + first, count, scratch);
        }
        DM_EACH (definition, op->node->defines)
            worker->columns[definition->column] =
                dm_vector_skip(&answer->vectors[definition->source], first);
        dm_emit(op, worker, count);
    }
}

static void push_unnest(DmOperator *op, DmWorker *worker, uint32_t count)
{
    DmArena *arena = dm_fresh_input_arena(op, worker);
    DmArena *answers = &dm_local(op, worker)->kept;
    const DmVector *input = save_input(op, worker, arena);
    const DmVector *args = dm_eval_all(worker, op->node->values, count, arena);
    DmHostRows answer = {0};
    while (answer.next_origin < count && dm_is_wanted(op)) {
        dm_arena_reset(answers);
        dm_ask_host(worker, (DmHostRequest){.task = DM_HOST_STAGE,
                                            .node = op->node,
                                            .rows = &answer,
                                            .args = args,
                                            .count = count,
                                            .arena = answers});
        emit_answer(op, worker, input, &answer);
    }
}

void dm_compile_unnest(DmSite site, const DmNode *node)
{
    DmOperator *op = dm_operator_create(site, node, sizeof *op);
    op->push = push_unnest;
    dm_compile(dm_site_below(site, op), node->inputs.items[0]);
}
