/* segments.c: the SQL functions by which segments join and leave. README.md gives their order. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "commands/dbcommands.h"
#include "fmgr.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "catalog/cluster_lock.h"
#include "catalog/node.h"
#include "gang/address.h"
#include "gang/connection.h"
#include "gang/dispatch.h"
#include "gang/identity.h"
#include "gang/inquiry.h"
#include "growth/candidate.h"
#include "growth/everywhere.h"
#include "txn/monitor_calls.h"
#include "txn/segment_facts.h"

#define PATIENCE_MS 10000

/* A session that has rolled back to a savepoint has lost its locks, but is still a member there.
 * The sessions are looked at first, since a transaction goes from one to being prepared. */
#define SESSIONS_QUERY                                                                             \
    "SELECT FROM pg_stat_activity WHERE starts_with(application_name, '" DAMSON_GANG_NAME          \
    "') AND state <> 'idle'"
#define PREPARED_QUERY "SELECT FROM pg_prepared_xacts"

/* The tables that are on a number of segments, or are being copied to them. */
#define TABLES_QUERY                                                                               \
    "SELECT format('table %%s in database \"%%s\"', objoid::regclass, current_database()) "        \
    "FROM pg_seclabel WHERE provider = 'damson' AND label ~ ',segments=%d}$'"

static void require_authority(void)
{
    PreventCommandDuringRecovery("a change of the cluster");
    if (!superuser())
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("must be superuser to change the cluster"));
    if (damson_node_segment_id() >= 0)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("only the coordinator can change the cluster"));
}

/* damson_ask_every_database would not see them. */
static void require_no_changes(void)
{
    if (TransactionIdIsValid(GetTopTransactionIdIfAny()))
        ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
                errmsg("cannot change the cluster in a transaction that has made other changes"),
                errhint("Commit first."));
}

PG_FUNCTION_INFO_V1(damson_hold_catalog_still);
Datum damson_hold_catalog_still(PG_FUNCTION_ARGS)
{
    require_authority();
    damson_hold_catalog();
    PG_RETURN_VOID();
}

static void hide_statement(void *unused)
{
    errhidestmt(true);
}

/* Keeps an error from logging the statement, which may spell out the password. */
static Datum call_discreetly(Datum (*function)(FunctionCallInfo, const char *),
                             FunctionCallInfo fcinfo)
{
    ErrorContextCallback discretion = {.previous = error_context_stack, .callback = hide_statement};
    error_context_stack = &discretion;
    require_authority();
    const char *conninfo = text_to_cstring(PG_GETARG_TEXT_PP(PG_NARGS() - 1));
    damson_node_check_conninfo(conninfo);
    damson_hold_catalog();
    Datum result = function(fcinfo, conninfo);
    error_context_stack = discretion.previous;
    return result;
}

static void require_number(int segment, int least, int end)
{
    if (segment < least || segment >= Min(end, DAMSON_MAX_SEGMENTS))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("invalid segment %d for a cluster of %d segments", segment,
                       damson_node_segment_count()));
}

/* With an id, this server can no longer become a segment: not even its own. */
static DamsonCandidate *meet_as_cluster(const char *conninfo)
{
    if (damson_node_is_unattached())
        damson_node_set_identity((DamsonIdentity){.cluster = damson_make_id(), .segment = -1});
    return damson_meet_candidate(conninfo);
}

static bool is_listed(const DamsonCandidate *candidate)
{
    DamsonIdentity found = damson_candidate_identity(candidate);
    if (found.segment < 0 || found.segment >= damson_node_segment_count())
        return false;
    DamsonIdentity listed = damson_segment_identity(found.segment);
    return damson_compare_identities(&found, &listed) == NULL;
}

static void list_segment(const char *conninfo, DamsonIdentity identity)
{
    damson_note_new_segment(identity.segment);
    damson_node_add_segment(conninfo, identity.server);
    damson_call_monitor(DAMSON_CALL_NOW);
}

