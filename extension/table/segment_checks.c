#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/execnodes.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "catalog/node_calls.h"
#include "catalog/oid_use.h"
#include "gang/settings.h"
#include "table/segment_checks.h"

static bool is_tied_to_node(Oid function, void *unused)
{
    return !damson_is_alike_on_nodes(function);
}

/* PostgreSQL's own types are read and printed alike, also those that name objects. */
static bool is_users_mutable(Oid function, void *unused)
{
    return function >= FirstGenbkiObjectId && func_volatile(function) != PROVOLATILE_IMMUTABLE;
}

static bool reads_what_travels(const Node *node)
{
    const FuncExpr *call = (const FuncExpr *) node;
    switch (IsA(node, FuncExpr) ? call->funcid : InvalidOid) {
    case F_CURRENT_SETTING_TEXT:
    case F_CURRENT_SETTING_TEXT_BOOL: {
        const Const *name = linitial(call->args);
        return IsA(name, Const) && !name->constisnull &&
               damson_setting_always_travels(TextDatumGetCString(name->constvalue));
    }
    default:
        return damson_is_harmless_volatile(node);
    }
}

static bool calls_coordinator(Node *node, void *unused)
{
    check_stack_depth();
    if (node == NULL)
        return false;
    if (IsA(node, CoerceToDomain) &&
        damson_domain_has_coordinator_calls(((CoerceToDomain *) node)->resulttype))
        return true;
    if (!reads_what_travels(node) &&
        check_functions_in_node(node, IsA(node, CoerceViaIO) ? is_users_mutable : is_tied_to_node,
                                NULL))
        return true;
    return expression_tree_walker(node, calls_coordinator, NULL);
}

bool damson_has_coordinator_calls(Node *expression)
{
    return calls_coordinator(expression, NULL);
}

bool damson_domain_has_coordinator_calls(Oid domain)
{
    ListCell *cell;
    DomainConstraintRef *checks = palloc(sizeof *checks); /* its memory's reset releases it */
    InitDomainConstraintRef(domain, checks, CurrentMemoryContext, false);
    foreach (cell, checks->constraints)
        if (calls_coordinator((Node *) lfirst_node(DomainConstraintState, cell)->check_expr, NULL))
            return true;
    return false;
}

static void require_fit(Oid table, const char *name, Node *check)
{
    bool uses_oids = damson_uses_oids_as_numbers(check);
    if (uses_oids || damson_has_coordinator_calls(check))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("cannot check the existing rows of distributed table \"%s\"",
                       get_rel_name(table)),
                uses_oids ? errdetail("Constraint \"%s\" uses an object's OID as a number.", name)
                          : errdetail("Constraint \"%s\" calls a function that is not immutable, "
                                      "and could give a segment another result.",
                                      name),
                errhint("Add the constraint as NOT VALID."));
}

void damson_require_segments_can_check(Oid table, Oid domain)
{
    ScanKeyData keys[2];
    ScanKeyInit(&keys[0], Anum_pg_constraint_conrelid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(OidIsValid(domain) ? InvalidOid : table));
    ScanKeyInit(&keys[1], Anum_pg_constraint_contypid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(domain));
    Relation catalog = table_open(ConstraintRelationId, AccessShareLock);
    SysScanDesc scan =
        systable_beginscan(catalog, ConstraintRelidTypidNameIndexId, true, NULL, 2, keys);
    for (HeapTuple row; (row = systable_getnext(scan));) {
        const FormData_pg_constraint *check = (Form_pg_constraint) GETSTRUCT(row);
        if (check->contype != CONSTRAINT_CHECK || !check->convalidated ||
            !TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(row->t_data)))
            continue;
        Datum tree =
            heap_getattr(row, Anum_pg_constraint_conbin, RelationGetDescr(catalog), &(bool){false});
        require_fit(table, NameStr(check->conname), stringToNode(TextDatumGetCString(tree)));
    }
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
}
