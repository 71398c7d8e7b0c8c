/* writer.h: checks and stores the changes that an engine plan makes on this node.
 *
 * Ownership: a writer lives in the memory context that it began in. Only an abort may abandon it.
 * Threads:   backend thread only. */
#ifndef DAMSON_WRITER_H
#define DAMSON_WRITER_H

#include "lib/stringinfo.h"
#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "exec/query.h"

/* What a plan's writes came to, on one node or on all. */
typedef struct {
    uint64 rows;              /* as the command tag counts them */
    StringInfoData contested; /* ids of the rows that were left for the executor to redo */
} DamsonWritten;

typedef struct {
    CommandId command;
    /* The positions of the columns that the statement assigns, among those that are not dropped. A
     * constraint's error shows them even to a role that may not read them. */
    List *assigned;
} DamsonWrite;

/* `columns` is a set such as ExecGetUpdatedCols gives. */
List *damson_column_positions(Relation table, const Bitmapset *columns);

typedef struct DamsonWriter DamsonWriter;

/* `root` is the plan's. The totals go to `written`. */
DamsonWriter *damson_writer_begin(Oid table_id, const DmNode *root, DamsonWrite write,
                                  Snapshot snapshot, DamsonWritten *written);

/* Serves a DM_HOST_WRITE. Leaves garbage in the current memory context. */
void damson_writer_apply(DamsonWriter *writer, DmHostRequest *request);

void damson_writer_finish(DamsonWriter *writer);

#endif
