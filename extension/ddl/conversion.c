#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "commands/extension.h"
#include "commands/seclabel.h"
#include "executor/tstoreReceiver.h"
#include "nodes/makefuncs.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"

#include "catalog/acting.h"
#include "catalog/node.h"
#include "compat/calls.h"
#include "compat/columns.h"
#include "compat/privileges.h"
#include "ddl/constraints.h"
#include "ddl/conversion.h"
#include "ddl/create.h"
#include "ddl/exact_text.h"
#include "ddl/partition.h"
#include "ddl/refusals.h"
#include "ddl/replay.h"
#include "ddl/view.h"
#include "table/indexer.h"
#include "table/load.h"
#include "table/local.h"

struct DamsonConversion {
    Oid table;
    bool is_to_damson;
    Tuplestorestate *rows; /* NULL unless they were set aside */
};

/* NULL if the statement names none. Since 17 it may ask for the default. */
static const char *new_method(const AlterTableStmt *statement)
{
    ListCell *cell;
    foreach (cell, statement->cmds) {
        const AlterTableCmd *change = lfirst(cell);
        if (change->subtype == AT_SetAccessMethod)
            return change->name ? change->name : default_table_access_method;
    }
    return NULL;
}

static List *take_options(AlterTableStmt *statement, bool is_to_damson)
{
    List *options = NIL;
    ListCell *cell;
    foreach (cell, statement->cmds) {
        AlterTableCmd *change = lfirst(cell);
        if (change->subtype == AT_SetRelOptions && is_to_damson)
            options = list_concat(options, damson_take_placement_options((List **) &change->def));
        else if (change->subtype != AT_SetAccessMethod)
            damson_refuse("SET ACCESS METHOD together with other changes",
                          "Make those in a statement of their own.");
    }
    return options;
}

void damson_refuse_mixed_conversion(Node *tree)
{
    const char *method = IsA(tree, AlterTableStmt) ? new_method((AlterTableStmt *) tree) : NULL;
    if (method && strcmp(method, DAMSON_NAME) != 0)
        take_options((AlterTableStmt *) tree, false);
}

/* A concurrent build that failed left its index on the coordinator alone. */
static void check_indexes(Relation table)
{
    ListCell *cell;
    foreach (cell, RelationGetIndexList(table)) {
        if (!get_index_isvalid(lfirst_oid(cell)))
            damson_refuse_with_segments("an invalid index", "Drop the index first.");
        if (get_index_isclustered(lfirst_oid(cell)))
            damson_refuse("CLUSTER", "Run ALTER TABLE ... SET WITHOUT CLUSTER first.");
    }
}

/* REINDEX, or any rewrite, may have made such an index valid since. */
static void complete_segments_indexes(Relation table)
{
    ListCell *cell;
    if (damson_node_segment_count() == 0 || RelationUsesLocalBuffers(table))
        return;
    foreach (cell, RelationGetIndexList(table)) {
        int level = damson_print_exactly();
        const char *sql = pg_get_indexdef_string(lfirst_oid(cell));
        AtEOXact_GUC(true, level);
        damson_replay((DamsonReplay){.sql = sql, .only_if_missing = true});
    }
}

static void check_can_be_damson(Relation table)
{
    Oid relid = RelationGetRelid(table);
    if (creating_extension ||
        strcmp(get_namespace_name(table->rd_rel->relnamespace), DAMSON_NAME) == 0)
        damson_refuse("conversion of an extension's table", NULL);
    if (table->rd_rel->relpersistence == RELPERSISTENCE_UNLOGGED)
        damson_refuse("UNLOGGED", "Run ALTER TABLE ... SET LOGGED first.");
    if (OidIsValid(table->rd_rel->reltablespace))
        damson_refuse("a tablespace", "Move the table to the database's tablespace first.");
    if (OidIsValid(table->rd_rel->reloftype))
        damson_refuse("CREATE TABLE OF a type", "Run ALTER TABLE ... NOT OF first.");
    if (find_inheritance_children(relid, NoLock) ||
        (has_superclass(relid) && !table->rd_rel->relispartition))
        damson_refuse("inheritance", NULL);
    if (table->rd_rel->relkind == RELKIND_RELATION &&
        table->rd_rel->relreplident != REPLICA_IDENTITY_DEFAULT)
        damson_refuse("REPLICA IDENTITY", "Run ALTER TABLE ... REPLICA IDENTITY DEFAULT first.");
    damson_refuse_if_published(relid);
    check_indexes(table);
}

/* It sees every row, whatever the user's privileges and the table's policies. */
static Query *query_for_rows(Relation table)
{
    Query *query =
        damson_unchecked_query(RelationGetRelid(table), AccessShareLock, NULL, InvalidOid);
    RangeTblRef *from = makeNode(RangeTblRef);
    from->rtindex = 1;
    query->jointree = makeFromExpr(list_make1(from), NULL);
    for (int at = 0; at < RelationGetNumberOfAttributes(table); at++) {
        const FormData_pg_attribute *column = TupleDescAttr(RelationGetDescr(table), at);
        Expr *value = column->attisdropped || damson_is_virtual(column)
                          ? (Expr *) makeNullConst(INT4OID, -1, InvalidOid)
                          : (Expr *) makeVar(1, column->attnum, column->atttypid, column->atttypmod,
                                             column->attcollation, 0);
        query->targetList =
            lappend(query->targetList, makeTargetEntry(value, column->attnum, NULL, false));
    }
    return query;
}

