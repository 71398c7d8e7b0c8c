/* modify.c: hands batches of changes to the host, which alone may write.
 *
 * A Split Update changes a row in place if its new key still belongs to this segment. Otherwise it
 * deletes the row, and passes the new version on only if the delete took effect, so that a row
 * which a join matched twice is still inserted once. */
#include "exec/operators.h"
#include "plan/row_id.h"
#include "vector/placement.h"

typedef struct {
    DmOperator base;
    uint32_t segment;
} Modify;

/* On another segment, a row's place would name some other row. */
static void check_rows_are_home(const Modify *modify, const DmVector *row_ids, uint32_t count)
{
    for (uint32_t row = 0; row < count; row++) {
        if (dm_row_segment(((const int64_t *) row_ids->values)[row]) != modify->segment)
            dm_raise(DM_INTERNAL_ERROR, "plan changes a row on a segment that does not hold it");
    }
}

/* Returns a flag for each selected row that says whether it was changed. */
static const uint8_t *apply(DmOperator *op, DmWorker *worker, DmAction action, DmVector *args,
                            const DmRow *selection, uint32_t count)
{
    DmArena *scratch = &dm_local(op, worker)->scratch;
    uint32_t arg_count = op->node->values.count;
    DmVector *selected = selection ? DM_ARRAY(scratch, DmVector, arg_count) : args;
    for (uint32_t arg = 0; selection && arg < arg_count; arg++)
        selected[arg] = dm_vector_gather(&args[arg], selection, count, scratch);
    if (action != DM_INSERT && op->node->spread == DM_PARTITIONED)
        check_rows_are_home((Modify *) op, selected, count);
    return dm_ask_host(worker, (DmHostRequest){.task = DM_HOST_WRITE,
                                               .node = op->node,
                                               .action = action,
                                               .args = selected,
                                               .count = count,
                                               .arena = scratch})
        .values;
}

static void push_split(DmOperator *op, DmWorker *worker, uint32_t count)
{
    DmArena *scratch = dm_fresh_scratch(op, worker);
    DmVector *args = dm_eval_all(worker, op->node->values, count, scratch);
    uint64_t *hashes = DM_ARRAY(scratch, uint64_t, count);
    DmRow *rows[2] = {DM_ARRAY(scratch, DmRow, count), DM_ARRAY(scratch, DmRow, count)};
    uint32_t counts[2] = {0, 0}; /* of those that stay, and those that leave */
    dm_placement_hash(dm_eval_all(worker, op->node->keys, count, scratch), op->node->keys.count,
                      count, hashes);
    for (uint32_t row = 0; row < count; row++) {
        bool leaves = dm_placement_segment(hashes[row], dm_table_segments(op->plan, op->node)) !=
                      ((Modify *) op)->segment;
        rows[leaves][counts[leaves]++] = (DmRow) row;
    }
    if (counts[0] > 0)
        apply(op, worker, DM_UPDATE, args, rows[0], counts[0]);
    if (counts[1] == 0)
        return;
    const uint8_t *deleted = apply(op, worker, DM_SPLIT_UPDATE, args, rows[1], counts[1]);
    uint32_t leaving = 0;
    for (uint32_t at = 0; at < counts[1]; at++) {
        rows[1][leaving] = rows[1][at];
        leaving += deleted[at];
    }
    DM_EACH (column, op->node->outputs)
        worker->columns[*column] =
            dm_vector_gather(&worker->columns[*column], rows[1], leaving, scratch);
    dm_emit(op, worker, leaving);
}

static void push_changes(DmOperator *op, DmWorker *worker, uint32_t count)
{
    DmVector *args = dm_eval_all(worker, op->node->values, count, dm_fresh_scratch(op, worker));
    const uint8_t *changed = apply(op, worker, op->node->action, args, NULL, count);
    for (uint32_t row = 0; row < count; row++)
        dm_local(op, worker)->counters.rows += changed[row];
}

void dm_compile_modify(DmSite site, const DmNode *node)
{
    Modify *modify = dm_operator_create(site, node, sizeof *modify);
    modify->base.push = node->action == DM_SPLIT_UPDATE ? push_split : push_changes;
    modify->segment = (uint32_t) site.config->segment;
    dm_compile(dm_site_below(site, &modify->base), node->inputs.items[0]);
}
