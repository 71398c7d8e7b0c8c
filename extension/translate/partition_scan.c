/* partition_scan.c: a partitioned table as an append of its partitions' scans, and tableoid.
 *
 * The table stays one scan until the optimizer places it. By then its columns and conditions are
 * known, so only the partitions that can match are opened and locked. Any table whose tableoid is
 * read goes the same way, as an append of one, which supplies the value. */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/placement.h"
#include "compat/privileges.h"
#include "translate/translator.h"

/* The sources of the definitions that only the append has. */
#define TABLE_OID_SOURCE (MaxAttrNumber + 1U)
#define TABLE_NAME_SOURCE (MaxAttrNumber + 2U)

/* Above this share of distinct values, ANALYZE too takes their number to grow with the rows. */
#define GROWING_SHARE 0.1

static const DamsonComposedScan *find_composed(const DamsonTranslator *t, const DmNode *scan)
{
    DM_EACH (composed, t->composed) {
        if (composed->source == scan->source)
            return composed;
    }
    return NULL;
}

static void compose_later(DamsonTranslator *t, const DamsonRows *scan, Oid checked_user)
{
    if (!find_composed(t, scan->node))
        DM_APPEND(t->plan->arena, t->composed,
                  (DamsonComposedScan){scan->node->source, scan->table, t->is_behind_barrier,
                                       checked_user});
}

DamsonRows damson_scan_parent(DamsonTranslator *t, const RangeTblEntry *parent)
{
    DamsonRows scan = {.node = dm_node_create(t->plan, DM_NODE_SCAN, NULL), .table = parent};
    Relation relation = table_open(parent->relid, NoLock);
    scan.node->rows = Max(1, relation->rd_rel->reltuples);
    scan.values.count = RelationGetNumberOfAttributes(relation);
    table_close(relation, NoLock);
    scan.values.items = DM_NEW_ARRAY(t->plan->arena, DmExpr *, scan.values.count);
    scan.node->source = damson_add_table(t, InvalidOid, NoLock, "");
    compose_later(t, &scan, damson_checked_user(t->level->query, parent));
    return scan;
}

const Var *damson_table_name_subject(const DamsonTranslator *t, const Node *expr)
{
    if (t->level->aggregate || !IsA(expr, CoerceViaIO) || exprType(expr) != TEXTOID)
        return NULL;
    const RelabelType *cast = (RelabelType *) ((const CoerceViaIO *) expr)->arg;
    if (!IsA(cast, RelabelType) || cast->resulttype != REGCLASSOID || !IsA(cast->arg, Var))
        return NULL;
    const Var *var = (Var *) cast->arg;
    return var->varattno == TableOidAttributeNumber && var->varlevelsup == 0 ? var : NULL;
}

DmExpr *damson_table_identity(DamsonTranslator *t, DamsonRows *scan, bool as_name)
{
    uint32_t source = as_name ? TABLE_NAME_SOURCE : TABLE_OID_SOURCE;
    if (!scan->table || !(damson_is_table(scan->table->relid) || find_composed(t, scan->node)))
        damson_decline(t, "the tableoid of other tables than Damson's");
    DM_EACH (definition, scan->node->defines) {
        if (definition->source == source)
            return dm_expr_column(t->plan, definition->column);
    }
    compose_later(t, scan, InvalidOid);
    DmType type = damson_stored_type(t, as_name ? TEXTOID : OIDOID, -1);
    return dm_expr_column(t->plan, dm_node_define(t->plan, scan->node, type,
                                                  as_name ? "tableoid::regclass::text" : "tableoid",
                                                  source, NULL));
}

/* A name depends on the search path, so the coordinator looks it up for each run. */
static DmExpr *identity_of(DamsonTranslator *t, Oid table, bool as_name)
{
    Const *id = makeConst(as_name ? REGCLASSOID : OIDOID, -1, InvalidOid, sizeof(Oid),
                          ObjectIdGetDatum(table), false, true);
    if (!as_name)
        return damson_constant(t, id);
    CoerceViaIO *name = makeNode(CoerceViaIO);
    name->arg = (Expr *) id;
    name->resulttype = TEXTOID;
    name->coerceformat = COERCE_EXPLICIT_CAST;
    name->location = -1;
    return damson_param(t, (Node *) name);
}

