/* program.h: an engine plan, and the PostgreSQL objects that its numbers stand for. All palloc'd.
 */
#ifndef DAMSON_PROGRAM_H
#define DAMSON_PROGRAM_H

#include "nodes/parsenodes.h"

#include "catalog/sort_key.h"

typedef struct {
    bytea *wire;       /* see dm_plan_write */
    List *tables;      /* an OID for each scan; InvalidOid if it is fed */
    List *host_calls;  /* expressions and stages, in which a PARAM_EXEC stands for each argument */
    List *local_types; /* OIDs; a DmType's local_type counts from 1 */
    List *locks;       /* for each table, the mode in which the statement has locked it */
    /* The rest stays on the coordinator. */
    List *params;       /* expressions to evaluate once, before the query starts */
    List *feeds;        /* for each scan, the Query that gives its rows, or NULL */
    List *functions;    /* OIDs of those that kernels stand in for */
    List *table_labels; /* a String for each scan, for EXPLAIN */
} DamsonProgram;

/* Whether a feed picks columns of the last of its WITH queries, which is to be run step by step. */
static inline bool damson_is_recursion(const Query *feed)
{
    return feed->cteList && !feed->hasRecursive;
}

/* As a node tree, which a cached plan can hold. */
List *damson_program_to_list(const DamsonProgram *program);
DamsonProgram *damson_program_from_list(const List *list);

/* For the host call of a DM_OP_SORT_KEY. NULL if there are no such keys. */
DamsonKeyer *damson_keyer_of(const Node *code);

#endif
