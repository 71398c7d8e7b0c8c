/* write.c: an INSERT, UPDATE or DELETE as a query for its new rows, below nodes that write them.
 *
 * Whatever PostgreSQL would do for each row besides checking and storing it is declined, and left
 * to its own executor on the coordinator. */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/codec.h"
#include "catalog/partitions.h"
#include "catalog/placement.h"
#include "catalog/volatility.h"
#include "translate/translate.h"
#include "translate/translator.h"

/* What is needed of the table, copied so that it can be closed. */
typedef struct {
    Oid id;
    TupleDesc columns;
    const DamsonPlacement *placement;
    bool has_row_triggers;
} Target;

static Target target_of(const Query *write)
{
    Relation table = table_open(rt_fetch(write->resultRelation, write->rtable)->relid, NoLock);
    Target target = {RelationGetRelid(table), CreateTupleDescCopyConstr(RelationGetDescr(table)),
                     damson_placement(table), false};
    for (int at = 0; table->trigdesc && at < table->trigdesc->numtriggers; at++) {
        const Trigger *trigger = &table->trigdesc->triggers[at];
        target.has_row_triggers |=
            TRIGGER_FOR_ROW(trigger->tgtype) || trigger->tgoldtable || trigger->tgnewtable;
    }
    table_close(table, NoLock);
    return target;
}

/* A segment could give another verdict than the coordinator. */
static bool has_mutable_check(const Target *target)
{
    const TupleConstr *constraints = target->columns->constr;
    for (int at = 0; constraints && at < constraints->num_check; at++) {
        Node *check = stringToNode(constraints->check[at].ccbin);
        if (damson_may_vary(check))
            return true;
    }
    return false;
}

static bool engine_can_hash_key(const Target *target)
{
    for (int key = 0; key < target->placement->key_count; key++) {
        const FormData_pg_attribute *column =
            TupleDescAttr(target->columns, target->placement->keys[key] - 1);
        if (column->attgenerated || damson_codec(column->atttypid, -1).opaque)
            return false;
    }
    return true;
}

static bool takes_sample(Node *node, void *unused)
{
    if (node && IsA(node, Query))
        return query_tree_walker((Query *) node, takes_sample, NULL, 0);
    return node &&
           (IsA(node, TableSampleClause) || expression_tree_walker(node, takes_sample, NULL));
}

/* After a conflict PostgreSQL's plan would call the functions again, and it can take no sample. */
static bool chooses_by_chance(const Query *write)
{
    Query choice = *write;
    choice.targetList = NIL;
    return contain_volatile_functions((Node *) &choice) || takes_sample((Node *) &choice, NULL);
}

static const char *obstacle_to_bulk(const Query *write, const Target *target)
{
    bool is_distributed = target->placement->segment_count > 0;
    if (write->returningList)
        return "RETURNING";
    if (write->onConflict || write->commandType == CMD_MERGE)
        return "MERGE and ON CONFLICT";
    if (write->withCheckOptions)
        return "row security and CHECK OPTION on new rows";
    if (target->has_row_triggers)
        return "row triggers, transition tables and deferrable constraints";
    if (write->commandType != CMD_INSERT && chooses_by_chance(write))
        return "changes to rows that are chosen by chance";
    if (is_distributed && target->placement->distribution == DAMSON_REPLICATED &&
        write->commandType != CMD_INSERT)
        return "changes to the rows of a replicated table";
    if (is_distributed && write->commandType != CMD_DELETE) {
        if (has_mutable_check(target))
            return "CHECK constraints that are not immutable";
        if (damson_bounds_hash_oids(target->id))
            return "partitions by the hash of an enum";
        if (target->placement->distribution == DAMSON_HASHED && !engine_can_hash_key(target))
            return "a distribution key of this kind";
    }
    return NULL;
}

static Node *new_value(const Query *write, const FormData_pg_attribute *column)
{
    const TargetEntry *assigned = get_tle_by_resno(write->targetList, column->attnum);
    Node *null = (Node *) makeNullConst(column->atttypid, column->atttypmod, column->attcollation);
    if (column->attgenerated)
        return null; /* computed where it is written */
    if (assigned)
        return (Node *) assigned->expr;
    if (write->commandType == CMD_UPDATE)
        return (Node *) makeVar(write->resultRelation, column->attnum, column->atttypid,
                                column->atttypmod, column->attcollation, 0);
    int32 typmod = column->atttypmod;
    Oid base = getBaseTypeAndTypmod(column->atttypid, &typmod);
    return coerce_to_domain((Node *) makeNullConst(base, typmod, column->attcollation), base,
                            typmod, column->atttypid, COERCION_IMPLICIT, COERCE_IMPLICIT_CAST, -1,
                            false);
}

