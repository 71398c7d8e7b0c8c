#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_constraint.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "ddl/detach.h"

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

List *damson_checks_of_detached(Node *tree)
{
    const RangeVar *name = detached_concurrently(tree);
    if (name == NULL)
        return NIL;
    List *statements = NIL;
    Relation table = table_openrv(name, AccessShareLock);
    const TupleConstr *constraints = CreateTupleDescCopyConstr(RelationGetDescr(table))->constr;
    for (int at = 0; constraints && at < constraints->num_check; at++) {
        Oid check = get_relation_constraint_oid(RelationGetRelid(table),
                                                constraints->check[at].ccname, false);
        statements = lappend(statements, pg_get_constraintdef_command(check));
    }
    table_close(table, NoLock);
    return statements;
}

bool damson_prepare_missing_check(AlterTableStmt *tree)
{
    Constraint *check = castNode(Constraint, linitial_node(AlterTableCmd, tree->cmds)->def);
    Oid table = RangeVarGetRelid(tree->relation, AccessExclusiveLock, false);
    check->skip_validation = true;
    return !OidIsValid(get_relation_constraint_oid(table, check->conname, true));
}
