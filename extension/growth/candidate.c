#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/builtins.h"
#include "utils/wait_event.h"

#include "gang/dial.h"
#include "gang/identity.h"
#include "growth/candidate.h"
#include "growth/everywhere.h"

#define NEW_SERVER_HINT "Use a server that initdb has just made."
#define COPY_HINT "Run \"damson expand\", which copies the catalog."

/* What both servers must share, each as "NAME: VALUE". The names of columns differ by version. */
#define TRAITS_QUERY                                                                               \
    "SELECT name || ': ' || coalesce(value, 'none') "                                              \
    "FROM pg_database d, to_jsonb(d) j, LATERAL (VALUES "                                          \
    "  ('encoding', pg_encoding_to_char(encoding)::text), "                                        \
    "  ('locale provider', CASE datlocprovider WHEN 'c' THEN 'libc' WHEN 'i' THEN 'icu' "          \
    "                      ELSE 'builtin' END), "                                                  \
    "  ('collation', datcollate), ('character classification', datctype), "                        \
    "  ('locale', coalesce(j->>'datlocale', j->>'daticulocale')), "                                \
    "  ('collation rules', j->>'daticurules'), "                                                   \
    "  ('collation version', pg_database_collation_actual_version(d.oid)), "                       \
    "  ('block size', current_setting('block_size')), "                                            \
    "  ('first superuser', pg_get_userbyid(10))) trait (name, value) "                             \
    "WHERE datname = '%s'"

#define GLOBALS_QUERY                                                                              \
    "SELECT format('database \"%s\"', datname) FROM pg_database UNION ALL "                        \
    "SELECT format('role \"%s\"', rolname) FROM pg_authid"

/* As far as a segment's checks of privileges go. */
#define ROLES_QUERY                                                                                \
    "SELECT concat_ws(' ', rolname, rolsuper, rolinherit, rolcreaterole, rolcreatedb, "            \
    "  rolbypassrls, ARRAY(SELECT pg_get_userbyid(roleid) FROM pg_auth_members "                   \
    "                      WHERE member = r.oid ORDER BY 1)) FROM pg_authid r"

#define DATABASES_QUERY "SELECT datname FROM pg_database WHERE datallowconn AND datconnlimit <> -2"
#define OTHER_DATABASES_QUERY                                                                      \
    "SELECT format('database \"%s\"', datname) FROM pg_database "                                  \
    "WHERE datname NOT IN ('postgres', 'template0', 'template1')"

/* Every object has a dependency, on its schema if on nothing else, or is of one of these kinds. */
#define OBJECTS_QUERY                                                                              \
    "SELECT format('%s %s in database \"%s\"', type, identity, current_database()) FROM ("         \
    "  SELECT classid, objid FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass "          \
    "  UNION SELECT tableoid, oid FROM pg_class UNION SELECT tableoid, oid FROM pg_proc "          \
    "  UNION SELECT tableoid, oid FROM pg_namespace UNION SELECT tableoid, oid FROM pg_cast "      \
    "  UNION SELECT tableoid, oid FROM pg_extension UNION SELECT tableoid, oid FROM "              \
    "pg_default_acl"                                                                               \
    "  UNION SELECT 'pg_largeobject'::regclass, oid FROM pg_largeobject_metadata) o, "             \
    "  pg_identify_object(classid, objid, 0) "                                                     \
    "WHERE (objid >= 16384 OR classid = 'pg_largeobject'::regclass) "                              \
    "  AND coalesce(schema, identity) !~ '^(damson$|pg_toast|pg_temp)' ORDER BY objid"

#define ROWS_QUERY                                                                                 \
    "SELECT format('rows of table %I.%I in database \"%s\"', table_schema, table_name, "           \
    "              current_database()) FROM damson.shards WHERE row_count > 0"

struct DamsonCandidate {
    MemoryContextCallback on_reset;
    const char *conninfo;
    const char *name;
    PGconn *pg;
    DamsonIdentity identity;
};

void damson_refuse_candidate(const DamsonCandidate *candidate, const char *reason, const char *hint)
{
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("%s cannot be a segment", candidate->name), errdetail_internal("%s", reason),
            hint ? errhint("%s", hint) : 0);
}