static Datum enroll(FunctionCallInfo fcinfo, const char *conninfo)
{
    int segment = PG_GETARG_INT32(0);
    require_number(segment, damson_node_segment_count(), DAMSON_MAX_SEGMENTS);
    DamsonCandidate *candidate = meet_as_cluster(conninfo);
    if (is_listed(candidate))
        PG_RETURN_NULL();
    damson_examine_candidate(candidate);
    DamsonIdentity identity = damson_enroll_candidate(candidate, segment);
    DamsonAddress address = damson_parse_address(conninfo);
    Datum values[] = {CStringGetTextDatum(damson_complete_address(&address, 0)),
                      CStringGetTextDatum(damson_format_identity(&identity))};
    TupleDesc layout;
    get_call_result_type(fcinfo, NULL, &layout);
    return HeapTupleGetDatum(heap_form_tuple(layout, values, (bool[]){false, false}));
}

PG_FUNCTION_INFO_V1(damson_enroll_segment);
Datum damson_enroll_segment(PG_FUNCTION_ARGS)
{
    return call_discreetly(enroll, fcinfo);
}

static Datum add_enrolled(FunctionCallInfo fcinfo, const char *conninfo)
{
    int segment = PG_GETARG_INT32(0);
    require_number(segment, damson_node_segment_count(), damson_node_segment_count() + 1);
    DamsonCandidate *candidate = damson_meet_candidate(conninfo);
    DamsonIdentity found = damson_candidate_identity(candidate);
    DamsonIdentity expected = {damson_node_identity().cluster, segment, found.server};
    const char *fault = damson_compare_identities(&found, &expected);
    if (fault)
        damson_refuse_candidate(candidate, fault, NULL);
    list_segment(conninfo, found);
    PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(damson_add_enrolled_segment);
Datum damson_add_enrolled_segment(PG_FUNCTION_ARGS)
{
    return call_discreetly(add_enrolled, fcinfo);
}

static Datum add_new(FunctionCallInfo fcinfo, const char *conninfo)
{
    int segment = damson_node_segment_count();
    require_number(segment, 0, DAMSON_MAX_SEGMENTS);
    require_no_changes();
    DamsonCandidate *candidate = meet_as_cluster(conninfo);
    if (is_listed(candidate))
        damson_refuse_candidate(
            candidate,
            psprintf("It is segment %d already.", damson_candidate_identity(candidate).segment),
            NULL);
    damson_examine_candidate(candidate);
    damson_require_same_catalog(candidate);
    list_segment(conninfo, damson_enroll_candidate(candidate, segment));
    PG_RETURN_INT32(segment);
}

PG_FUNCTION_INFO_V1(damson_add_segment);
Datum damson_add_segment(PG_FUNCTION_ARGS)
{
    return call_discreetly(add_new, fcinfo);
}

static Datum set_address(FunctionCallInfo fcinfo, const char *conninfo)
{
    int segment = PG_GETARG_INT32(0);
    require_number(segment, 0, damson_node_segment_count());
    DamsonIdentity found = damson_candidate_identity(damson_meet_candidate(conninfo));
    DamsonIdentity expected = damson_segment_identity(segment);
    const char *fault = damson_compare_identities(&found, &expected);
    if (fault)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("segment %d is not at that address", segment),
                errdetail_internal("%s", fault));
    damson_node_set_conninfo(segment, conninfo);
    damson_call_monitor(DAMSON_CALL_NOW);
    PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(damson_set_segment_address);
Datum damson_set_segment_address(PG_FUNCTION_ARGS)
{
    return call_discreetly(set_address, fcinfo);
}

/* On the server that joins. Its monitor then acts as the keeper. */
PG_FUNCTION_INFO_V1(damson_become_segment);
Datum damson_become_segment(PG_FUNCTION_ARGS)
{
    DamsonIdentity identity = {PG_GETARG_INT64(0), PG_GETARG_INT32(1), PG_GETARG_INT64(2)};
    PreventCommandDuringRecovery("a change of the cluster");
    damson_hold_catalog();
    bool is_new = damson_node_is_unattached();
    if (!damson_is_gang_connection() || damson_in_dispatch() || !superuser() ||
        !(is_new ||
          (damson_node_segment_id() >= 0 && damson_node_identity().cluster == identity.cluster)))
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("only a coordinator can give a role, and only to a free server"));
    require_number(identity.segment, 0, DAMSON_MAX_SEGMENTS);
    damson_node_set_identity(identity);
    if (is_new)
        damson_call_monitor(DAMSON_CALL_NOW);
    PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(damson_place_new_tables);
Datum damson_place_new_tables(PG_FUNCTION_ARGS)
{
    int count = PG_GETARG_INT32(0);
    require_authority();
    damson_hold_catalog();
    if (count < 0 || count > damson_node_segment_count())
        ereport(
            ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("cannot place tables on %d of %d segments", count, damson_node_segment_count()));
    damson_node_set_default_count(count);
    PG_RETURN_VOID();
}

static bool has_rows(DamsonInquiry *inquiry, int segment, const char *sql)
{
    damson_inquiry_ask(inquiry, segment, sql);
    const PGresult *rows = damson_inquiry_answer(inquiry, segment);
    if (rows == NULL)
        ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
                errmsg("could not ask segment %d for its transactions", segment),
                errdetail_internal("%s", damson_inquiry_fault(inquiry, segment)),
                errhint("Check the segment with \"damson status\"."));
    return PQntuples(rows) > 0;
}

