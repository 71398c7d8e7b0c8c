#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parse_relation.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"

#include "catalog/placement.h"
#include "compat/boundary.h"
#include "compat/calls.h"
#include "ddl/exact_text.h"
#include "rewrite/plan.h"

#define PLAN_VERSION 1

enum { COLUMN_JOB = 1, COLUMN_TABLE, COLUMN_PLAN };

static void put_definitions(DmBuffer *buffer, const List *definitions)
{
    ListCell *cell;
    dm_put_u32(buffer, list_length(definitions));
    foreach (cell, definitions) {
        dm_put_text(buffer, ((DamsonDefinition *) lfirst(cell))->name);
        dm_put_text(buffer, ((DamsonDefinition *) lfirst(cell))->text);
    }
}

static List *get_definitions(DmReader *reader)
{
    List *definitions = NIL;
    for (uint32 left = dm_get_u32(reader); left > 0; left--) {
        DamsonDefinition *definition = palloc(sizeof *definition);
        definition->name = dm_get_text(reader);
        definition->text = dm_get_text(reader);
        definitions = lappend(definitions, definition);
    }
    return definitions;
}

static void put_column(DmBuffer *buffer, const DamsonNewColumn *column)
{
    dm_put_u32(buffer, column->fate);
    dm_put_u32(buffer, column->not_null);
    dm_put_text(buffer, column->name);
    dm_put_text(buffer, column->type);
    dm_put_text(buffer, column->collation);
    dm_put_text(buffer, column->value);
}

static DamsonNewColumn *get_column(DmReader *reader)
{
    DamsonNewColumn *column = palloc(sizeof *column);
    column->fate = dm_get_u32(reader);
    column->not_null = dm_get_u32(reader);
    column->name = dm_get_text(reader);
    column->type = dm_get_text(reader);
    column->collation = dm_get_text(reader);
    column->value = dm_get_text(reader);
    return column;
}

void damson_put_plan(DmBuffer *buffer, const DamsonShadowPlan *plan)
{
    ListCell *cell;
    dm_put_u32(buffer, PLAN_VERSION);
    dm_put_text(buffer, plan->schema);
    dm_put_text(buffer, plan->name);
    dm_put_text(buffer, plan->label);
    dm_put_u32(buffer, plan->from_count);
    dm_put_u32(buffer, plan->to_count);
    dm_put_u32(buffer, plan->converts_on_coordinator);
    dm_put_u32(buffer, plan->is_deterministic);
    dm_put_u32(buffer, list_length(plan->columns));
    foreach (cell, plan->columns)
        put_column(buffer, lfirst(cell));
    put_definitions(buffer, plan->checks);
    put_definitions(buffer, plan->indexes);
    dm_put_u32(buffer, plan->table);
    dm_put_u32(buffer, plan->cluster_count);
    dm_put_u64(buffer, plan->shape_before);
    dm_put_u64(buffer, plan->shape_after);
    dm_put_u32(buffer, plan->role);
    dm_put_u32(buffer, plan->settings_bytes);
    dm_put_bytes(buffer, plan->settings, plan->settings_bytes);
}

DamsonShadowPlan *damson_get_plan(DmReader *reader)
{
    DamsonShadowPlan *plan = palloc0(sizeof *plan);
    if (dm_get_u32(reader) != PLAN_VERSION)
        dm_reader_refuse(reader, "its format version is unknown");
    plan->schema = dm_get_text(reader);
    plan->name = dm_get_text(reader);
    plan->label = dm_get_text(reader);
    plan->from_count = (int) dm_get_u32(reader);
    plan->to_count = (int) dm_get_u32(reader);
    plan->converts_on_coordinator = dm_get_u32(reader);
    plan->is_deterministic = dm_get_u32(reader);
    for (uint32 left = dm_get_u32(reader); left > 0; left--)
        plan->columns = lappend(plan->columns, get_column(reader));
    plan->checks = get_definitions(reader);
    plan->indexes = get_definitions(reader);
    plan->table = dm_get_u32(reader);
    plan->cluster_count = (int) dm_get_u32(reader);
    plan->shape_before = dm_get_u64(reader);
    plan->shape_after = dm_get_u64(reader);
    plan->role = dm_get_u32(reader);
    plan->settings_bytes = dm_get_u32(reader);
    plan->settings = dm_get_bytes(reader, plan->settings_bytes);
    return plan;
}

static Relation open_plans(LOCKMODE lock)
{
    return table_open(get_relname_relid("_shadows", get_namespace_oid(DAMSON_NAME, false)), lock);
}

/* A long plan is toasted. That needs some snapshot, and neither a step nor a commit has one. */
static Snapshot hold_snapshot_for_toast(Relation plans)
{
    return RegisterSnapshot(GetCatalogSnapshot(RelationGetRelid(plans)));
}

void damson_store_plan(int64 job, const DamsonShadowPlan *plan)
{
    DmBuffer bytes = {.arena = damson_arena(CurrentMemoryContext)};
    damson_put_plan(&bytes, plan);
    Datum values[] = {Int64GetDatum(job), ObjectIdGetDatum(plan->table),
                      PointerGetDatum(cstring_to_text_with_len(bytes.data, (int) bytes.length))};
    bool nulls[lengthof(values)] = {0};
    Relation plans = open_plans(RowExclusiveLock);
    Snapshot held = hold_snapshot_for_toast(plans);
    simple_heap_insert(plans, heap_form_tuple(RelationGetDescr(plans), values, nulls));
    UnregisterSnapshot(held);
    table_close(plans, NoLock);
    CommandCounterIncrement();
}

