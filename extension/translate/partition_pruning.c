/* partition_pruning.c: the partitions that a scan's conditions leave, by PostgreSQL's own logic.
 *
 * Which conditions reach a scan is known only after the optimizer has moved them, through views and
 * joins. So each is remembered in both forms, with the engine's columns in place of the Vars. */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "partitioning/partdesc.h"
#include "partitioning/partprune.h"
#include "rewrite/rewriteManip.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "compat/privileges.h"
#include "translate/translator.h"

/* Puts the number of the engine's column in each Var's `varno`. Stops at anything else. */
static bool lacks_plain_columns(Node *node, void *context)
{
    const DamsonLevel *level = context;
    if (!node || !IsA(node, Var))
        return expression_tree_walker(node, lacks_plain_columns, context);
    Var *var = (Var *) node;
    if (var->varlevelsup > 0 || var->varattno <= 0)
        return true;
    const DmExpr *value = level->sources[var->varno].values.items[var->varattno - 1];
    if (!value || value->op != DM_OP_COLUMN)
        return true;
    var->varno = (int) value->id;
    return false;
}

void damson_note_pruning_term(DamsonTranslator *t, Node *term, DmExpr *condition)
{
    if (t->composed.count == 0 || t->level->aggregate || checkExprHasSubLink(term))
        return;
    term = copyObjectImpl(term);
    if (!lacks_plain_columns(term, t->level))
        DM_APPEND(t->plan->arena, t->pruning_terms, (DamsonFedTerm){term, condition});
}

typedef struct {
    const DmNode *scan;
    Oid root;  /* whose columns the scan defines */
    Oid table; /* the root, or a partitioned table below it */
    LOCKMODE lock;
} Level;

static bool lacks_table_columns(Node *node, void *context)
{
    const Level *level = context;
    if (!node || !IsA(node, Var))
        return expression_tree_walker(node, lacks_table_columns, context);
    Var *var = (Var *) node;
    const DmDefinition *definition = dm_node_definition(level->scan, var->varno);
    if (!definition || definition->source > MaxAttrNumber)
        return true;
    var->varno = 1;
    var->varattno = damson_partition_attribute(level->root, level->table, definition->source);
    return false;
}

AttrNumber damson_partition_attribute(Oid parent, Oid partition, uint32_t attribute)
{
    return get_attnum(partition, get_attname(parent, (AttrNumber) attribute, false));
}

static List *clauses_at(const DamsonTranslator *t, Level *level)
{
    List *clauses = NIL;
    DM_EACH (known, t->pruning_terms) {
        if (!dm_exprs_contain(level->scan->conditions, known->condition))
            continue;
        Node *clause = copyObjectImpl(known->term);
        if (!lacks_table_columns(clause, level))
            clauses = lappend(clauses, clause);
    }
    return clauses;
}

static List *unpruned_children(Oid parent, List *clauses)
{
    PlannerInfo *root = makeNode(PlannerInfo);
    root->glob = makeNode(PlannerGlobal);
    root->parse = damson_unchecked_query(parent, AccessShareLock, NULL, InvalidOid);
    root->query_level = 1;
    root->planner_cxt = CurrentMemoryContext;
    linitial_node(RangeTblEntry, root->parse->rtable)->inh = true;
    setup_simple_rel_arrays(root);
    RelOptInfo *relation = build_simple_rel(root, 1, NULL);
    relation->baserestrictinfo = clauses;
    const Bitmapset *kept = prune_append_rel_partitions(relation);

    List *children = NIL;
    Relation table = table_open(parent, NoLock);
    const PartitionDescData *all = PartitionDirectoryLookup(root->glob->partition_directory, table);
    for (int position = -1; (position = bms_next_member(kept, position)) >= 0;)
        children = lappend_oid(children, all->oids[position]);
    DestroyPartitionDirectory(root->glob->partition_directory);
    table_close(table, NoLock);
    return children;
}

static List *leaves_below(DamsonTranslator *t, Level level)
{
    List *leaves = NIL;
    ListCell *cell;
    check_stack_depth();
    foreach (cell, unpruned_children(level.table, clauses_at(t, &level))) {
        level.table = lfirst_oid(cell);
        LockRelationOid(level.table, level.lock);
        char kind = get_rel_relkind(level.table);
        if (kind == '\0')
            continue; /* detached concurrently, and dropped */
        t->partitions = lappend_oid(t->partitions, level.table);
        leaves = kind == RELKIND_PARTITIONED_TABLE ? list_concat(leaves, leaves_below(t, level))
                                                   : lappend_oid(leaves, level.table);
    }
    return leaves;
}

List *damson_unpruned_partitions(DamsonTranslator *t, const RangeTblEntry *parent,
                                 const DmNode *scan)
{
    return leaves_below(t, (Level){scan, parent->relid, parent->relid, parent->rellockmode});
}
