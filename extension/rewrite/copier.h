/* copier.h: one node's part in a round (round.h). These are errands. A transaction has one round
 * open at a time, and an abort of the savepoint that began it drops it. */
#ifndef DAMSON_REWRITE_COPIER_H
#define DAMSON_REWRITE_COPIER_H

#include "rewrite/errand.h"
#include "rewrite/read.h"

/* Gives the number of rows that the log names, as a uint64. */
void damson_count_changes(DamsonErrand *errand);

typedef struct {
    int64 added_rows;    /* about how many of the rows that were added to copy */
    int64 backfill_rows; /* likewise, of those from the bookmark on. One of the two is 0 */
    DamsonBookmark bookmark;
} DamsonTaking;

/* Followed by the DamsonRowBlocks of the rows whose copies are stale. */
typedef struct {
    DamsonBookmark bookmark;
    uint64 has_rows_to_copy;
} DamsonTaken;

/* From a DamsonTaking to a DamsonTaken. */
void damson_take_changes(DamsonErrand *errand);

/* Takes DamsonRowBlocks. */
void damson_delete_stale_copies(DamsonErrand *errand);

/* Followed by parcels for other nodes (deal.h). */
typedef struct {
    uint64 rows;
    uint64 has_more;
} DamsonCopied;

/* Copies some of the rows that were taken, and gives a DamsonCopied. */
void damson_copy_rows(DamsonErrand *errand);

/* The same for a parcel of the table's rows, if the plan converts on the coordinator. */
void damson_convert_rows(DamsonErrand *errand);

/* Takes a parcel of the shadow's rows. */
void damson_store_copies(DamsonErrand *errand);

/* For each node that has copied, converted or stored. */
void damson_finish_round(DamsonErrand *errand);

#endif