/* Copies of the rows, still toasted. A writer's own snapshot may be older than the plan. */
static List *find_rows(Relation plans, AttrNumber column, Datum wanted)
{
    List *rows = NIL;
    SysScanDesc scan = systable_beginscan(plans, InvalidOid, false, SnapshotSelf, 0, NULL);
    for (HeapTuple row; (row = systable_getnext(scan));)
        if (heap_getattr(row, column, RelationGetDescr(plans), &(bool){false}) == wanted)
            rows = lappend(rows, heap_copytuple(row));
    systable_endscan(scan);
    return rows;
}

static Oid table_of(HeapTuple row, Relation plans)
{
    return DatumGetObjectId(
        heap_getattr(row, COLUMN_TABLE, RelationGetDescr(plans), &(bool){false}));
}

static int compare_plans(const ListCell *a, const ListCell *b)
{
    Oid x = ((DamsonShadowPlan *) lfirst(a))->table;
    Oid y = ((DamsonShadowPlan *) lfirst(b))->table;
    return (x > y) - (x < y);
}

static List *read_plans(AttrNumber column, Datum wanted)
{
    List *found = NIL;
    ListCell *cell;
    Relation plans = open_plans(AccessShareLock);
    Snapshot held = hold_snapshot_for_toast(plans);
    foreach (cell, find_rows(plans, column, wanted)) {
        const bytea *bytes = DatumGetByteaPCopy(heap_getattr(
            (HeapTuple) lfirst(cell), COLUMN_PLAN, RelationGetDescr(plans), &(bool){false}));
        DmReader reader = {VARDATA(bytes), VARSIZE(bytes) - VARHDRSZ, "the plan of a shadow copy"};
        found = lappend(found, damson_get_plan(&reader));
    }
    UnregisterSnapshot(held);
    table_close(plans, NoLock);
    list_sort(found, compare_plans);
    return found;
}

void damson_drop_plans(int64 job)
{
    ListCell *cell;
    Relation plans = open_plans(RowExclusiveLock);
    Snapshot held = hold_snapshot_for_toast(plans);
    foreach (cell, find_rows(plans, COLUMN_JOB, Int64GetDatum(job)))
        simple_heap_delete(plans, &((HeapTuple) lfirst(cell))->t_self);
    UnregisterSnapshot(held);
    table_close(plans, NoLock);
}

List *damson_planned_tables(int64 job)
{
    List *tables = NIL;
    ListCell *cell;
    Relation plans = open_plans(AccessShareLock);
    foreach (cell, find_rows(plans, COLUMN_JOB, Int64GetDatum(job)))
        tables = lappend_oid(tables, table_of(lfirst(cell), plans));
    table_close(plans, NoLock);
    list_sort(tables, list_oid_cmp);
    return tables;
}

List *damson_plans_of_job(int64 job)
{
    return read_plans(COLUMN_JOB, Int64GetDatum(job));
}

DamsonShadowPlan *damson_plan_of_table(Oid table)
{
    List *plans = read_plans(COLUMN_TABLE, ObjectIdGetDatum(table));
    return plans ? linitial(plans) : NULL;
}

Oid damson_shadow_of(const DamsonShadowPlan *plan)
{
    return get_relname_relid(plan->name, get_namespace_oid(plan->schema, true));
}

Relation damson_open_shadow(const DamsonShadowPlan *plan, LOCKMODE lock)
{
    Oid relid = damson_shadow_of(plan);
    if (!OidIsValid(relid))
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
                errmsg("the shadow copy of table \"%s\" does not exist", plan->name));
    return table_open(relid, lock);
}

int damson_use_plain_settings(void)
{
    static const char *const settings[][2] = {{"search_path", "pg_catalog, pg_temp"},
                                              {"DateStyle", "ISO"},
                                              {"IntervalStyle", "postgres"},
                                              {"TimeZone", "UTC"},
                                              {"array_nulls", "on"},
                                              {"extra_float_digits", "3"},
                                              {"quote_all_identifiers", "off"},
                                              {"standard_conforming_strings", "on"},
                                              {"transform_null_equals", "off"},
                                              {"xmloption", "content"}};
    int level = NewGUCNestLevel();
    for (size_t at = 0; at < lengthof(settings); at++)
        set_config_option(settings[at][0], settings[at][1], PGC_USERSET, PGC_S_SESSION,
                          GUC_ACTION_SAVE, true, ERROR, false);
    return level;
}

Node *damson_transform_value(Node *raw, Relation table)
{
    ParseState *parser = make_parsestate(NULL);
    addNSItemToQuery(
        parser, addRangeTableEntryForRelation(parser, table, AccessShareLock, NULL, false, true),
        false, true, true);
    Node *value = transformExpr(parser, copyObjectImpl(raw), EXPR_KIND_ALTER_COL_TRANSFORM);
    assign_expr_collations(parser, value);
    return value;
}

Node *damson_parse_value(const char *sql, Relation table)
{
    int level = damson_use_plain_settings();
    RawStmt *raw = linitial(raw_parser(psprintf("SELECT %s", sql), RAW_PARSE_DEFAULT));
    const ResTarget *target = linitial(castNode(SelectStmt, raw->stmt)->targetList);
    Node *value = damson_transform_value(target->val, table);
    AtEOXact_GUC(true, level);
    return value;
}

char *damson_value_text(Node *value, Oid table)
{
    value = damson_without_cutting_casts(value);
    int level = damson_use_plain_settings();
    char *sql =
        deparse_expression(value, deparse_context_for(get_rel_name(table), table), false, false);
    AtEOXact_GUC(true, level);
    return sql;
}
