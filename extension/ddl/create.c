#include "postgres.h"

#include "access/reloptions.h"
#include "access/table.h"
#include "access/tableam.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "catalog/placement.h"
#include "compat/columns.h"
#include "ddl/create.h"
#include "ddl/partition.h"
#include "ddl/refusals.h"
#include "ddl/view.h"

IntoClause *damson_creation_target(Node *tree)
{
    if (IsA(tree, ExplainStmt))
        tree = castNode(Query, ((ExplainStmt *) tree)->query)->utilityStmt;
    return tree && IsA(tree, CreateTableAsStmt) ? ((CreateTableAsStmt *) tree)->into : NULL;
}

static bool uses_damson(char **method, bool expects_heap)
{
    if (strcmp(*method ? *method : default_table_access_method, DAMSON_NAME) != 0)
        return false;
    if (!expects_heap)
        return true;
    if (*method)
        damson_refuse("creation by an extension's script", NULL);
    *method = DEFAULT_TABLE_ACCESS_METHOD;
    return false;
}

List *damson_take_placement_options(List **options)
{
    List *taken = NIL;
    ListCell *cell;
    foreach (cell, *options) {
        DefElem *option = lfirst_node(DefElem, cell);
        if (option->defnamespace == NULL && damson_is_placement_option(option->defname)) {
            taken = lappend(taken, option);
            *options = foreach_delete_current(*options, cell);
        }
    }
    return taken;
}

static void check_storage(const RangeVar *name, const char *tablespace)
{
    if (name->relpersistence == RELPERSISTENCE_UNLOGGED)
        damson_refuse("UNLOGGED", "Create a logged table, or a temporary one.");
    if (tablespace && strcmp(tablespace, "pg_default") != 0)
        damson_refuse("a tablespace", NULL);
}

static bool is_order(const DefElem *option)
{
    return strcmp(option->defname, "order_by") == 0;
}

List *damson_with_inherited(List *own, List *inherited)
{
    List *options = list_copy(own);
    ListCell *cell;
    ListCell *other;
    foreach (cell, inherited) {
        bool is_overridden = false;
        foreach (other, own)
            is_overridden |= is_order(lfirst(other)) == is_order(lfirst(cell));
        if (!is_overridden)
            options = lappend(options, lfirst(cell));
    }
    return options;
}

static List *begin_create_table(CreateStmt *tree)
{
    List *options = damson_take_placement_options(&tree->options);
    /* A partitioned parent has no access method of its own, so the default one is not its. */
    if (tree->partspec && tree->accessMethod == NULL && options == NIL)
        return NIL;
    options = damson_with_inherited(options, damson_parent_options(tree));
    if (tree->partspec)
        tree->accessMethod = NULL;
    if (tree->inhRelations && !tree->partbound)
        damson_refuse("inheritance", NULL);
    if (tree->ofTypename)
        damson_refuse("CREATE TABLE OF a type", "Use LIKE to copy the type's columns.");
    check_storage(tree->relation, tree->tablespacename);
    if (tree->partspec && options == NIL) /* only its options show that it is to get a label */
        return list_make1(makeDefElem("distribution", (Node *) makeString("hashed"), -1));
    return options;
}

List *damson_begin_creation(Node *tree, bool expects_heap)
{
    if (IsA(tree, CreateStmt) && !((CreateStmt *) tree)->accessMethod &&
        damson_parent_options((CreateStmt *) tree))
        ((CreateStmt *) tree)->accessMethod = pstrdup(DAMSON_NAME);
    if (IsA(tree, CreateStmt) && uses_damson(&((CreateStmt *) tree)->accessMethod, expects_heap))
        return begin_create_table((CreateStmt *) tree);

    IntoClause *into = damson_creation_target(tree);
    if (into == NULL || !uses_damson(&into->accessMethod, expects_heap))
        return NIL;
    check_storage(into->rel, into->tableSpaceName);
    return damson_take_placement_options(&into->options);
}

void damson_finish_creation(Oid relid, List *placement_options)
{
    Relation table = table_open(relid, NoLock);
    damson_check_tablespace(table);
    damson_refuse_if_published(relid);
    damson_store_placement(table, damson_placement_from_options(table, placement_options));
    table_close(table, NoLock);
    damson_open_view_on_segment(relid);
}

static void append_columns(StringInfo sql, TupleDesc columns)
{
    for (int i = 0; i < columns->natts; i++) {
        Form_pg_attribute column = TupleDescAttr(columns, i);
        appendStringInfo(
            sql, "%s%s %s", i > 0 ? ", " : "", quote_identifier(NameStr(column->attname)),
            format_type_extended(column->atttypid, column->atttypmod,
                                 FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));
        if (column->attcollation != get_typcollation(column->atttypid))
            appendStringInfo(sql, " COLLATE %s", generate_collation_name(column->attcollation));
        const char *constraint = damson_not_null_name(column->attrelid, column->attnum);
        if (constraint)
            appendStringInfo(sql, " CONSTRAINT %s", quote_identifier(constraint));
        if (column->attnotnull)
            appendStringInfoString(sql, " NOT NULL");
    }
}

static List *stored_options(Oid relid)
{
    bool is_null;
    Datum options = SysCacheGetAttr(RELOID, SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid)),
                                    Anum_pg_class_reloptions, &is_null);
    return is_null ? NIL : untransformRelOptions(options);
}

char *damson_table_definition(Oid relid, List *placement_options)
{
    Relation table = table_open(relid, NoLock);
    StringInfoData sql;
    initStringInfo(&sql);
    appendStringInfo(&sql, "CREATE %sTABLE %s (", RelationIsPermanent(table) ? "" : "UNLOGGED ",
                     quote_qualified_identifier(get_namespace_name(RelationGetNamespace(table)),
                                                RelationGetRelationName(table)));
    append_columns(&sql, RelationGetDescr(table));
    appendStringInfo(&sql, ") USING %s", quote_identifier(get_am_name(table->rd_rel->relam)));
    table_close(table, NoLock);

    List *options = list_concat_copy(placement_options, stored_options(relid));
    ListCell *cell;
    foreach (cell, options) {
        DefElem *option = lfirst_node(DefElem, cell);
        appendStringInfo(&sql, "%s%s = %s", foreach_current_index(cell) == 0 ? " WITH (" : ", ",
                         quote_identifier(option->defname),
                         quote_literal_cstr(defGetString(option)));
    }
    if (options)
        appendStringInfoChar(&sql, ')');
    return sql.data;
}
