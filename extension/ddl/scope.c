#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/node.h"
#include "catalog/partitions.h"
#include "catalog/placement.h"
#include "ddl/create.h"
#include "ddl/partition.h"
#include "ddl/refusals.h"
#include "ddl/scope.h"
#include "ddl/view.h"

static bool type_is_shared(ObjectType type)
{
    switch (type) {
    case OBJECT_EVENT_TRIGGER:
    case OBJECT_LARGEOBJECT:
    case OBJECT_PUBLICATION:
    case OBJECT_STATISTIC_EXT:
    case OBJECT_SUBSCRIPTION:
    case OBJECT_TABLESPACE:
        return false;
    default:
        return true;
    }
}

static bool moves_database(const AlterDatabaseStmt *tree)
{
    return tree->options &&
           strcmp(linitial_node(DefElem, tree->options)->defname, "tablespace") == 0;
}

bool damson_changes_cluster(Node *tree)
{
    switch (nodeTag(tree)) {
    case T_AlterDatabaseRefreshCollStmt:
    case T_AlterDatabaseSetStmt:
    case T_AlterEventTrigStmt:
    case T_AlterPublicationStmt:
    case T_AlterRoleSetStmt:
    case T_AlterStatsStmt:
    case T_AlterSubscriptionStmt:
    case T_AlterSystemStmt:
    case T_AlterTableMoveAllStmt:
    case T_AlterTableSpaceOptionsStmt:
    case T_ClusterStmt:
    case T_CommentStmt:
    case T_CreateEventTrigStmt:
    case T_CreatePublicationStmt:
    case T_CreateStatsStmt:
    case T_CreateSubscriptionStmt:
    case T_CreateTableSpaceStmt:
    case T_DropSubscriptionStmt:
    case T_DropTableSpaceStmt:
    case T_ExecuteStmt:
    case T_PrepareStmt:
    case T_RefreshMatViewStmt:
        return false;
    case T_AlterDatabaseStmt:
        return !moves_database((AlterDatabaseStmt *) tree);
    case T_AlterExtensionContentsStmt:
        return type_is_shared(((AlterExtensionContentsStmt *) tree)->objtype);
    case T_AlterObjectSchemaStmt:
        return type_is_shared(((AlterObjectSchemaStmt *) tree)->objectType);
    case T_AlterOwnerStmt:
        return type_is_shared(((AlterOwnerStmt *) tree)->objectType);
    case T_DropStmt:
        return type_is_shared(((DropStmt *) tree)->removeType);
    case T_GrantStmt:
        return type_is_shared(((GrantStmt *) tree)->objtype);
    case T_RenameStmt:
        return type_is_shared(((RenameStmt *) tree)->renameType);
    case T_SecLabelStmt: {
        const char *provider = ((SecLabelStmt *) tree)->provider;
        return provider == NULL || strcmp(provider, DAMSON_NAME) == 0;
    }
    case T_ExplainStmt:
        return damson_creation_target(tree) != NULL;
    case T_TruncateStmt:
        return true;
    default:
        return GetCommandLogLevel(tree) == LOGSTMT_DDL;
    }
}

bool damson_class_has_schema(Oid class_id)
{
    return is_objectclass_supported(class_id) &&
           get_object_attnum_namespace(class_id) != InvalidAttrNumber;
}

bool damson_object_is_temporary(const ObjectAddress *object)
{
    if (!OidIsValid(object->classId))
        return false;
    bool is_null = true;
    Datum schema = 0;
    Relation catalog = table_open(object->classId, AccessShareLock);
    HeapTuple row = get_catalog_object_by_oid(catalog, get_object_attnum_oid(object->classId),
                                              object->objectId);
    if (row)
        schema = heap_getattr(row, get_object_attnum_namespace(object->classId),
                              RelationGetDescr(catalog), &is_null);
    table_close(catalog, AccessShareLock);
    return !is_null && isAnyTempNamespace(DatumGetObjectId(schema));
}

/* Names are looked up without a lock: a lock comes only after PostgreSQL's own privilege check,
 * and no other session can change what is temporary in this one. */
static bool relation_is_temporary(const RangeVar *name)
{
    return isAnyTempNamespace(get_rel_namespace(RangeVarGetRelid(name, NoLock, true)));
}

