#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_publication.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/node.h"
#include "catalog/partitions.h"
#include "catalog/placement.h"
#include "compat/columns.h"
#include "ddl/emptied.h"
#include "ddl/partition.h"
#include "ddl/refusals.h"
#include "table/directory.h"
#include "table/segment_checks.h"

void damson_refuse(const char *feature, const char *hint)
{
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("%s is not supported yet for Damson tables", feature),
            hint ? errhint("%s", hint) : 0);
}

void damson_refuse_with_segments(const char *feature, const char *hint)
{
    if (damson_node_segment_count() > 0)
        damson_refuse(feature, hint);
}

void damson_check_tablespace(Relation relation)
{
    if (OidIsValid(relation->rd_rel->reltablespace) && !RelationUsesLocalBuffers(relation))
        damson_refuse(
            "a tablespace",
            psprintf("Keep \"%s\" in the database's tablespace, and reset \"default_tablespace\".",
                     RelationGetRelationName(relation)));
}

void damson_refuse_move(Oid relid)
{
    if (damson_involves_placement(relid) ||
        damson_involves_placement(IndexGetRelation(relid, true)))
        damson_refuse("a tablespace", NULL);
}

/* GiST is what most exclusion constraints need. */
void damson_check_index_kind(const char *method, bool is_exclusion)
{
    if (is_exclusion)
        damson_refuse_with_segments("an exclusion constraint", DAMSON_HEAP_HINT);
    if (strcmp(method, "btree") != 0 && !(is_exclusion && strcmp(method, "gist") == 0))
        damson_refuse(psprintf("index method \"%s\"", method), "Use a B-tree.");
}

/* No lock comes before PostgreSQL's privilege check. The access method refuses what slips by. */
static bool is_damson(const RangeVar *name)
{
    return name && damson_involves_placement(RangeVarGetRelid(name, NoLock, true));
}

List *damson_all_tables(void)
{
    Oid method = get_am_oid(DAMSON_NAME, true);
    if (!OidIsValid(method))
        return NIL;
    List *tables = NIL;
    ScanKeyData key;
    ScanKeyInit(&key, Anum_pg_class_relam, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(method));
    Relation catalog = table_open(RelationRelationId, AccessShareLock);
    TableScanDesc scan = table_beginscan_catalog(catalog, 1, &key);
    for (HeapTuple row; (row = heap_getnext(scan, ForwardScanDirection));)
        tables = lappend_oid(tables, ((Form_pg_class) GETSTRUCT(row))->oid);
    table_endscan(scan);
    table_close(catalog, AccessShareLock);
    return tables;
}

static void check_constraint(const Constraint *constraint)
{
    if (constraint->contype == CONSTR_EXCLUSION)
        damson_refuse_with_segments("an exclusion constraint", DAMSON_HEAP_HINT);
    if (constraint->contype == CONSTR_FOREIGN)
        damson_refuse_with_segments("a foreign key", DAMSON_HEAP_HINT);
}

static void check_index(const IndexStmt *index)
{
    damson_check_index_kind(index->accessMethod, damson_index_excludes(index));
    Oid table = RangeVarGetRelid(index->relation, NoLock, true);
    if (index->concurrent && !isAnyTempNamespace(get_rel_namespace(table)))
        damson_refuse_with_segments("CREATE INDEX CONCURRENTLY", "Leave out CONCURRENTLY.");
}

Oid damson_reindexed_table(const ReindexStmt *tree)
{
    Oid relid = tree->relation ? RangeVarGetRelid(tree->relation, NoLock, true) : InvalidOid;
    if (tree->kind == REINDEX_OBJECT_INDEX)
        relid = IndexGetRelation(relid, true);
    return damson_is_table(relid) ? relid : InvalidOid;
}

static bool is_on(List *options, const char *name)
{
    bool on = false;
    ListCell *cell;
    foreach (cell, options)
        if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
            on = defGetBoolean(lfirst_node(DefElem, cell));
    return on;
}

static bool has_index(Oid relid)
{
    Relation table = try_table_open(relid, AccessShareLock);
    if (table == NULL)
        return false;
    bool found = RelationGetIndexList(table) != NIL;
    table_close(table, AccessShareLock);
    return found;
}

/* The forms for many tables commit after each, which a replayed statement cannot. */
static void check_reindex(const ReindexStmt *tree)
{
    ListCell *cell;
    foreach (cell, tree->relation ? tree->params : NIL)
        if (strcmp(lfirst_node(DefElem, cell)->defname, "tablespace") == 0)
            damson_refuse_move(RangeVarGetRelid(tree->relation, NoLock, true));
    if (OidIsValid(damson_reindexed_table(tree)) && is_on(tree->params, "concurrently"))
        damson_refuse("REINDEX CONCURRENTLY", "Leave out CONCURRENTLY.");
    if (tree->kind != REINDEX_OBJECT_SCHEMA && tree->kind != REINDEX_OBJECT_DATABASE)
        return;
    foreach (cell, damson_all_tables())
        if ((tree->kind == REINDEX_OBJECT_DATABASE ||
             get_rel_namespace(lfirst_oid(cell)) == get_namespace_oid(tree->name, true)) &&
            has_index(lfirst_oid(cell)))
            damson_refuse("REINDEX of a schema or database", "Use REINDEX TABLE.");
}

