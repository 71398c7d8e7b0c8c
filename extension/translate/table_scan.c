/* table_scan.c: a table as a scan node. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "nodes/makefuncs.h"
#include "nodes/value.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/codec.h"
#include "catalog/placement.h"
#include "table/estimate.h"
#include "translate/translator.h"

/* What rows that are older than the column have in it; NULL for a NULL. */
static DmExpr *missing_value(DamsonTranslator *t, Oid table, AttrNumber attribute)
{
    Relation relation = table_open(table, NoLock);
    const FormData_pg_attribute *column = TupleDescAttr(RelationGetDescr(relation), attribute - 1);
    bool is_null;
    Datum datum = getmissingattr(RelationGetDescr(relation), attribute, &is_null);
    Const *constant =
        is_null
            ? NULL
            : copyObjectImpl(makeConst(column->atttypid, column->atttypmod, column->attcollation,
                                       column->attlen, datum, false, column->attbyval));
    table_close(relation, NoLock);
    if (!constant)
        return NULL;
    DamsonCodec codec = damson_codec(constant->consttype, constant->consttypmod);
    DmExpr *value =
        dm_expr_null(t->plan, damson_stored_type(t, constant->consttype, constant->consttypmod));
    if (value->type.local_type)
        return damson_permanent_param(t, (Node *) constant);
    damson_encode(&codec, constant->constvalue, &value->value, t->plan->arena);
    value->is_null = false;
    return value;
}

DmExpr *damson_table_column(DamsonTranslator *t, DamsonRows *scan, AttrNumber attribute)
{
    DmPlan *plan = t->plan;
    const RangeTblEntry *table = scan->table;
    DmExpr **value = &scan->values.items[attribute - 1];
    if (*value)
        return *value;
    Oid type;
    int32 typmod;
    Oid collation;
    get_atttypetypmodcoll(table->relid, attribute, &type, &typmod, &collation);
    const char *name =
        quote_qualified_identifier(t->qualifies_names ? table->eref->aliasname : NULL,
                                   get_attname(table->relid, attribute, false));
    DmColumn column = dm_node_define(plan, scan->node, damson_stored_type(t, type, typmod), name,
                                     attribute, missing_value(t, table->relid, attribute));
    damson_describe_column(t, scan, attribute, column);
    *value = dm_expr_column(plan, column);
    return *value;
}

/* `source` is one of row_id.h's. */
DmExpr *damson_address_column(DamsonTranslator *t, DamsonRows *scan, uint32_t source)
{
    bool is_row_id = source == DM_ROW_ID_SOURCE;
    DM_EACH (definition, scan->node->defines) {
        if (definition->source == source)
            return dm_expr_column(t->plan, definition->column);
    }
    DmColumn column =
        dm_node_define(t->plan, scan->node, DM_TYPE(is_row_id ? DM_INT64 : DM_INT32),
                       is_row_id ? "(segment id, TID)" : "segment_id()", source, NULL);
    t->plan->columns.items[column].distinct = is_row_id ? scan->node->rows : t->plan->segment_count;
    return dm_expr_column(t->plan, column);
}

static const char *label_of(const RangeTblEntry *table)
{
    const char *name = get_rel_name(table->relid);
    if (strcmp(name, table->eref->aliasname) == 0)
        return quote_identifier(name);
    return psprintf("%s %s", quote_identifier(name), quote_identifier(table->eref->aliasname));
}

uint32_t damson_add_table(DamsonTranslator *t, Oid table, LOCKMODE lock, const char *label)
{
    t->program.locks = lappend_int(t->program.locks, lock);
    t->program.tables = lappend_oid(t->program.tables, table);
    t->program.table_labels = lappend(t->program.table_labels, makeString(pstrdup(label)));
    t->program.feeds = lappend(t->program.feeds, NULL);
    return list_length(t->program.tables) - 1;
}

/* The engine cannot repeat the hash of an opaque key, so to it those rows lie at random. */
static void set_key(DamsonTranslator *t, DamsonRows *scan, const DamsonPlacement *placement)
{
    for (int key = 0; key < placement->key_count; key++) {
        if (damson_codec(get_atttype(scan->table->relid, placement->keys[key]), -1).opaque)
            return;
    }
    for (int key = 0; key < placement->key_count; key++)
        DM_APPEND(t->plan->arena, scan->node->keys,
                  damson_table_column(t, scan, placement->keys[key]));
}

/* Of a replicated table that some of the plan's segments lack, the first copy alone is read. */
static void set_spread(DamsonTranslator *t, DamsonRows *scan, const DamsonPlacement *placement)
{
    uint32_t count = placement->segment_count;
    bool is_replicated = placement->distribution == DAMSON_REPLICATED;
    if (!is_replicated)
        t->most_segments = Max(t->most_segments, count);
    else if (t->fewest_copies == 0 || count < t->fewest_copies)
        t->fewest_copies = count;
    if (t->plan->segment_count == 0)
        return; /* the plan will be made again */

    if (count < t->plan->segment_count)
        scan->node->table_segments = is_replicated ? 1 : count;
    scan->node->spread =
        is_replicated && !scan->node->table_segments ? DM_REPLICATED : DM_PARTITIONED;
    if (placement->distribution == DAMSON_HASHED)
        set_key(t, scan, placement);
}

DamsonRows damson_scan_table(DamsonTranslator *t, const RangeTblEntry *table)
{
    DamsonRows scan = {.node = dm_node_create(t->plan, DM_NODE_SCAN, NULL), .table = table};
    Relation relation = table_open(table->relid, NoLock);
    const DamsonPlacement *placement = damson_placement(relation);
    scan.node->rows = Max(1, damson_row_estimate(relation));
    scan.values.count = RelationGetNumberOfAttributes(relation);
    table_close(relation, NoLock);

    scan.values.items = DM_NEW_ARRAY(t->plan->arena, DmExpr *, scan.values.count);
    scan.node->source = damson_add_table(t, table->relid, table->rellockmode, label_of(table));
    if (placement->segment_count > 0)
        set_spread(t, &scan, placement);
    return scan;
}
