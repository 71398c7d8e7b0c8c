/* cluster_lock.h: one lock for all databases, which orders DDL and changes to the list of segments.
 *
 * Each function holds it until the transaction ends. Queries and writes need none: they use only
 * the segments of tables that they have locked. */
#ifndef DAMSON_CLUSTER_LOCK_H
#define DAMSON_CLUSTER_LOCK_H

/* Every lock of Damson's on pg_database has one of these sub-ids. PostgreSQL's own have 0. */
typedef enum {
    DAMSON_LOCK_DATABASE_NAME = 1,
    DAMSON_LOCK_CLUSTER,
    DAMSON_LOCK_DATABASES,
    DAMSON_LOCK_GATE_DOOR,
    DAMSON_LOCK_GATE_ROOM
} DamsonSharedLock;

/* For work on all segments that a new one can do without. Returns their number. None leaves. */
int damson_keep_segments(void);

/* Before a change to the catalog that every node must have, and before its other locks. No segment
 * joins or leaves, and the count for new tables stays. */
void damson_begin_catalog_change(void);

/* The same for a statement that commits on its way, until the second call or an error. */
void damson_begin_long_catalog_change(void);
void damson_end_long_catalog_change(void);

/* Keeps out changes to the catalog, and other holders. */
void damson_hold_catalog(void);

/* Keeps out all of the above. */
void damson_hold_segments(void);

/* A second lock, for CREATE and DROP DATABASE, which no rollback undoes on a segment. The second
 * function keeps them out, and changes to the list of segments too, but no other DDL. */
void damson_begin_database_change(void);
void damson_hold_databases(void);

#endif