/* Returns false, having done nothing, while a transaction still needs the last segment. */
static bool remove_if_unused(int segment)
{
    DamsonInquiry *inquiry = damson_inquiry_begin(get_database_name(MyDatabaseId), PATIENCE_MS);
    damson_inquiry_connect(inquiry);
    damson_hold_segments();
    if (has_rows(inquiry, segment, SESSIONS_QUERY) || has_rows(inquiry, segment, PREPARED_QUERY))
        return false;
    damson_node_remove_segment();
    return true;
}

PG_FUNCTION_INFO_V1(damson_remove_drained_segment);
Datum damson_remove_drained_segment(PG_FUNCTION_ARGS)
{
    int segment = PG_GETARG_INT32(0);
    require_authority();
    damson_hold_catalog();
    if (segment != damson_node_segment_count() - 1 || segment != damson_node_default_count())
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("cannot remove segment %d", segment),
                errdetail("Only the last segment can leave, once it alone is being drained."));
    PG_RETURN_BOOL(remove_if_unused(segment));
}

static const char *find_obstacle(int segment)
{
    if (segment < damson_node_segment_count() - 1)
        return "Only the last segment can leave.";
    if (damson_ask_here(psprintf("SELECT 1 WHERE damson._local_segments() > %d", segment)))
        return "It is in the cluster's folder.";
    const char *table = damson_ask_every_database(psprintf(TABLES_QUERY, segment + 1));
    return table ? psprintf("It holds %s.", table) : NULL;
}

PG_FUNCTION_INFO_V1(damson_remove_segment);
Datum damson_remove_segment(PG_FUNCTION_ARGS)
{
    int segment = PG_GETARG_INT32(0);
    require_authority();
    require_no_changes();
    damson_hold_catalog();
    require_number(segment, 0, damson_node_segment_count());
    const char *fault = find_obstacle(segment);
    if (fault == NULL && !remove_if_unused(segment))
        fault = "A transaction is using it.";
    if (fault)
        ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE), errmsg("cannot remove segment %d", segment),
                errdetail_internal("%s", fault),
                errhint("\"damson shrink\" drains the last segment, and then removes it."));
    PG_RETURN_VOID();
}