static DmExpr *value_in(DamsonTranslator *t, DamsonRows *partition, Oid parent, uint32_t source)
{
    Oid table = partition->table->relid;
    if (source == TABLE_OID_SOURCE || source == TABLE_NAME_SOURCE)
        return identity_of(t, table, source == TABLE_NAME_SOURCE);
    if (dm_source_is_stored(source))
        return damson_table_column(t, partition, damson_partition_attribute(parent, table, source));
    if (!damson_is_table(table))
        ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
                errmsg("partition \"%s\" was attached while the statement was planned",
                       get_rel_name(table)));
    return damson_address_column(t, partition, source);
}

static void add_partition(DamsonTranslator *t, DmNode *append, const DmNode *scan,
                          const DamsonComposedScan *composed, Oid table)
{
    const RangeTblEntry *parent = composed->table;
    const Query *query = damson_unchecked_query(table, parent->rellockmode, parent->eref->aliasname,
                                                composed->checked_user);
    const RangeTblEntry *entry = linitial(query->rtable);
    DamsonRows rows =
        damson_is_table(table) ? damson_scan_table(t, entry) : damson_fed_rows(t, query, entry);
    DM_APPEND(t->plan->arena, append->inputs, rows.node);
    for (uint32_t at = 0; at < scan->defines.count; at++)
        DM_APPEND(t->plan->arena, append->defines.items[at].args,
                  value_in(t, &rows, parent->relid, scan->defines.items[at].source));
    if (damson_is_table(table))
        damson_add_partition_bounds(t, &rows, parent->relid);
}

/* Autovacuum analyzes no parent. The optimizer takes the greatest of the partitions' figures. */
static void guess_statistics(DmPlan *plan, const DmNode *append, const DmDefinition *definition)
{
    DmColumnInfo *info = &plan->columns.items[definition->column];
    if (info->distinct > 0)
        return;
    for (uint32_t input = 0; input < append->inputs.count; input++) {
        const DmExpr *value = definition->args.items[input];
        if (value->op != DM_OP_COLUMN) {
            info->distinct++;
            continue;
        }
        const DmColumnInfo *part = &plan->columns.items[value->id];
        info->width_bytes = Max(info->width_bytes, part->width_bytes);
        if (part->distinct > GROWING_SHARE * append->inputs.items[input]->rows)
            info->distinct += part->distinct;
    }
}

static void add_no_rows(DmPlan *plan, DmNode *append)
{
    DmExprList never = {0};
    DM_APPEND(plan->arena, never, dm_expr_boolean(plan, false));
    DM_APPEND(plan->arena, append->inputs,
              dm_node_filter(plan, dm_node_create(plan, DM_NODE_ONE_ROW, NULL), never));
    DM_EACH (definition, append->defines)
        DM_APPEND(plan->arena, definition->args,
                  dm_expr_null(plan, dm_column_type(plan, definition->column)));
}

DmNode *damson_compose_scan(void *translator, const DmNode *scan)
{
    DamsonTranslator *t = translator;
    const DamsonComposedScan *composed = find_composed(t, scan);
    if (!composed)
        return NULL;
    const RangeTblEntry *parent = composed->table;
    List *tables = parent->relkind == RELKIND_PARTITIONED_TABLE
                       ? damson_unpruned_partitions(t, parent, scan)
                       : list_make1_oid(parent->relid);
    DmNode *append = dm_node_create(t->plan, DM_NODE_APPEND, NULL);
    ListCell *cell;
    DM_EACH (definition, scan->defines)
        DM_APPEND(t->plan->arena, append->defines, (DmDefinition){.column = definition->column});
    t->is_behind_barrier = composed->is_behind_barrier || parent->securityQuals;
    foreach (cell, tables)
        add_partition(t, append, scan, composed, lfirst_oid(cell));
    if (!tables)
        add_no_rows(t->plan, append);
    damson_describe_unanalyzed(t);
    DM_EACH (definition, append->defines)
        guess_statistics(t->plan, append, definition);
    return append;
}
