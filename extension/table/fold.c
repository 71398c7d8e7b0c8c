#include "postgres.h"

#include "storage/procarray.h"
#include "utils/rel.h"

#include "table/fold.h"
#include "table/marks.h"
#include "table/stripe_files.h"
#include "table/survey.h"

typedef struct {
    TransactionId horizon;
    TransactionId newest;
    uint32 count;
    bool is_unsettled;
    uint64 rows[DAMSON_BLOCK_WORDS];
} Fold;

static void add_to_fold(void *state, const DamsonMark *mark, uint64 block_start, const uint64 *rows)
{
    Fold *fold = state;
    fold->count++;
    fold->is_unsettled |= !damson_is_settled(mark->stamp, fold->horizon);
    if (TransactionIdIsNormal(mark->stamp.xid) &&
        TransactionIdFollows(mark->stamp.xid, fold->newest))
        fold->newest = mark->stamp.xid;
    for (int at = 0; at < DAMSON_BLOCK_WORDS; at++)
        fold->rows[at] |= rows[at];
}

/* The horizon need not cover a standby's snapshots. */
static void fold_block(Relation table, uint64 first, TransactionId horizon)
{
    Fold fold = {.horizon = horizon};
    DamsonMark mark = {.kind = DAMSON_MARK_DELETE,
                       .mode = LockTupleExclusive,
                       .stamp.command = DAMSON_FROZEN_COMMAND};
    damson_lock_cold_block(table, first);
    damson_visit_marks(table, first, first, NULL, add_to_fold, &fold);
    if (fold.count > 1 && !fold.is_unsettled) {
        damson_remove_marks(table, first, first);
        if (RelationIsPermanent(table))
            damson_log_conflict(fold.newest);
        damson_add_batch_mark(table, first, fold.rows, &mark);
    }
    damson_unlock_cold_block(table, first);
}

void damson_fold_marks(Relation table, const DamsonEntry *stripe)
{
    TransactionId horizon = GetOldestNonRemovableTransactionId(table);
    for (uint64 row = 0; row < stripe->rows; row += DAMSON_COLD_ROWS_PER_BLOCK)
        fold_block(table, stripe->first_row + row, horizon);
}