static void check_options(List *options)
{
    ListCell *cell;
    foreach (cell, options)
        if (damson_is_placement_change(lfirst(cell)))
            ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                    errmsg("cannot change a table's placement or order here"),
                    errdetail("That needs an online rewrite of a permanent table."),
                    errhint("Run it as the table's owner, in a statement of its own, outside a "
                            "transaction block."));
}

static void check_change_of_damson_table(const AlterTableCmd *change)
{
    switch (change->subtype) {
    case AT_AddColumn:
    case AT_AddIdentity:
    case AT_AlterColumnType:
    case AT_AlterConstraint:
    case AT_AttachPartition:
    case AT_ChangeOwner:
    case AT_ColumnDefault:
    case AT_CookedColumnDefault:
    case AT_DetachPartition:
    case AT_DetachPartitionFinalize:
    case AT_DisableRowSecurity:
    case AT_DisableRule:
    case AT_DisableTrig:
    case AT_DisableTrigAll:
    case AT_DisableTrigUser:
    case AT_DropCluster:
    case AT_DropColumn:
    case AT_DropConstraint:
    case AT_DropExpression:
    case AT_DropIdentity:
    case AT_DropNotNull:
    case AT_DropOids:
    case AT_EnableAlwaysRule:
    case AT_EnableAlwaysTrig:
    case AT_EnableReplicaRule:
    case AT_EnableReplicaTrig:
    case AT_EnableRowSecurity:
    case AT_EnableRule:
    case AT_EnableTrig:
    case AT_EnableTrigAll:
    case AT_EnableTrigUser:
    case AT_ForceRowSecurity:
    case AT_NoForceRowSecurity:
    case AT_ReplicaIdentity:
    case AT_ResetOptions:
    case AT_SetAccessMethod:
    case AT_SetCompression:
    case AT_SetIdentity:
    case AT_SetLogged:
    case AT_SetNotNull:
    case AT_SetOptions:
    case AT_SetStatistics:
    case AT_SetStorage:
    case AT_ValidateConstraint:
        return;
    case AT_ResetRelOptions:
    case AT_SetRelOptions:
        check_options((List *) change->def);
        return;
    case AT_AddConstraint:
        check_constraint(castNode(Constraint, change->def));
        return;
    case AT_SetUnLogged:
        damson_refuse("UNLOGGED", NULL);
    case AT_AddInherit:
        damson_refuse("inheritance", NULL);
    default:
        damson_refuse("this form of ALTER TABLE", NULL);
    }
}

static void check_change_of_other_table(const AlterTableCmd *change)
{
    if (change->subtype == AT_AddInherit && is_damson(castNode(RangeVar, change->def)))
        damson_refuse("inheritance", NULL);
    if (change->subtype == AT_AddConstraint &&
        is_damson(castNode(Constraint, change->def)->pktable))
        damson_refuse_with_segments("a foreign key", DAMSON_HEAP_HINT);
}

/* Each segment checks its own rows against the bounds. The coordinator has locked the tables. */
static void check_attached_rows(const RangeVar *parent, const PartitionCmd *attach)
{
    ListCell *cell;
    if (damson_node_segment_id() < 0 ||
        !damson_bounds_hash_oids(RangeVarGetRelid(parent, AccessShareLock, false)))
        return;
    foreach (cell, find_all_inheritors(RangeVarGetRelid(attach->name, AccessExclusiveLock, false),
                                       AccessExclusiveLock, NULL)) {
        Relation table = table_open(lfirst_oid(cell), NoLock);
        if (damson_is_table(lfirst_oid(cell)) && damson_has_rows_here(table))
            damson_refuse("attaching rows to a table that is partitioned by the hash of an enum",
                          "Attach an empty table, then insert the rows through the parent.");
        table_close(table, NoLock);
    }
}

static void check_alter_table(const AlterTableStmt *tree)
{
    bool damson = is_damson(tree->relation);
    ListCell *cell;
    foreach (cell, tree->cmds) {
        const AlterTableCmd *change = lfirst(cell);
        if (change->subtype == AT_AttachPartition)
            check_attached_rows(tree->relation, castNode(PartitionCmd, change->def));
        if (change->subtype == AT_SetTableSpace)
            damson_refuse_move(RangeVarGetRelid(tree->relation, NoLock, true));
        if (damson)
            check_change_of_damson_table(change);
        else
            check_change_of_other_table(change);
    }
}

static void check_parents(const CreateStmt *tree)
{
    ListCell *cell;
    foreach (cell, tree->inhRelations)
        if (!tree->partbound && is_damson(lfirst_node(RangeVar, cell)))
            damson_refuse("inheritance", NULL);
}

