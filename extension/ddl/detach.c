#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_constraint.h"
#include "utils/guc.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "ddl/detach.h"
#include "ddl/exact_text.h"
#include "ddl/replay.h"

static const RangeVar *detached_concurrently(Node *tree)
{
    if (!IsA(tree, AlterTableStmt))
        return NULL;
    const AlterTableCmd *change = linitial(((AlterTableStmt *) tree)->cmds);
    const PartitionCmd *detach = (PartitionCmd *) change->def;
    return change->subtype == AT_DetachPartitionFinalize ||
                   (change->subtype == AT_DetachPartition && detach->concurrent)
               ? detach->name
               : NULL;
}

bool damson_detaches_concurrently(Node *tree)
{
    return detached_concurrently(tree) != NULL;
}

void damson_replay_detached_checks(Node *tree)
{
    const RangeVar *name = detached_concurrently(tree);
    Relation table = name ? table_openrv_extended(name, AccessShareLock, true) : NULL;
    if (table == NULL)
        return;
    const TupleConstr *constraints = CreateTupleDescCopyConstr(RelationGetDescr(table))->constr;
    for (int at = 0; constraints && at < constraints->num_check; at++) {
        Oid check = get_relation_constraint_oid(RelationGetRelid(table),
                                                constraints->check[at].ccname, false);
        int level = damson_print_exactly();
        const char *sql = pg_get_constraintdef_command(check);
        AtEOXact_GUC(true, level);
        damson_replay((DamsonReplay){.sql = sql, .only_if_missing = true});
    }
    table_close(table, NoLock);
}
