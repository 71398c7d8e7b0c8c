/* database.c: CREATE and DROP DATABASE cannot run inside a transaction. The coordinator goes first,
 * which checks the privileges, and commits only after every segment has done the same. */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "catalog/cluster_lock.h"
#include "catalog/node.h"
#include "catalog/placement.h"
#include "ddl/database.h"
#include "gang/gang.h"
#include "gang/members.h"
#include "jobs/crew.h"
#include "txn/monitor_calls.h"

void damson_require_extension(void)
{
    if (XactReadOnly || OidIsValid(get_extension_oid(DAMSON_NAME, true)))
        return;
    Oid role;
    int security;
    CreateExtensionStmt *create = makeNode(CreateExtensionStmt);
    create->extname = DAMSON_NAME;
    GetUserIdAndSecContext(&role, &security);
    SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, security | SECURITY_LOCAL_USERID_CHANGE);
    CreateExtension(make_parsestate(NULL), create);
    SetUserIdAndSecContext(role, security);
    CommandCounterIncrement();
}

static int connect_to_all(DamsonConnection **connections)
{
    damson_gang_acquire();
    int count = damson_node_segment_count();
    for (int segment = 0; segment < count; segment++)
        connections[segment] = damson_member_connect(segment);
    return count;
}

/* Statements about one name take turns, since only the coordinator's part is transactional. */
static void claim_name(const char *name)
{
    DamsonConnection *connections[DAMSON_MAX_SEGMENTS];
    damson_begin_database_change();
    LockSharedObject(DatabaseRelationId, string_hash(name, NAMEDATALEN), DAMSON_LOCK_DATABASE_NAME,
                     ExclusiveLock);
    connect_to_all(connections);
}

/* A dump creates the extension's schema, which a cluster's databases get by themselves. */
static void tolerate_own_schema(CreateSchemaStmt *tree)
{
    if (tree->schemaname && strcmp(tree->schemaname, DAMSON_NAME) == 0 && tree->schemaElts == NIL)
        tree->if_not_exists = true;
}

static bool needs_empty_database(Node *tree)
{
    return IsA(tree, CreatedbStmt) || IsA(tree, DropdbStmt) || IsA(tree, AlterDatabaseStmt) ||
           (IsA(tree, RenameStmt) && ((RenameStmt *) tree)->renameType == OBJECT_DATABASE);
}

void damson_before_database_statement(Node *tree)
{
    if (needs_empty_database(tree))
        damson_dismiss_runners();
    if (needs_empty_database(tree) && damson_node_segment_count() > 0)
        damson_hurry_monitor();
    if (IsA(tree, CreateSchemaStmt))
        tolerate_own_schema((CreateSchemaStmt *) tree);
    else if (IsA(tree, CreatedbStmt) && damson_node_segment_count() > 0)
        claim_name(((CreatedbStmt *) tree)->dbname);
    else if (IsA(tree, DropdbStmt) && damson_node_segment_count() > 0)
        claim_name(((DropdbStmt *) tree)->dbname);
}

static const char *database_owner(const char *name)
{
    HeapTuple row = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(get_database_oid(name, false)));
    Oid owner = ((Form_pg_database) GETSTRUCT(row))->datdba;
    ReleaseSysCache(row);
    return GetUserNameFromId(owner, false);
}

static char *create_command(const CreatedbStmt *tree)
{
    StringInfoData sql;
    initStringInfo(&sql);
    appendStringInfo(&sql, "CREATE DATABASE %s OWNER %s", quote_identifier(tree->dbname),
                     quote_identifier(database_owner(tree->dbname)));
    ListCell *cell;
    foreach (cell, tree->options) {
        DefElem *option = lfirst_node(DefElem, cell);
        if (option->arg == NULL || strcmp(option->defname, "owner") == 0 ||
            strcmp(option->defname, "tablespace") == 0 || strcmp(option->defname, "oid") == 0)
            continue;
        appendStringInfo(&sql, " %s %s", quote_identifier(option->defname),
                         IsA(option->arg, Integer) ? defGetString(option)
                                                   : quote_literal_cstr(defGetString(option)));
    }
    return sql.data;
}

/* The coordinator has no session left in the database, but their gangs may still be exiting. */
static char *drop_command(const char *name)
{
    return psprintf("DROP DATABASE IF EXISTS %s WITH (FORCE)", quote_identifier(name));
}

/* Returns a connection on which it failed, or NULL. */
static DamsonConnection *run_everywhere(DamsonConnection **connections, int count, const char *sql)
{
    for (int i = 0; i < count; i++)
        damson_connection_send(connections[i], sql);
    damson_connections_wait(connections, count);
    for (int i = 0; i < count; i++)
        if (damson_connection_failed(connections[i]))
            return connections[i];
    return NULL;
}

static void create_on_segments(const CreatedbStmt *tree)
{
    DamsonConnection *connections[DAMSON_MAX_SEGMENTS];
    int count = connect_to_all(connections), created = 0;
    damson_hurry_monitor(); /* again, since the copy here may have taken long */
    CommandCounterIncrement();
    DamsonConnection *failed = run_everywhere(connections, count, create_command(tree));
    if (failed == NULL)
        return;
    for (int i = 0; i < count; i++)
        if (!damson_connection_failed(connections[i]))
            connections[created++] = connections[i];
    run_everywhere(connections, created, drop_command(tree->dbname));
    dropdb(tree->dbname, true, false); /* an abort would leave its files */
    damson_connection_raise(failed);
}

/* After an error here the database stays listed as invalid, and can be dropped again. */
static void drop_on_segments(const DropdbStmt *tree, bool dropped_here)
{
    /* If the coordinator had no such database, nothing has checked a privilege. A superuser may
     * still clear away what an interrupted CREATE DATABASE left on the segments. */
    if (!dropped_here && !superuser())
        return;
    DamsonConnection *connections[DAMSON_MAX_SEGMENTS];
    int count = connect_to_all(connections);
    DamsonConnection *failed = run_everywhere(connections, count, drop_command(tree->dbname));
    if (failed)
        damson_connection_raise(failed);
}

void damson_after_database_statement(Node *tree, bool changed_catalog)
{
    if (damson_node_segment_count() > 0 && IsA(tree, CreatedbStmt))
        create_on_segments((CreatedbStmt *) tree);
    else if (damson_node_segment_count() > 0 && IsA(tree, DropdbStmt))
        drop_on_segments((DropdbStmt *) tree, changed_catalog);
}