static void check_vacuum(const VacuumStmt *tree)
{
    if (!is_on(tree->options, "full"))
        return;
    bool has_damson = false;
    ListCell *cell;
    foreach (cell, tree->rels)
        has_damson |= is_damson(lfirst_node(VacuumRelation, cell)->relation);
    if (tree->rels ? has_damson : damson_all_tables() != NIL)
        damson_refuse("VACUUM FULL",
                      "Plain VACUUM gives their space back. Name the heap tables to rewrite.");
}

void damson_refuse_unsupported(Node *tree)
{
    if (IsA(tree, AlterTableStmt))
        check_alter_table((AlterTableStmt *) tree);
    else if (IsA(tree, CreateStmt) || IsA(tree, CreateForeignTableStmt))
        check_parents((CreateStmt *) tree);
    else if (IsA(tree, VacuumStmt))
        check_vacuum((VacuumStmt *) tree);
    else if (IsA(tree, IndexStmt) && is_damson(((IndexStmt *) tree)->relation))
        check_index((IndexStmt *) tree);
    else if (IsA(tree, ReindexStmt))
        check_reindex((ReindexStmt *) tree);
    else if (IsA(tree, ClusterStmt) && is_damson(((ClusterStmt *) tree)->relation))
        damson_refuse("CLUSTER", "The option order_by sorts rows as they are loaded.");
}

/* A partition is published with any of its ancestors. */
static bool is_published(Oid relid)
{
    ListCell *cell;
    foreach (cell, lcons_oid(relid, get_partition_ancestors(relid)))
        if (GetRelationPublications(lfirst_oid(cell)) ||
            GetSchemaPublications(get_rel_namespace(lfirst_oid(cell))))
            return true;
    return GetAllTablesPublications() != NIL;
}

void damson_refuse_if_published(Oid relid)
{
    if (!isAnyTempNamespace(get_rel_namespace(relid)) && is_published(relid))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("a publication is not supported yet for Damson tables"),
                errdetail("Table \"%s\" would be published.", get_rel_name(relid)),
                errhint("Have publications list heap tables by name."));
}

static void check_attached_tables(const AlterTableCmd *change)
{
    ListCell *cell;
    if (change->subtype != AT_AttachPartition)
        return;
    Oid attached = RangeVarGetRelid(castNode(PartitionCmd, change->def)->name, NoLock, true);
    CommandCounterIncrement();
    foreach (cell, OidIsValid(attached) ? find_all_inheritors(attached, NoLock, NULL) : NIL)
        if (damson_is_table(lfirst_oid(cell)))
            damson_refuse_if_published(lfirst_oid(cell));
}

void damson_refuse_published(Node *tree)
{
    if (IsA(tree, AlterTableStmt) && ((AlterTableStmt *) tree)->cmds)
        check_attached_tables(linitial(((AlterTableStmt *) tree)->cmds));
    if (!IsA(tree, CreatePublicationStmt) && !IsA(tree, AlterPublicationStmt) &&
        !(IsA(tree, AlterObjectSchemaStmt) && ((AlterObjectSchemaStmt *) tree)->relation))
        return;
    CommandCounterIncrement();
    ListCell *cell;
    foreach (cell, damson_all_tables())
        damson_refuse_if_published(lfirst_oid(cell));
}

static bool is_built_on(Oid type, Oid domain)
{
    while (OidIsValid(type) && type != domain)
        type = GetSysCacheOid1(TYPEOID, Anum_pg_type_typbasetype, ObjectIdGetDatum(type));
    return type == domain;
}

static bool has_column_of(Oid table, Oid domain)
{
    bool found = false;
    CatCList *columns = SearchSysCacheList1(ATTNUM, ObjectIdGetDatum(table));
    for (int at = 0; at < columns->n_members; at++)
        found |= is_built_on(
            ((Form_pg_attribute) GETSTRUCT(&columns->members[at]->tuple))->atttypid, domain);
    ReleaseSysCacheList(columns);
    return found;
}

void damson_refuse_domain_check(Node *tree)
{
    const AlterDomainStmt *change = (const AlterDomainStmt *) tree;
    ListCell *cell;
    if (!IsA(tree, AlterDomainStmt) || damson_node_segment_count() == 0)
        return;
    const Constraint *added = change->subtype == 'C' ? castNode(Constraint, change->def) : NULL;
    if (added ? added->contype != CONSTR_CHECK || added->skip_validation : change->subtype != 'V')
        return;
    CommandCounterIncrement();
    Oid domain = typenameTypeId(NULL, makeTypeNameFromNameList(change->typeName));
    foreach (cell, damson_all_tables())
        if (has_column_of(lfirst_oid(cell), domain) &&
            damson_stored_segment_count(lfirst_oid(cell)) > 0) {
            damson_require_segments_can_check(lfirst_oid(cell), domain);
            return;
        }
}
