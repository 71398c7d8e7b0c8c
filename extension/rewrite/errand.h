/* errand.h: has some nodes, the coordinator among them or not, each do the same piece of work.
 *
 * deal.h says how nodes are numbered. Operands and results are aligned to 8 bytes. */
#ifndef DAMSON_REWRITE_ERRAND_H
#define DAMSON_REWRITE_ERRAND_H

#include "nodes/bitmapset.h"
#include "utils/snapshot.h"

#include "catalog/node.h"
#include "rewrite/plan.h"

#define DAMSON_MAX_NODES (DAMSON_MAX_SEGMENTS + 1)

typedef enum {
    /* shadow.h */
    DAMSON_CREATE_SHADOW,
    DAMSON_SET_CAPTURE,
    DAMSON_BUILD_INDEX,
    DAMSON_SET_ASIDE,
    DAMSON_RELABEL,
    DAMSON_INSTALL,
    DAMSON_CLEAN_UP,
    /* copier.h */
    DAMSON_COUNT_CHANGES,
    DAMSON_TAKE_CHANGES,
    DAMSON_DELETE_COPIES,
    DAMSON_COPY_ROWS,
    DAMSON_CONVERT_ROWS,
    DAMSON_STORE_COPIES,
    DAMSON_FINISH_ROUND,
    DAMSON_ERRAND_KIND_COUNT
} DamsonErrandKind;

/* As a node gets it. What it allocates in the current memory context goes when it is done. */
typedef struct {
    const DamsonShadowPlan *plan;
    Oid table;         /* on this node; InvalidOid if it has been dropped */
    Snapshot snapshot; /* SnapshotSelf if none was given */
    CommandId command;
    DmReader operands;
    DmBuffer results;
} DamsonErrand;

typedef struct {
    DamsonErrandKind kind;
    const DamsonShadowPlan *plan;
    Snapshot snapshot; /* or NULL */
    const void *operands;
    size_t operand_bytes;
    const DmBuffer *own_operands; /* instead, one for each node */
} DamsonErrandCall;

/* The coordinator goes first, and then all segments at once. Returns each node's results, in the
 * current memory context. */
DmReader *damson_run_errand(const Bitmapset *nodes, DamsonErrandCall call);

Bitmapset *damson_all_nodes(void);

void damson_serve_errands(void);

#endif
