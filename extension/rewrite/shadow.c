#include "postgres.h"

#include "access/htup_details.h"
#include "access/reloptions.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/heap.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_namespace.h"
#include "catalog/toasting.h"
#include "commands/defrem.h"
#include "commands/seclabel.h"
#include "commands/tablecmds.h"
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "parser/parse_utilcmd.h"
#include "parser/parser.h"
#include "storage/lmgr.h"
#include "storage/predicate.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog/placement.h"
#include "compat/calls.h"
#include "rewrite/exchange.h"
#include "rewrite/origins.h"
#include "rewrite/shadow.h"
#include "table/shell.h"

static void drop_with(Oid class_id, Oid object_id, Relation table)
{
    recordDependencyOn(&(ObjectAddress){class_id, object_id, 0},
                       &(ObjectAddress){RelationRelationId, RelationGetRelid(table), 0},
                       DEPENDENCY_AUTO);
    CommandCounterIncrement();
}

/* Calling it temporary only keeps default privileges off it. */
static Oid schema_for(const DamsonShadowPlan *plan, Relation table)
{
    Oid schema = get_namespace_oid(plan->schema, true);
    if (OidIsValid(schema))
        return schema;
    schema = NamespaceCreate(plan->schema, BOOTSTRAP_SUPERUSERID, true);
    drop_with(NamespaceRelationId, schema, table);
    return schema;
}

/* pg_read_all_data can use any schema, and must not get around the table's policies. */
static void hide_rows(Oid relid)
{
    Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
    HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
    ((Form_pg_class) GETSTRUCT(row))->relrowsecurity = true;
    CatalogTupleUpdate(catalog, &row->t_self, row);
    table_close(catalog, RowExclusiveLock);
    CommandCounterIncrement();
}

static Oid create_table(const char *name, Oid schema, TupleDesc columns, Relation table)
{
    DefElem *option = makeDefElem("autovacuum_enabled", (Node *) makeString("false"), -1);
    Datum options = transformRelOptions((Datum) 0, list_make1(option), NULL, NULL, false, false);
    Oid relid = heap_create_with_catalog(
        name, schema, InvalidOid, InvalidOid, InvalidOid, InvalidOid, table->rd_rel->relowner,
        table->rd_rel->relam, columns, NIL, RELKIND_RELATION, RELPERSISTENCE_PERMANENT, false,
        false, ONCOMMIT_NOOP, options, false, false, true, InvalidOid, NULL);
    drop_with(RelationRelationId, relid, table);
    hide_rows(relid);
    return relid;
}

static void describe_column(TupleDesc columns, AttrNumber number, const DamsonNewColumn *column,
                            Relation table)
{
    Form_pg_attribute attribute = TupleDescAttr(columns, number - 1);
    Oid type = INT4OID;
    int32 typmod = -1;
    if (column->fate == DAMSON_KEPT) {
        TupleDescCopyEntry(columns, number, RelationGetDescr(table), number);
        attribute->attislocal = true;
        attribute->attinhcount = 0;
        return;
    }
    if (column->type)
        parseTypeString(column->type, &type, &typmod, NULL);
    TupleDescInitEntry(columns, number, column->name, type, typmod, 0);
    if (column->collation)
        attribute->attcollation =
            get_collation_oid(stringToQualifiedNameList(column->collation, NULL), false);
    if (column->fate == DAMSON_DROPPED) {
        attribute->attisdropped = true;
        attribute->atttypid = InvalidOid;
    }
}

/* Only the coordinator's labels count segments. */
static void store_label(Oid relid, const char *label)
{
    SetSecurityLabel(&(ObjectAddress){RelationRelationId, relid, 0}, DAMSON_NAME,
                     damson_node_segment_id() >= 0 ? damson_label_with_count(label, 0) : label);
    CacheInvalidateRelcacheByRelid(relid);
    CommandCounterIncrement();
}

static Datum toast_options(Relation table)
{
    bool is_null = true;
    HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(table->rd_rel->reltoastrelid));
    Datum options = row ? SysCacheGetAttr(RELOID, row, Anum_pg_class_reloptions, &is_null) : 0;
    return is_null ? (Datum) 0 : options;
}

