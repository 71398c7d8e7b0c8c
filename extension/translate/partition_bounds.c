/* partition_bounds.c: what a partition's bounds say about its rows, for skipping it at run time. */
#include "postgres.h"

#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog/codec.h"
#include "translate/translator.h"

typedef struct {
    DmPlan *plan;
    DmNode *scan;
    DmExpr *column;
    DamsonCodec codec;
} Subject;

/* NULL if it has just been detached. */
static const PartitionBoundSpec *bound_of(Oid partition)
{
    HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(partition));
    bool is_null = true;
    Datum stored = tuple ? SysCacheGetAttr(RELOID, tuple, Anum_pg_class_relpartbound, &is_null) : 0;
    return is_null ? NULL : stringToNode(TextDatumGetCString(stored));
}

static DmExpr *constant_of(const Subject *subject, Datum value)
{
    DmExpr *constant = dm_expr_null(subject->plan, subject->column->type);
    damson_encode(&subject->codec, value, &constant->value, subject->plan->arena);
    constant->is_null = false;
    return constant;
}

static void add_end(const Subject *subject, DmOp op, const PartitionRangeDatum *end)
{
    if (end->kind == PARTITION_RANGE_DATUM_VALUE && dm_kind_is_integral(subject->column->type.kind))
        DM_APPEND(subject->plan->arena, subject->scan->values,
                  dm_expr_test(subject->plan, op, subject->column,
                               constant_of(subject, castNode(Const, end->value)->constvalue)));
}

static void add_list(const Subject *subject, List *values)
{
    DmExpr *list = dm_expr_test(subject->plan, DM_OP_IN, subject->column, NULL);
    ListCell *cell;
    foreach (cell, values) {
        if (lfirst_node(Const, cell)->constisnull)
            return;
        DM_APPEND(subject->plan->arena, list->args,
                  constant_of(subject, lfirst_node(Const, cell)->constvalue));
    }
    DM_APPEND(subject->plan->arena, subject->scan->values, list);
}

/* Whether the first key is a column that the engine orders alike, and whose equal values are stored
 * alike. */
static bool has_plain_key(const PartitionKeyData *key, const DamsonCodec *codec)
{
    Oid class = GetDefaultOpClass(key->parttypid[0], BTREE_AM_OID);
    DmKind kind = codec->engine_type.kind;
    if (key->partattrs[0] == 0 || codec->opaque || !OidIsValid(class) ||
        get_opclass_family(class) != key->partopfamily[0])
        return false;
    if (kind != DM_STRING)
        return kind == DM_BOOL || dm_kind_is_integral(kind);
    return (codec->type != BPCHAROID || key->parttypmod[0] >= 0) &&
           (!OidIsValid(key->partcollation[0]) ||
            get_collation_isdeterministic(key->partcollation[0]));
}

static void add_bound(DamsonTranslator *t, DamsonRows *rows, Oid parent, Oid child)
{
    const PartitionBoundSpec *bound = bound_of(child);
    Relation relation = table_open(parent, NoLock);
    const PartitionKeyData *key = RelationGetPartitionKey(relation);
    Subject subject = {.plan = t->plan,
                       .scan = rows->node,
                       .codec = damson_codec(key->parttypid[0], key->parttypmod[0])};
    if (bound && !bound->is_default && has_plain_key(key, &subject.codec))
        subject.column =
            rows->values
                .items[damson_partition_attribute(parent, rows->table->relid, key->partattrs[0]) -
                       1];
    if (subject.column && bound->strategy == PARTITION_STRATEGY_LIST)
        add_list(&subject, bound->listdatums);
    if (subject.column && bound->strategy == PARTITION_STRATEGY_RANGE) {
        add_end(&subject, DM_OP_GREATER_EQUAL, linitial(bound->lowerdatums));
        add_end(&subject, key->partnatts == 1 ? DM_OP_LESS : DM_OP_LESS_EQUAL,
                linitial(bound->upperdatums));
    }
    table_close(relation, NoLock);
}

void damson_add_partition_bounds(DamsonTranslator *t, DamsonRows *partition, Oid root)
{
    Oid child = partition->table->relid;
    List *ancestors = get_partition_ancestors(child);
    ListCell *cell;
    foreach (cell, list_member_oid(ancestors, root) ? ancestors : NIL) {
        add_bound(t, partition, lfirst_oid(cell), child);
        child = lfirst_oid(cell);
        if (child == root)
            break;
    }
}