static bool type_is_temporary(const TypeName *name)
{
    Oid type = LookupTypeNameOid(NULL, name, true);
    return OidIsValid(type) &&
           damson_object_is_temporary(&(ObjectAddress){TypeRelationId, type, 0});
}

static bool schema_is_temporary(Node *name)
{
    return IsA(name, String) && strncmp(strVal(name), "pg_temp", strlen("pg_temp")) == 0;
}

/* Only relations and types are found in the temporary schema without naming it. */
static bool names_temporary_schema(List *name)
{
    return list_length(name) > 1 && schema_is_temporary(linitial(name));
}

static bool name_is_temporary(ObjectType type, Node *name)
{
    if (type == OBJECT_SCHEMA)
        return schema_is_temporary(name);
    if (IsA(name, RangeVar))
        return relation_is_temporary((RangeVar *) name);
    if (IsA(name, TypeName))
        return type_is_temporary((TypeName *) name);
    if (IsA(name, ObjectWithArgs))
        return names_temporary_schema(((ObjectWithArgs *) name)->objname);
    if (!IsA(name, List))
        return false;

    List *parts = (List *) name;
    switch (type) {
    case OBJECT_FOREIGN_TABLE:
    case OBJECT_INDEX:
    case OBJECT_SEQUENCE:
    case OBJECT_TABLE:
    case OBJECT_VIEW:
        return relation_is_temporary(makeRangeVarFromNameList(parts));
    case OBJECT_POLICY:
    case OBJECT_RULE:
    case OBJECT_TRIGGER:
        return relation_is_temporary(
            makeRangeVarFromNameList(list_truncate(list_copy(parts), list_length(parts) - 1)));
    case OBJECT_DOMAIN:
    case OBJECT_TYPE:
        return type_is_temporary(makeTypeNameFromNameList(parts));
    default:
        return names_temporary_schema(parts);
    }
}

List **damson_statement_objects(Node *tree)
{
    switch (nodeTag(tree)) {
    case T_DropStmt:
        return &((DropStmt *) tree)->objects;
    case T_GrantStmt:
        return &((GrantStmt *) tree)->objects;
    case T_TruncateStmt:
        return &((TruncateStmt *) tree)->relations;
    default:
        return NULL;
    }
}

static bool is_local_object(Node *tree, Node *name)
{
    if (IsA(tree, DropStmt))
        return name_is_temporary(((DropStmt *) tree)->removeType, name);
    const GrantStmt *grant = (GrantStmt *) tree;
    if (IsA(tree, GrantStmt))
        return name_is_temporary(
            grant->targtype == ACL_TARGET_ALL_IN_SCHEMA ? OBJECT_SCHEMA : grant->objtype, name);
    return name_is_temporary(OBJECT_TABLE, name);
}

bool damson_skip_other_tables(Node *tree, DamsonScope *scope)
{
    List *names = castNode(TruncateStmt, tree)->relations;
    ListCell *cell;
    foreach (cell, names)
        if (!damson_involves_placement(RangeVarGetRelid(lfirst_node(RangeVar, cell), NoLock, true)))
            scope->skipped = bms_add_member(scope->skipped, foreach_current_index(cell));
    return bms_num_members(scope->skipped) < list_length(names);
}

static DamsonScope scope_of_list(Node *tree, List *objects)
{
    DamsonScope scope = {.only_damson_tables = IsA(tree, TruncateStmt)};
    ListCell *cell;
    foreach (cell, objects) {
        if (is_local_object(tree, lfirst(cell)))
            scope.skipped = bms_add_member(scope.skipped, foreach_current_index(cell));
        else
            scope.form = DAMSON_REPLAY_TEXT;
    }
    return scope;
}

const RangeVar *damson_target_relation(Node *tree)
{
    switch (nodeTag(tree)) {
    case T_AlterObjectDependsStmt:
        return ((AlterObjectDependsStmt *) tree)->relation;
    case T_AlterPolicyStmt:
        return ((AlterPolicyStmt *) tree)->table;
    case T_AlterSeqStmt:
        return ((AlterSeqStmt *) tree)->sequence;
    case T_AlterTableStmt:
        return ((AlterTableStmt *) tree)->relation;
    case T_CreatePolicyStmt:
        return ((CreatePolicyStmt *) tree)->table;
    case T_CreateTrigStmt:
        return ((CreateTrigStmt *) tree)->relation;
    case T_IndexStmt:
        return ((IndexStmt *) tree)->relation;
    case T_RenameStmt:
        return ((RenameStmt *) tree)->relation;
    case T_RuleStmt:
        return ((RuleStmt *) tree)->relation;
    default:
        return NULL;
    }
}

