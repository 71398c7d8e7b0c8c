/* hot_rows.h: reads a table's heap for the engine, as vectors. Backend thread only.
 *
 * Nothing stays open or pinned between two requests, so a cursor may pause anywhere. */
#ifndef DAMSON_HOT_ROWS_H
#define DAMSON_HOT_ROWS_H

#include "utils/snapshot.h"

#include "exec/query.h"

/* Serves a DM_HOST_READ. Leaves garbage in the current memory context. */
void damson_read_hot_rows(Oid table_id, Snapshot snapshot, DmHostRequest *request);

#endif
