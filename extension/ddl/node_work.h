/* node_work.h: what a job does to an index or constraint on every node, short of a statement.
 *
 * These check no privilege and fire no event trigger. The step holds the table's lock. */
#ifndef DAMSON_NODE_WORK_H
#define DAMSON_NODE_WORK_H

#include "ddl/tasks.h"

typedef enum {
    DAMSON_INDEX_DELETE_ONLY, /* it gets no entries, but no update is HOT that changes its key */
    DAMSON_INDEX_WRITE_ONLY,  /* writers keep it, and queries ignore it */
    DAMSON_INDEX_VALID,
    DAMSON_INDEX_PUBLIC,       /* valid, though older snapshots on a segment must not use it */
    DAMSON_INDEX_PUBLIC_LATER, /* nor those on the coordinator */
} DamsonIndexState;

void damson_set_index_state(Oid index, DamsonIndexState state);
void damson_detach_index(Oid index);
void damson_rename_index(Oid index, const char *name);
void damson_swap_index_files(Oid a, Oid b);
void damson_drop_index(Oid index);
void damson_drop_check(Oid table, Oid constraint);

/* Fills a delete-only index from a snapshot, and makes it write only. Returns the rows that the
 * task's walks will skip. */
int64 damson_load_index(DamsonTask *task);

/* One batch on each node. Raises PostgreSQL's error for a row that fails. Returns the rows. */
int64 damson_walk_task(DamsonTask *task, int64 batch_rows);

/* The segment's handler. */
void damson_serve_node_work(const char *payload, size_t payload_bytes, StringInfo reply);

#endif
