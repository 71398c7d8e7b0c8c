#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "miscadmin.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat/columns.h"
#include "ddl/emptied.h"
#include "gang/settings.h"
#include "rewrite/alter.h"
#include "rewrite/deal.h"
#include "rewrite/errand.h"
#include "rewrite/placing.h"
#include "rewrite/shape.h"
#include "rewrite/statement.h"
#include "rewrite/values.h"
#include "table/estimate.h"

/* What the rehearsal finds out about one table. */
typedef struct {
    DamsonShadowPlan *plan;
    List *checks_before;
    int width_before;
    TupleDesc columns;
    bool checks_whole_row;
} Draft;

typedef struct {
    const DamsonJob *job;
    List *drafts;
    List *plans;
} Rehearsal;

/* What the planner knows of a table's size. It goes with the storage. */
typedef struct {
    double estimate;
    int32 pages;
    float4 tuples;
} TableSize;

static void relabel(const Bitmapset *nodes, Relation table, const DamsonPlacement *placement)
{
    DamsonShadowPlan plan = {.table = RelationGetRelid(table),
                             .label = damson_placement_label(table, placement)};
    damson_run_errand(nodes, (DamsonErrandCall){.kind = DAMSON_RELABEL, .plan = &plan});
}

/* Meanwhile the statement may drop any column, and add any unique index. */
static void lift_placements(const Bitmapset *nodes, const List *placings)
{
    ListCell *cell;
    foreach (cell, placings) {
        Relation table = relation_open(((DamsonPlacing *) lfirst(cell))->table, NoLock);
        relabel(nodes, table,
                &(DamsonPlacement){.distribution = DAMSON_REPLICATED,
                                   .segment_count = damson_placement(table)->segment_count});
        relation_close(table, NoLock);
    }
}

static List *tables_and_ancestors(const List *plans)
{
    List *tables = NIL;
    ListCell *cell;
    foreach (cell, plans) {
        Oid table = ((DamsonShadowPlan *) lfirst(cell))->table;
        tables = list_concat_unique_oid(lappend_oid(tables, table), get_partition_ancestors(table));
    }
    return tables;
}

static void run_statement(const DamsonJob *job, const List *emptied_plans, DamsonAlterMode mode)
{
    damson_keep_queries_off(tables_and_ancestors(emptied_plans));
    damson_set_alter_mode(mode);
    PG_TRY();
    {
        damson_job_run_statement(job, job->statement);
    }
    PG_FINALLY();
    {
        damson_set_alter_mode(DAMSON_ALTER_AS_USUAL);
        damson_keep_queries_off(NIL);
    }
    PG_END_TRY();
}

/* A statement that only sets options is left to set_options. */
static void alter_emptied(const DamsonJob *job, const List *plans, DamsonAlterMode mode)
{
    const AlterTableStmt *statement = castNode(AlterTableStmt, job->statement);
    const Bitmapset *nodes = mode == DAMSON_ALTER_REHEARSED ? bms_make_singleton(DAMSON_COORDINATOR)
                                                            : damson_all_nodes();
    const List *placings = damson_placings(statement, job->table);
    ListCell *cell;
    if (RangeVarGetRelid(statement->relation, NoLock, true) != job->table)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("\"%s\" no longer names the table that was being changed",
                       statement->relation->relname));
    foreach (cell, plans)
        damson_run_errand(nodes,
                          (DamsonErrandCall){.kind = DAMSON_SET_ASIDE, .plan = lfirst(cell)});
    if (!damson_only_places(statement)) {
        lift_placements(nodes, placings);
        run_statement(job, plans, mode);
    }

    foreach (cell, placings) {
        const DamsonPlacing *placing = lfirst(cell);
        Relation table = relation_open(placing->table, NoLock);
        relabel(nodes, table, damson_place(placing, table));
        relation_close(table, NoLock);
    }
}

/* It reads no row, so it can wait until they are back, for event triggers that use them. */
static void set_options(const DamsonJob *job, DamsonAlterMode mode)
{
    if (damson_only_places(castNode(AlterTableStmt, job->statement)))
        run_statement(job, NIL, mode);
}

static Draft *begin_draft(const DamsonJob *job, Oid relid, int number)
{
    StringInfoData settings;
    initStringInfo(&settings);
    damson_write_settings(&settings);
    Relation table = table_open(relid, NoLock);
    Draft *draft = palloc(sizeof *draft);
    *draft = (Draft){.plan = palloc(sizeof(DamsonShadowPlan)),
                     .checks_before = damson_validated_checks(table),
                     .width_before = RelationGetNumberOfAttributes(table)};
    *draft->plan = (DamsonShadowPlan){
        .schema = psprintf(DAMSON_SHADOW_PREFIX INT64_FORMAT "_%d", job->id, number),
        .name = get_rel_name(relid),
        .from_count = damson_placement(table)->segment_count,
        .is_deterministic = true,
        .table = relid,
        .cluster_count = damson_node_segment_count(),
        .shape_before = damson_table_shape(relid),
        .role = GetUserId(),
        .settings = settings.data,
        .settings_bytes = settings.len};
    table_close(table, NoLock);
    return draft;
}

static DamsonNewColumn *see_column(const Draft *draft, Relation table, Form_pg_attribute attribute)
{
    DamsonNewColumn *column = palloc(sizeof *column);
    *column = (DamsonNewColumn){.fate = attribute->attisdropped ? DAMSON_DROPPED : DAMSON_KEPT,
                                .not_null = damson_is_never_null(table, attribute->attnum - 1) &&
                                            !damson_is_virtual(attribute),
                                .name = pstrdup(NameStr(attribute->attname))};
    if (attribute->attgenerated && attribute->attnum > draft->width_before) {
        column->fate = DAMSON_GENERATED;
        column->value = damson_value_text(build_column_default(table, attribute->attnum),
                                          RelationGetRelid(table));
    }
    return column;
}