/* As for any rewrite, the latest snapshot: the lock has waited for every writer. */
static Tuplestorestate *set_rows_aside(Relation table)
{
    Tuplestorestate *rows = tuplestore_begin_heap(false, false, maintenance_work_mem);
    DestReceiver *receiver = CreateDestReceiver(DestTuplestore);
    SetTuplestoreDestReceiverParams(receiver, rows, CurrentMemoryContext, true, NULL, NULL);
    PushActiveSnapshot(GetLatestSnapshot());
    QueryDesc *query =
        CreateQueryDesc(pg_plan_query(query_for_rows(table), "", 0, NULL), "", GetActiveSnapshot(),
                        InvalidSnapshot, receiver, NULL, NULL, 0);
    ExecutorStart(query, 0);
    ExecutorRun(query, ForwardScanDirection, 0);
    ExecutorFinish(query);
    ExecutorEnd(query);
    FreeQueryDesc(query);
    PopActiveSnapshot();
    return rows;
}

static DamsonPlacement *new_placement(Relation table, List *options)
{
    check_can_be_damson(table);
    if (table->rd_rel->relispartition) {
        Oid parent = get_partition_parent(RelationGetRelid(table), true);
        options = damson_with_inherited(options, damson_options_for_partitions(parent));
    }
    DamsonPlacement *placement = damson_placement_from_options(table, options);
    damson_check_existing_constraints(table, placement);
    complete_segments_indexes(table);
    return placement;
}

/* The label tells PostgreSQL's rewrite where to put the rows, or to look for them. */
static void prepare_table(DamsonConversion *conversion, Relation table, List *options)
{
    DamsonPlacement *placement =
        conversion->is_to_damson ? new_placement(table, options) : damson_placement(table);
    if (placement->segment_count > 0 && RelationIsPopulated(table))
        conversion->rows = set_rows_aside(table);
    /* The rewrite then replaces its indexes and its TOAST table too. */
    if (placement->segment_count > 0 || damson_node_segment_id() >= 0)
        RelationSetNewRelfilenumber(table, table->rd_rel->relpersistence);
    if (!conversion->is_to_damson)
        placement->segment_count = 0;
    damson_store_placement(table, placement);
}

DamsonConversion *damson_begin_conversion(Node *tree)
{
    AlterTableStmt *statement = (AlterTableStmt *) tree;
    const char *method = IsA(tree, AlterTableStmt) ? new_method(statement) : NULL;
    Oid relid = method ? AlterTableLookupRelation(statement, AccessExclusiveLock) : InvalidOid;
    if (!OidIsValid(relid))
        return NULL;
    bool is_to_damson = strcmp(method, DAMSON_NAME) == 0;
    char kind = get_rel_relkind(relid);
    if (kind == RELKIND_PARTITIONED_TABLE && (is_to_damson || damson_has_placement(relid)))
        damson_refuse("SET ACCESS METHOD on a partitioned table", "Convert each partition.");
    if ((kind != RELKIND_RELATION && kind != RELKIND_MATVIEW) ||
        is_to_damson == damson_is_table(relid))
        return NULL;

    DamsonConversion *conversion = palloc(sizeof *conversion);
    *conversion = (DamsonConversion){.table = relid, .is_to_damson = is_to_damson};
    (void) get_table_am_oid(method, false);
    Relation table = table_open(relid, NoLock);
    CheckTableNotInUse(table, "ALTER TABLE");
    prepare_table(conversion, table, take_options(statement, is_to_damson));
    table_close(table, NoLock);
    return conversion;
}

void damson_check_use_in_conversion(const DamsonConversion *conversion, const List *used)
{
    if (conversion->rows && list_member_oid(used, conversion->table))
        ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
                errmsg("cannot use table \"%s\" while its access method changes",
                       get_rel_name(conversion->table)),
                errdetail("Its rows are on their way to or from the segments."));
}

static void load_rows(Relation table, Tuplestorestate *rows, TupleTableSlot *row)
{
    CommandId command = GetCurrentCommandId(true);
    while (tuplestore_gettupleslot(rows, true, false, row)) {
        CHECK_FOR_INTERRUPTS();
        damson_load_rows(table, &row, 1, command);
    }
    damson_finish_loads_of(RelationGetRelid(table));
}

static void insert_rows(Relation table, Tuplestorestate *rows, TupleTableSlot *row)
{
    CommandId command = GetCurrentCommandId(true);
    BulkInsertState bulk = GetBulkInsertState();
    DamsonIndexer *indexer = damson_indexer_begin(table);
    while (tuplestore_gettupleslot(rows, true, false, row)) {
        CHECK_FOR_INTERRUPTS();
        table_tuple_insert(table, row, command, TABLE_INSERT_SKIP_FSM, bulk);
        damson_index_row(indexer, row);
    }
    damson_indexer_end(indexer);
    FreeBulkInsertState(bulk);
    table_finish_bulk_insert(table, TABLE_INSERT_SKIP_FSM);
}

/* Index expressions and comparisons are the owner's code, which must not run as anybody else. */
static void put_rows_back(const DamsonConversion *conversion)
{
    Relation table = table_open(conversion->table, NoLock);
    TupleTableSlot *row = MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsMinimalTuple);
    DamsonActing acting = damson_act_as_owner(table);
    (conversion->is_to_damson ? load_rows : insert_rows)(table, conversion->rows, row);
    damson_stop_acting(acting);
    ExecDropSingleTupleTableSlot(row);
    tuplestore_end(conversion->rows);
    table_close(table, NoLock);
}

void damson_finish_conversion(DamsonConversion *conversion)
{
    CommandCounterIncrement();
    if (!conversion->is_to_damson) {
        SetSecurityLabel(&(ObjectAddress){RelationRelationId, conversion->table, 0}, DAMSON_NAME,
                         NULL);
        CacheInvalidateRelcacheByRelid(conversion->table);
        CommandCounterIncrement();
    }
    damson_open_view_on_segment(conversion->table);
    if (conversion->rows)
        put_rows_back(conversion);
}