static void copy_toast_options(Relation from, Relation to)
{
    if (!OidIsValid(from->rd_rel->reltoastrelid) || !OidIsValid(to->rd_rel->reltoastrelid))
        return;
    Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
    Datum options = toast_options(from);
    HeapTuple row = heap_modify_tuple_by_cols(
        SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(to->rd_rel->reltoastrelid)),
        RelationGetDescr(catalog), 1, &(int){Anum_pg_class_reloptions}, &options,
        &(bool){options == 0});
    CatalogTupleUpdate(catalog, &row->t_self, row);
    table_close(catalog, RowExclusiveLock);
    CommandCounterIncrement();
}

void damson_create_shadow(DamsonErrand *errand)
{
    const DamsonShadowPlan *plan = errand->plan;
    Relation table = table_open(errand->table, AccessShareLock);
    TupleDesc columns = CreateTemplateTupleDesc(list_length(plan->columns));
    int level = damson_use_plain_settings();
    for (int at = 0; at < columns->natts; at++)
        describe_column(columns, (AttrNumber) (at + 1), list_nth(plan->columns, at), table);
    AtEOXact_GUC(true, level);
    Oid shadow = create_table(plan->name, schema_for(plan, table), columns, table);
    store_label(shadow, plan->label);
    NewRelationCreateToastTable(shadow, toast_options(table));
    table_close(table, NoLock);
}

void damson_change_capture(DamsonErrand *errand)
{
    Relation table = table_open(errand->table, AccessShareLock);
    damson_set_capture(table, (DamsonCapture) dm_get_u64(&errand->operands));
    table_close(table, NoLock);
}

/* Whose columns an index is defined over. A function of the whole row needs the table's own row
 * type, which fits the shadow's rows unless the columns change. */
static Oid indexed_layout(const DamsonErrand *errand, Oid shadow)
{
    const List *columns = errand->plan->columns;
    Relation table = table_open(errand->table, AccessShareLock);
    bool is_same = list_length(columns) == RelationGetNumberOfAttributes(table);
    for (int at = 0; is_same && at < list_length(columns); at++) {
        bool was_dropped = TupleDescAttr(RelationGetDescr(table), at)->attisdropped;
        is_same = ((DamsonNewColumn *) list_nth(columns, at))->fate ==
                  (was_dropped ? DAMSON_DROPPED : DAMSON_KEPT);
    }
    table_close(table, NoLock);
    return is_same ? errand->table : shadow;
}

static bool has_expressions(const IndexStmt *index)
{
    ListCell *cell;
    foreach (cell, index->indexParams)
        if (lfirst_node(IndexElem, cell)->expr)
            return true;
    return index->whereClause != NULL;
}

static Node *stored_tree(Relation index, AttrNumber column)
{
    bool is_null;
    Datum tree = SysCacheGetAttr(INDEXRELID, index->rd_indextuple, column, &is_null);
    return is_null ? NULL : stringToNode(TextDatumGetCString(tree));
}

/* ALTER TABLE cannot add an index with expressions, so the table has it already. PostgreSQL's own
 * clone would refuse a reference to the whole row. */
static IndexStmt *clone_index(IndexStmt *parsed, Oid table)
{
    Relation index =
        index_open(get_relname_relid(parsed->idxname, get_rel_namespace(table)), AccessShareLock);
    const List *expressions = (List *) stored_tree(index, Anum_pg_index_indexprs);
    int used = 0;
    ListCell *cell;
    foreach (cell, parsed->indexParams) {
        IndexElem *key = lfirst(cell);
        if (key->expr && used == list_length(expressions))
            elog(ERROR, "index \"%s\" has changed during its table's rewrite", parsed->idxname);
        if (key->expr)
            key->expr = list_nth(expressions, used++);
    }
    parsed->whereClause = stored_tree(index, Anum_pg_index_indpred);
    parsed->transformed = true;
    index_close(index, AccessShareLock);
    return parsed;
}