bool damson_may_reach_rows(Node *tree)
{
    const RangeVar *name = damson_target_relation(tree);
    if ((IsA(tree, CreateStmt) || IsA(tree, CreateForeignTableStmt)) &&
        ((CreateStmt *) tree)->partbound)
        name = linitial(((CreateStmt *) tree)->inhRelations); /* its default partition's */
    return IsA(tree, AlterDomainStmt) || IsA(tree, ReindexStmt) ||
           (name && damson_involves_placement(RangeVarGetRelid(name, NoLock, true)));
}

static bool names_one_partition(const Node *tree)
{
    if (!IsA(tree, AlterTableStmt))
        return false;
    const AlterTableCmd *change = linitial(((const AlterTableStmt *) tree)->cmds);
    return change->def && IsA(change->def, PartitionCmd);
}

void damson_refuse_pending_detach(Node *tree)
{
    List *names = IsA(tree, TruncateStmt) ? ((TruncateStmt *) tree)->relations : NIL;
    ListCell *cell;
    if (damson_target_relation(tree) && !names_one_partition(tree))
        names = list_make1(unconstify(RangeVar *, damson_target_relation(tree)));
    foreach (cell, names) {
        const RangeVar *name = lfirst(cell);
        if (damson_has_pending_detach(RangeVarGetRelid(name, NoLock, true)))
            ereport(
                ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("cannot change table \"%s\" while a partition is being detached",
                       name->relname),
                errhint(
                    "Wait for the detach, or run ALTER TABLE ... DETACH PARTITION ... FINALIZE."));
    }
}

static bool is_like_temporary(const CreateStmt *tree)
{
    ListCell *cell;
    foreach (cell, tree->tableElts)
        if (IsA(lfirst(cell), TableLikeClause) &&
            relation_is_temporary(lfirst_node(TableLikeClause, cell)->relation))
            return true;
    return false;
}

/* The segments cannot copy a temporary table's columns, so they get them spelled out. */
static DamsonReplayForm form_of_create(const CreateStmt *tree)
{
    if (!is_like_temporary(tree))
        return DAMSON_REPLAY_TEXT;
    bool only_columns =
        IsA(tree, CreateStmt) && tree->inhRelations == NIL && tree->partspec == NULL;
    ListCell *cell;
    foreach (cell, tree->tableElts)
        only_columns &=
            IsA(lfirst(cell), TableLikeClause) && lfirst_node(TableLikeClause, cell)->options == 0;
    if (!only_columns && tree->relation->relpersistence != RELPERSISTENCE_TEMP &&
        !isAnyTempNamespace(RangeVarGetCreationNamespace(tree->relation)))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("copying more than the columns of a temporary table is not supported yet"),
                errdetail("The segments do not have temporary tables."),
                errhint("Create the table with LIKE alone, then add the rest."));
    return DAMSON_REPLAY_DEFINITION;
}

static void refuse_temporary_in_schema(bool is_temporary)
{
    if (is_temporary)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("using a temporary object in CREATE SCHEMA is not supported yet"),
                errdetail("The segments do not have temporary objects."),
                errhint("Create the schema in a statement of its own."));
}

/* They run again with the whole statement, so none can be left out or spelled out. */
static void check_schema_elements(const CreateSchemaStmt *tree)
{
    ListCell *element;
    ListCell *cell;
    foreach (element, tree->schemaElts) {
        Node *part = lfirst(element);
        foreach (cell, IsA(part, GrantStmt) ? ((GrantStmt *) part)->objects : NIL)
            refuse_temporary_in_schema(is_local_object(part, lfirst(cell)));
        if (IsA(part, CreateStmt))
            refuse_temporary_in_schema(is_like_temporary((CreateStmt *) part));
    }
}

static DamsonScope scope_of_creation(DamsonReplayForm form)
{
    return (DamsonScope){.form = form, .needs_new_relation = true, .follows_first_object = true};
}

static DamsonScope scope_unless(bool local)
{
    return (DamsonScope){.form = local ? DAMSON_REPLAY_NOTHING : DAMSON_REPLAY_TEXT};
}