static void add_target(Query *query, Node *expr)
{
    AttrNumber number = (AttrNumber) (list_length(query->targetList) + 1);
    query->targetList =
        lappend(query->targetList, makeTargetEntry((Expr *) expr, number, NULL, false));
}

Query *damson_write_source(DamsonTranslator *t, const Query *write)
{
    Target target = target_of(write);
    const char *obstacle = obstacle_to_bulk(write, &target);
    ListCell *cell;
    foreach (cell, write->targetList) {
        const TargetEntry *entry = lfirst(cell);
        if (entry->resjunk && IsA(entry->expr, SubLink))
            t->row_subqueries = lappend(t->row_subqueries, entry->expr);
        else if (entry->resjunk)
            obstacle = "this kind of target";
    }
    t->assigned_rows = palloc0(sizeof(DmExprList) * list_length(t->row_subqueries));
    if (obstacle)
        damson_decline(t, "%s", obstacle);

    Query *source = copyObjectImpl(write);
    source->commandType = CMD_SELECT;
    source->resultRelation = 0;
    source->targetList = NIL;
    if (write->commandType != CMD_INSERT)
        add_target(source, (Node *) makeVar(write->resultRelation, SelfItemPointerAttributeNumber,
                                            INT8OID, -1, InvalidOid, 0));
    for (int at = 0; write->commandType != CMD_DELETE && at < target.columns->natts; at++) {
        if (!TupleDescAttr(target.columns, at)->attisdropped)
            add_target(source, new_value(write, TupleDescAttr(target.columns, at)));
    }
    return source;
}

/* `values` has one for each column that is not dropped. */
static DmExprList key_of(DamsonTranslator *t, const Target *target, DmExpr *const *values)
{
    DmExprList keys = {0};
    for (int key = 0; key < target->placement->key_count; key++) {
        int number = target->placement->keys[key];
        int position = 0;
        for (int at = 0; at < number - 1; at++)
            position += !TupleDescAttr(target->columns, at)->attisdropped;
        bool is_padded =
            getBaseType(TupleDescAttr(target->columns, number - 1)->atttypid) == BPCHAROID;
        DM_APPEND(t->plan->arena, keys,
                  is_padded ? damson_trimmed(t, values[position]) : values[position]);
    }
    return keys;
}

static bool assigns_key(const Query *write, const DamsonPlacement *placement)
{
    for (int key = 0; key < placement->key_count; key++) {
        if (get_tle_by_resno(write->targetList, placement->keys[key]))
            return true;
    }
    return false;
}

static DmNode *modify_node(DamsonTranslator *t, const Target *target, DmNode *input,
                           DmAction action, DmExprList values)
{
    const DamsonPlacement *placement = target->placement;
    DmNode *node = dm_node_create(t->plan, DM_NODE_MODIFY, input);
    node->action = action;
    node->values = values;
    node->source = list_length(t->program.tables) - 1;
    t->most_segments = Max(t->most_segments, (uint32_t) placement->segment_count);
    if ((uint32_t) placement->segment_count < t->plan->segment_count)
        node->table_segments = placement->segment_count;
    node->spread = placement->segment_count == 0                  ? DM_ON_COORDINATOR
                   : placement->distribution == DAMSON_REPLICATED ? DM_REPLICATED
                                                                  : DM_PARTITIONED;
    if (placement->distribution == DAMSON_HASHED &&
        (action == DM_INSERT || action == DM_SPLIT_UPDATE))
        node->keys = key_of(t, target, values.items + (action == DM_SPLIT_UPDATE));
    return node;
}

DmNode *damson_add_modify(DamsonTranslator *t, DamsonRows rows, const Query *write)
{
    Target target = target_of(write);
    damson_add_table(t, target.id, RowExclusiveLock, quote_identifier(get_rel_name(target.id)));
    DM_EACH (value, rows.values)
        *value = dm_expr_column(t->plan, dm_node_compute(t->plan, &rows.node, *value, NULL));
    if (write->commandType != CMD_UPDATE)
        return modify_node(t, &target, rows.node,
                           write->commandType == CMD_INSERT ? DM_INSERT : DM_DELETE, rows.values);
    if (target.placement->segment_count == 0 || target.placement->distribution != DAMSON_HASHED ||
        !assigns_key(write, target.placement))
        return modify_node(t, &target, rows.node, DM_UPDATE, rows.values);
    DmNode *split = modify_node(t, &target, rows.node, DM_SPLIT_UPDATE, rows.values);
    return modify_node(t, &target, split, DM_INSERT,
                       (DmExprList){rows.values.items + 1, rows.values.count - 1, 0});
}