/* Parsing a constant can run a domain's check, which a superuser's move of the table must not. */
static IndexStmt *define_index(const char *sql, Oid table, Oid layout)
{
    int level = damson_use_plain_settings();
    IndexStmt *index =
        castNode(IndexStmt, linitial_node(RawStmt, raw_parser(sql, RAW_PARSE_DEFAULT))->stmt);
    index = layout == table && has_expressions(index) ? clone_index(index, table)
                                                      : transformIndexStmt(layout, index, sql);
    AtEOXact_GUC(true, level);
    if (damson_node_segment_id() >= 0)
        index->tableSpace = NULL;
    return index;
}

static void build_here(Oid shadow, IndexStmt *index)
{
    bool was_replayed = damson_set_replayed(true);
    PG_TRY();
    {
        DefineIndex(shadow, index, InvalidOid, InvalidOid, InvalidOid, -1, false, false, false,
                    false, true);
    }
    PG_FINALLY();
    {
        damson_set_replayed(was_replayed);
    }
    PG_END_TRY();
}

void damson_build_shadow_index(DamsonErrand *errand)
{
    const DamsonDefinition *definition =
        list_nth(errand->plan->indexes, (int) dm_get_u64(&errand->operands));
    Oid shadow = damson_shadow_of(errand->plan);
    table_close(damson_open_shadow(errand->plan, ShareLock), NoLock);
    IndexStmt *index =
        define_index(definition->text, errand->table, indexed_layout(errand, shadow));
    int level = NewGUCNestLevel();
    set_config_option("default_tablespace", "", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true,
                      ERROR, false);
    build_here(shadow, index);
    AtEOXact_GUC(true, level);
}

void damson_set_rows_aside(DamsonErrand *errand)
{
    Relation table = table_open(errand->table, AccessExclusiveLock);
    Oid schema = schema_for(errand->plan, table);
    Oid holder = create_table(ChooseRelationName(errand->plan->name, NULL, "old", schema, false),
                              schema, CreateTemplateTupleDesc(0), table);
    Datum options = toast_options(table);
    TransferPredicateLocksToHeapRelation(table);
    table_close(table, NoLock);
    damson_exchange_tables(errand->table, holder);
    NewRelationCreateToastTable(errand->table, options); /* for the statement to change them */
}

void damson_relabel(DamsonErrand *errand)
{
    LockRelationOid(errand->table, AccessExclusiveLock);
    store_label(errand->table, errand->plan->label);
}

void damson_install_shadow(DamsonErrand *errand)
{
    ListCell *cell;
    Relation copy = damson_open_shadow(errand->plan, AccessExclusiveLock);
    Oid shadow = RelationGetRelid(copy);
    Relation table = table_open(errand->table, AccessExclusiveLock);
    Datum options = toast_options(table);
    copy_toast_options(table, copy);
    table_close(copy, NoLock);
    List *indexes = RelationGetIndexList(table);
    Oid owner = table->rd_rel->relowner;
    table_close(table, NoLock);

    ATExecChangeOwner(shadow, owner, true, AccessExclusiveLock);
    CommandCounterIncrement();
    foreach (cell, indexes) {
        const char *name = get_rel_name(lfirst_oid(cell));
        Oid twin = get_relname_relid(name, get_rel_namespace(shadow));
        if (!OidIsValid(twin))
            elog(ERROR, "the shadow copy lacks index \"%s\"", name);
        Relation index = index_open(lfirst_oid(cell), AccessExclusiveLock);
        TransferPredicateLocksToHeapRelation(index);
        index_close(index, NoLock);
        damson_exchange_indexes(lfirst_oid(cell), twin);
    }
    damson_exchange_tables(errand->table, shadow);
    NewRelationCreateToastTable(errand->table, options); /* if only SET STORAGE calls for one */
}

void damson_clean_up_shadow(DamsonErrand *errand)
{
    if (OidIsValid(errand->table)) {
        Relation table = table_open(errand->table, ShareUpdateExclusiveLock);
        damson_set_capture(table, DAMSON_CAPTURE_NOTHING);
        damson_drop_stale_changes(table);
        damson_drop_origins(table);
        table_close(table, NoLock);
    }
    Oid schema = get_namespace_oid(errand->plan->schema, true);
    if (OidIsValid(schema))
        performDeletion(&(ObjectAddress){NamespaceRelationId, schema, 0}, DROP_CASCADE,
                        PERFORM_DELETION_INTERNAL | PERFORM_DELETION_QUIETLY);
}