DamsonScope damson_scope(Node *tree)
{
    if (IsA(tree, ReindexStmt))
        return scope_unless(!OidIsValid(damson_reindexed_table((ReindexStmt *) tree)) ||
                            relation_is_temporary(((ReindexStmt *) tree)->relation));
    if (damson_refreshes_view(tree, false))
        return scope_unless(false); /* the segments only empty it */
    if (!damson_changes_cluster(tree))
        return scope_unless(true);
    if (damson_statement_objects(tree))
        return scope_of_list(tree, *damson_statement_objects(tree));
    if (damson_target_relation(tree)) {
        DamsonScope scope = scope_unless(relation_is_temporary(damson_target_relation(tree)));
        scope.needs_new_relation = IsA(tree, IndexStmt);
        return scope;
    }

    /* The text of CREATE TABLE AS can hold parameters; that of a materialized view cannot. */
    const IntoClause *into = damson_creation_target(tree);
    if (into)
        return scope_of_creation(into->viewQuery ? DAMSON_REPLAY_TEXT : DAMSON_REPLAY_DEFINITION);

    switch (nodeTag(tree)) {
    case T_CreateSchemaStmt:
        if (damson_node_segment_count() > 0)
            check_schema_elements((CreateSchemaStmt *) tree);
        return scope_unless(false);
    case T_CreateForeignTableStmt:
    case T_CreateStmt:
        return scope_of_creation(form_of_create((CreateStmt *) tree));
    case T_CreateSeqStmt:
        return scope_of_creation(DAMSON_REPLAY_TEXT);
    case T_AlterDomainStmt:
        return scope_unless(
            name_is_temporary(OBJECT_DOMAIN, (Node *) ((AlterDomainStmt *) tree)->typeName));
    case T_AlterOwnerStmt: {
        /* It alters no object if that has the owner already. */
        const AlterOwnerStmt *change = (AlterOwnerStmt *) tree;
        DamsonScope scope = scope_unless(name_is_temporary(change->objectType, change->object));
        scope.follows_first_object = true;
        return scope;
    }
    case T_SecLabelStmt:
        return scope_unless(
            name_is_temporary(((SecLabelStmt *) tree)->objtype, ((SecLabelStmt *) tree)->object));
    case T_CreateExtensionStmt:
        return scope_unless(strcmp(((CreateExtensionStmt *) tree)->extname, DAMSON_NAME) == 0);
    case T_CreatedbStmt:
    case T_DropdbStmt:
        return scope_unless(true); /* they cannot run in a transaction: see database.c */
    case T_DropOwnedStmt:
    case T_ReassignOwnedStmt:
        return scope_unless(false);
    default:
        return (DamsonScope){.form = DAMSON_REPLAY_TEXT, .follows_first_object = true};
    }
}

static bool is_concurrent(Node *tree)
{
    if (IsA(tree, AlterTableStmt)) {
        const AlterTableCmd *change = linitial(((AlterTableStmt *) tree)->cmds);
        return change->subtype == AT_DetachPartition &&
               castNode(PartitionCmd, change->def)->concurrent;
    }
    return (IsA(tree, IndexStmt) && ((IndexStmt *) tree)->concurrent) ||
           (IsA(tree, DropStmt) && ((DropStmt *) tree)->concurrent);
}

DamsonCatalogChange damson_catalog_change(Node *tree)
{
    if (!damson_changes_cluster(tree) || IsA(tree, TruncateStmt))
        return DAMSON_NO_CHANGE;
    const IntoClause *into = damson_creation_target(tree);
    const RangeVar *created = into ? into->rel
                              : IsA(tree, CreateStmt) || IsA(tree, CreateForeignTableStmt)
                                  ? ((CreateStmt *) tree)->relation
                                  : NULL;
    if (created)
        return created->relpersistence == RELPERSISTENCE_TEMP ? DAMSON_NO_CHANGE : DAMSON_CHANGE;
    if (!IsA(tree, CreatedbStmt) && !IsA(tree, DropdbStmt) &&
        damson_scope(tree).form == DAMSON_REPLAY_NOTHING)
        return DAMSON_NO_CHANGE;
    return is_concurrent(tree) ? DAMSON_LONG_CHANGE : DAMSON_CHANGE;
}