static void hang_up(void *argument)
{
    DamsonCandidate *candidate = argument;
    damson_hang_up(candidate->pg);
    candidate->pg = NULL;
}

static void ignore_notice(void *unused, const PGresult *notice)
{
}

static void enter(DamsonCandidate *candidate, const char *database)
{
    const char *fault;
    hang_up(candidate);
    candidate->pg = damson_dial_server(candidate->conninfo, database, &fault);
    if (candidate->pg == NULL)
        ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
                errmsg("the coordinator could not connect to the server"),
                errdetail_internal("%s", fault));
    PQsetNoticeReceiver(candidate->pg, ignore_notice, NULL);
}

DamsonCandidate *damson_meet_candidate(const char *conninfo)
{
    DamsonCandidate *candidate = palloc0(sizeof *candidate);
    candidate->conninfo = conninfo;
    candidate->on_reset = (MemoryContextCallback){.func = hang_up, .arg = candidate};
    MemoryContextRegisterResetCallback(CurrentMemoryContext, &candidate->on_reset);
    enter(candidate, "postgres");
    candidate->name =
        psprintf("the server at \"%s\", port %s,", PQhost(candidate->pg), PQport(candidate->pg));
    const char *fault = damson_read_identity(candidate->pg, &candidate->identity);
    if (fault)
        damson_refuse_candidate(candidate, fault,
                                "Every node must load the same Damson into the same PostgreSQL.");
    return candidate;
}

DamsonIdentity damson_candidate_identity(const DamsonCandidate *candidate)
{
    return candidate->identity;
}

static PGresult *await_result(PGconn *pg)
{
    while (PQconsumeInput(pg) && PQisBusy(pg)) {
        WaitLatchOrSocket(MyLatch, WL_SOCKET_READABLE | WL_LATCH_SET | WL_EXIT_ON_PM_DEATH,
                          PQsocket(pg), -1, PG_WAIT_EXTENSION);
        ResetLatch(MyLatch);
        CHECK_FOR_INTERRUPTS();
    }
    return PQgetResult(pg);
}

/* Returns the query's first column, as strings. */
static List *ask(DamsonCandidate *candidate, const char *sql)
{
    List *values = NIL;
    bool succeeded = PQsendQuery(candidate->pg, sql);
    for (PGresult *result; succeeded && (result = await_result(candidate->pg)); PQclear(result)) {
        succeeded = PQresultStatus(result) != PGRES_FATAL_ERROR;
        for (int row = 0; row < PQntuples(result); row++)
            values = lappend(values, pstrdup(PQgetvalue(result, row, 0)));
    }
    if (!succeeded)
        damson_refuse_candidate(candidate, pchomp(PQerrorMessage(candidate->pg)), NULL);
    return values;
}

static const char *first_missing(const List *wanted, const List *present)
{
    ListCell *cell, *other;
    foreach (cell, wanted) {
        foreach (other, present)
            if (strcmp(lfirst(cell), lfirst(other)) == 0)
                break;
        if (other == NULL)
            return lfirst(cell);
    }
    return NULL;
}

static void compare_traits(DamsonCandidate *candidate, const char *database)
{
    const char *sql = psprintf(TRAITS_QUERY, database);
    List *ours = damson_ask_here(sql), *theirs = ask(candidate, sql);
    ListCell *our, *their;
    forboth (our, ours, their, theirs) {
        const char *trait = lfirst(our);
        int length = (int) strcspn(trait, ":");
        if (strcmp(trait, lfirst(their)) != 0)
            damson_refuse_candidate(
                candidate,
                psprintf("Its %.*s is \"%s\", and the coordinator's is \"%s\".", length, trait,
                         (const char *) lfirst(their) + length + 2, trait + length + 2),
                "Make it with the coordinator's initdb options, on the same operating system.");
    }
}

