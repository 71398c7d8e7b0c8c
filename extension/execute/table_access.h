/* table_access.h: a run's dealings with the tables on this node: what it sees, and what it writes.
 *
 * Ownership: lives in the memory context that it began in. What workers read is in the plan's
 *            arena. The snapshot must outlast it.
 * Threads:   backend thread only. */
#ifndef DAMSON_TABLE_ACCESS_H
#define DAMSON_TABLE_ACCESS_H

#include "execute/feed.h"
#include "execute/writer.h"
#include "translate/program.h"

typedef struct {
    const DamsonProgram *program;
    const DmPlan *plan;
    Snapshot snapshot;
    DamsonWrite write; /* of a plan that writes */
    DmTableFiles *files;
    DamsonFeed **feeds; /* by scan; NULL on a segment */
    MemoryContext memory;
    MemoryContext scratch;
    DamsonWriter *writer; /* NULL until the first change */
    DamsonWritten written;
    bool is_cut_off; /* an abort has taken the snapshot and the feeds, so reads find no rows */
} DamsonTableAccess;

/* Lists what the snapshot sees of each table that this node scans. */
DamsonTableAccess *damson_access_tables(const DamsonProgram *program, const DmPlan *plan,
                                        Snapshot snapshot, DamsonWrite write, int32 segment);

/* Serves a DM_HOST_READ or a DM_HOST_WRITE. */
void damson_serve_table_request(DamsonTableAccess *access, DmHostRequest *request);

/* Stores what is left of the changes. */
void damson_finish_table_access(DamsonTableAccess *access);

/* Opens the statement's tables, as PostgreSQL's own scans do, so that this session cannot alter or
 * drop them under it. An abort closes them too. */
List *damson_hold_tables(const EState *statement);
void damson_release_tables(List *held);

#endif