static void see_outcome(Draft *draft)
{
    DamsonShadowPlan *plan = draft->plan;
    Relation table = table_open(plan->table, NoLock);
    draft->columns = CreateTupleDescCopy(RelationGetDescr(table));
    for (int at = 0; at < draft->columns->natts; at++)
        plan->columns = lappend(
            plan->columns, see_column(draft, table, TupleDescAttr(RelationGetDescr(table), at)));
    plan->label = damson_placement_label(table, damson_placement(table));
    plan->to_count = damson_placement(table)->segment_count;
    plan->checks = damson_check_definitions(table, draft->checks_before);
    draft->checks_whole_row = damson_checks_whole_row(table, draft->checks_before);
    plan->indexes = damson_index_definitions(table);
    plan->shape_after = damson_table_shape(plan->table);
    table_close(table, NoLock);
}

/* Event triggers fire at the swap alone. */
static void rehearse(void *argument)
{
    const Rehearsal *rehearsal = argument;
    ListCell *cell;
    set_config_option("session_replication_role", "replica", PGC_SUSET, PGC_S_SESSION,
                      GUC_ACTION_LOCAL, true, ERROR, false);
    alter_emptied(rehearsal->job, rehearsal->plans, DAMSON_ALTER_REHEARSED);
    set_options(rehearsal->job, DAMSON_ALTER_REHEARSED);
    foreach (cell, rehearsal->drafts)
        see_outcome(lfirst(cell));
}

static void name_type(DamsonNewColumn *column, const FormData_pg_attribute *attribute)
{
    int level = damson_use_plain_settings();
    column->type = format_type_with_typemod(attribute->atttypid, attribute->atttypmod);
    if (OidIsValid(attribute->attcollation))
        column->collation = generate_collation_name(attribute->attcollation);
    AtEOXact_GUC(true, level);
}

/* New values are computed from the old columns, so this comes after the rehearsal is undone. */
static void add_values(const DamsonJob *job, const Draft *draft)
{
    Relation named = relation_open(job->table, NoLock);
    for (int at = 0; at < draft->columns->natts; at++) {
        DamsonNewColumn *column = list_nth(draft->plan->columns, at);
        Form_pg_attribute attribute = TupleDescAttr(draft->columns, at);
        if (column->fate == DAMSON_KEPT) {
            column->value = damson_new_value(castNode(AlterTableStmt, job->statement), named,
                                             attribute, at >= draft->width_before, draft->plan);
            column->fate = column->value ? DAMSON_CONVERTED : DAMSON_KEPT;
        }
        if (column->value)
            name_type(column, attribute);
    }
    relation_close(named, NoLock);
}

bool damson_rehearse(const DamsonJob *job, List **plans)
{
    Rehearsal rehearsal = {.job = job};
    ListCell *cell;
    foreach (cell, damson_tables_to_copy(castNode(AlterTableStmt, job->statement), job->table)) {
        Draft *draft = begin_draft(job, lfirst_oid(cell), foreach_current_index(cell));
        rehearsal.drafts = lappend(rehearsal.drafts, draft);
        rehearsal.plans = lappend(rehearsal.plans, draft->plan);
    }
    *plans = rehearsal.plans;
    if (rehearsal.plans == NIL)
        return true;
    damson_job_rehearse(rehearse, &rehearsal, 0);
    foreach (cell, rehearsal.drafts)
        if (((const Draft *) lfirst(cell))->checks_whole_row)
            return false;
    PushActiveSnapshot(GetTransactionSnapshot());
    foreach (cell, rehearsal.drafts)
        add_values(job, lfirst(cell));
    PopActiveSnapshot();
    return true;
}

static TableSize size_of(Oid relid)
{
    Relation table = table_open(relid, NoLock);
    TableSize size = {damson_row_estimate(table), table->rd_rel->relpages,
                      table->rd_rel->reltuples};
    table_close(table, NoLock);
    return size;
}

static void restore_size(Oid relid, TableSize size)
{
    Relation table = table_open(relid, NoLock);
    PushActiveSnapshot(GetLatestSnapshot());
    damson_correct_estimate(table, (uint64) size.estimate);
    PopActiveSnapshot();
    table_close(table, NoLock);

    Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
    HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
    ((Form_pg_class) GETSTRUCT(row))->relpages = size.pages;
    ((Form_pg_class) GETSTRUCT(row))->reltuples = size.tuples;
    CatalogTupleUpdate(catalog, &row->t_self, row);
    table_close(catalog, RowExclusiveLock);
    CommandCounterIncrement();
}

void damson_swap(const DamsonJob *job, const List *plans)
{
    TableSize *sizes = palloc(list_length(plans) * sizeof *sizes);
    ListCell *cell;
    foreach (cell, plans)
        sizes[foreach_current_index(cell)] = size_of(((DamsonShadowPlan *) lfirst(cell))->table);
    alter_emptied(job, plans, DAMSON_ALTER_EMPTIED);
    foreach (cell, plans) {
        const DamsonShadowPlan *plan = lfirst(cell);
        if (damson_table_shape(plan->table) != plan->shape_after)
            ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                    errmsg("the statement would no longer do the same to table \"%s\"", plan->name),
                    errdetail("Something that it names or makes has changed since it began."),
                    errhint("Run it again."));
        damson_run_errand(damson_all_nodes(),
                          (DamsonErrandCall){.kind = DAMSON_INSTALL, .plan = plan});
        restore_size(plan->table, sizes[foreach_current_index(cell)]);
    }
    set_options(job, DAMSON_ALTER_EMPTIED);
}
