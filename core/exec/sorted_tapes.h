/* sorted_tapes.h: writes sorted rows to tapes, and merges such tapes.
 *
 * Ownership: a merge borrows its arenas from the operator, and drops its tapes when it is closed.
 * Threads:   a merge belongs to one worker. Any call spoils its scratch arena and its columns. */
#ifndef DM_SORTED_TAPES_H
#define DM_SORTED_TAPES_H

#include "exec/ordering.h"
#include "exec/tape.h"

typedef DM_LIST(DmTape) DmTapes;
typedef struct DmTapeMerge DmTapeMerge;

/* Merges sorted runs, which it uses up. It may stop once it has written `needed_rows`. */
DmTape dm_write_runs(const DmOrdering *ordering, DmOperator *op, DmWorker *worker, DmRun *runs,
                     uint32_t run_count, uint64_t needed_rows);

/* If reading all the tapes at once would take more than `room_bytes`, some are merged first. */
DmTapeMerge *dm_tape_merge_open(DmOrdering *ordering, DmOperator *op, DmWorker *worker,
                                DmTapes tapes, uint64_t room_bytes);

/* Lists up to a batch of rows, which are valid until the next call. Returns 0 at the end, or if the
 * operator's rows are no longer wanted. */
uint32_t dm_tape_merge_take(DmTapeMerge *merge, char **rows);

void dm_tape_merge_close(DmTapeMerge *merge);

#endif
