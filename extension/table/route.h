/* route.h: sends the rows of one load from the coordinator to the segments that store them.
 *
 * A segment gets its rows in parts, and works on one while the next is being gathered.
 *
 * Ownership: a route lives in the memory context that it began in. Deleting the context abandons
 *            it, which only an abort may do. */
#ifndef DAMSON_ROUTE_H
#define DAMSON_ROUTE_H

#include "catalog/placement.h"
#include "load/bundle.h"
#include "table/columns.h"

/* A DAMSON_REQUEST_ROWS is this, the table's name, and batches. The reply to the last part is the
 * number of rows stored, as a uint64. */
typedef struct {
    uint32 load_number; /* tells apart the loads that a session has open; never 0 */
    uint32 is_last;
} DamsonRowsHeader;

/* The placement hashes of a batch of a hashed table's rows. */
uint64 *damson_hash_keys(const DamsonPlacement *placement, const DamsonColumns *columns,
                         const DmVector *vectors, uint32 count, DmArena *arena);

typedef struct DamsonRoute DamsonRoute;

DamsonRoute *damson_route_begin(Relation table, const DamsonPlacement *placement,
                                CommandId command);
void damson_route_row(DamsonRoute *route, TupleTableSlot *slot);

/* Rows from a COPY's workers. Leaves garbage in the current memory context. */
void damson_route_bundle(DamsonRoute *route, const DmBundle *bundle);

/* No less than the memory that its rows hold on any one node. */
uint64 damson_route_bytes(const DamsonRoute *route);

/* Returns once every row is stored. */
void damson_route_finish(DamsonRoute *route);

#endif