/* Each of the coordinator's clients may have a connection there, and a prepared transaction. */
static void check_setting(DamsonCandidate *candidate, const char *name)
{
    const char *value = linitial(ask(candidate, psprintf("SHOW %s", name)));
    if (pg_strtoint32(value) < MaxConnections)
        damson_refuse_candidate(
            candidate,
            psprintf("Its \"%s\" is %s, and the coordinator's \"max_connections\" is %d.", name,
                     value, MaxConnections),
            psprintf("Set it to %d or more, and restart that server.", MaxConnections + 20));
}

static void refuse_holdings(DamsonCandidate *candidate, const char *sql)
{
    List *holdings = ask(candidate, sql);
    if (holdings)
        damson_refuse_candidate(candidate, psprintf("It holds %s.", (char *) linitial(holdings)),
                                NEW_SERVER_HINT);
}

/* One that has left this cluster, or began to join it, has a catalog that may be replaced. */
static void check_databases(DamsonCandidate *candidate)
{
    bool is_returning = candidate->identity.segment >= 0;
    if (!is_returning)
        refuse_holdings(candidate, OTHER_DATABASES_QUERY);
    refuse_holdings(candidate, "SELECT 'a prepared transaction' FROM pg_prepared_xacts");
    List *databases = ask(candidate, DATABASES_QUERY);
    ListCell *cell;
    foreach (cell, databases) {
        enter(candidate, lfirst(cell));
        if (!is_returning)
            refuse_holdings(candidate, OBJECTS_QUERY);
        else if (ask(candidate, "SELECT 1 FROM pg_extension WHERE extname = 'damson'"))
            refuse_holdings(candidate, ROWS_QUERY);
    }
    enter(candidate, "postgres");
}

void damson_examine_candidate(DamsonCandidate *candidate)
{
    DamsonIdentity own = damson_node_identity(), *found = &candidate->identity;
    if (found->segment >= 0 ? found->cluster != own.cluster : found->cluster != 0)
        damson_refuse_candidate(candidate, damson_compare_identities(found, &own), NEW_SERVER_HINT);
    compare_traits(candidate, "template0");
    if (ask(candidate, "SELECT 1 WHERE current_user <> pg_get_userbyid(10)"))
        damson_refuse_candidate(candidate, "The user is not the superuser that initdb made.", NULL);
    check_setting(candidate, "max_connections");
    check_setting(candidate, "max_prepared_transactions");
    check_databases(candidate);
    const char *extra =
        first_missing(ask(candidate, GLOBALS_QUERY), damson_ask_here(GLOBALS_QUERY));
    if (extra)
        damson_refuse_candidate(candidate,
                                psprintf("It holds %s, which the coordinator lacks.", extra),
                                "Create that on the coordinator too, or use a new server.");
}

static const char *first_of_own_objects(DamsonCandidate *candidate)
{
    List *databases = damson_ask_here(OTHER_DATABASES_QUERY);
    if (databases)
        return linitial(databases);
    const char *role = first_missing(damson_ask_here(ROLES_QUERY), ask(candidate, ROLES_QUERY));
    if (role)
        return psprintf("role \"%.*s\"", (int) strcspn(role, " "), role);
    return damson_ask_every_database(OBJECTS_QUERY);
}

void damson_require_same_catalog(DamsonCandidate *candidate)
{
    const char *object = first_of_own_objects(candidate);
    if (object)
        damson_refuse_candidate(candidate, psprintf("It lacks the coordinator's %s.", object),
                                COPY_HINT);
    compare_traits(candidate, "template1");
    compare_traits(candidate, "postgres");
    List *databases = ask(candidate, DATABASES_QUERY);
    ListCell *cell;
    foreach (cell, databases) {
        enter(candidate, lfirst(cell));
        if (ask(candidate, OBJECTS_QUERY))
            damson_refuse_candidate(candidate, "It has the catalog of an earlier time.", COPY_HINT);
    }
    enter(candidate, "postgres");
}

DamsonIdentity damson_enroll_candidate(DamsonCandidate *candidate, int segment)
{
    DamsonIdentity identity = {damson_node_identity().cluster, segment, damson_make_id()};
    ask(candidate, "CREATE EXTENSION IF NOT EXISTS damson");
    ask(candidate, psprintf("SELECT damson._become_segment('%lld', %d, '%lld')",
                            (long long) identity.cluster, segment, (long long) identity.server));
    return identity;
}
