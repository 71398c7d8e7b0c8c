/* replay.c: a statement travels as text. The segment parses it, and takes out of the tree what only
 * the coordinator has (rows, tablespaces, temporary objects) or needs (concurrent builds). */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "catalog/cluster_lock.h"
#include "ddl/add_column.h"
#include "ddl/bounds.h"
#include "ddl/detach.h"
#include "ddl/replay.h"
#include "ddl/scope.h"
#include "ddl/view.h"
#include "ddl/young_indexes.h"
#include "gang/ask.h"
#include "gang/dispatch.h"

static const PlannedStmt *replayed;

char *damson_statement_text(const PlannedStmt *planned, const char *source)
{
    if (planned->stmt_location < 0)
        return pstrdup(source);
    source += planned->stmt_location;
    return planned->stmt_len > 0 ? pnstrdup(source, planned->stmt_len) : pstrdup(source);
}

typedef enum { DEFAULT_AS_WRITTEN, DEFAULT_NULL, DEFAULT_TEXT } DefaultForm;

static void put_defaults(StringInfo out, const List *defaults)
{
    ListCell *cell;
    pq_sendint32(out, list_length(defaults));
    foreach (cell, defaults) {
        const A_Const *value = lfirst(cell);
        pq_sendbyte(out, !value ? DEFAULT_AS_WRITTEN : value->isnull ? DEFAULT_NULL : DEFAULT_TEXT);
        if (value && !value->isnull)
            appendBinaryStringInfo(out, value->val.sval.sval,
                                   (int) strlen(value->val.sval.sval) + 1);
    }
}

static List *get_defaults(StringInfo in)
{
    List *defaults = NIL;
    for (uint32 left = pq_getmsgint(in, 4); left > 0; left--) {
        DefaultForm form = pq_getmsgbyte(in);
        A_Const *value = makeNode(A_Const);
        value->isnull = form == DEFAULT_NULL;
        value->location = -1;
        if (form == DEFAULT_TEXT)
            value->val.sval = *makeString(pstrdup(pq_getmsgrawstring(in)));
        defaults = lappend(defaults, form == DEFAULT_AS_WRITTEN ? NULL : value);
    }
    return defaults;
}

static void send_statement(const char *sql, bool is_optional_check, const Bitmapset *skipped,
                           const List *defaults, const char *bounds)
{
    StringInfoData payload;
    initStringInfo(&payload);
    appendBinaryStringInfo(&payload, sql, (int) strlen(sql) + 1);
    pq_sendbyte(&payload, is_optional_check);
    put_defaults(&payload, defaults);
    appendBinaryStringInfo(&payload, bounds, (int) strlen(bounds) + 1);
    for (int position = -1; (position = bms_next_member(skipped, position)) >= 0;)
        pq_sendint32(&payload, position);

    DamsonRequest request = {.kind = DAMSON_REQUEST_UTILITY,
                             .writes = true,
                             .payload = payload.data,
                             .payload_bytes = payload.len};
    int count = damson_keep_segments();
    const DmReader *replies = damson_ask_segments(count, request, "a segment's new indexes");
    for (int segment = 0; segment < count; segment++)
        damson_flag_young_indexes(replies[segment].next, replies[segment].left_bytes);
}

void damson_replay(const char *sql, const Bitmapset *skipped, const List *defaults,
                   const char *bounds)
{
    send_statement(sql, false, skipped, defaults, bounds);
}

void damson_replay_detached_checks(Node *tree)
{
    ListCell *cell;
    foreach (cell, damson_checks_of_detached(tree))
        send_statement(lfirst(cell), true, NULL, NIL, "");
}

static void drop_index_tablespaces(Node *element)
{
    ListCell *cell;
    if (element && IsA(element, Constraint))
        ((Constraint *) element)->indexspace = NULL;
    else if (element && IsA(element, ColumnDef))
        foreach (cell, ((ColumnDef *) element)->constraints)
            drop_index_tablespaces(lfirst(cell));
}

/* A segment's sequence never advances, so its value may lie outside bounds that are valid. */
static List *with_restart(List *options)
{
    ListCell *cell;
    foreach (cell, options)
        if (strcmp(lfirst_node(DefElem, cell)->defname, "restart") == 0)
            return options;
    return lappend(options, makeDefElem("restart", NULL, -1));
}

static void adapt_change(AlterTableCmd *change)
{
    drop_index_tablespaces(change->def);
    /* Triggers fire on the coordinator alone, and a replayed TRUNCATE would fire these. */
    if (change->subtype == AT_EnableAlwaysTrig || change->subtype == AT_EnableReplicaTrig)
        change->subtype = AT_EnableTrig;
    if (change->subtype == AT_SetIdentity)
        change->def = (Node *) with_restart((List *) change->def);
    if (change->subtype == AT_DetachPartitionFinalize)
        change->subtype = AT_DetachPartition;
    if (change->subtype == AT_DetachPartition)
        castNode(PartitionCmd, change->def)->concurrent = false;
}

static bool adapt_alter_table(AlterTableStmt *tree)
{
    ListCell *cell;
    foreach (cell, tree->cmds) {
        if (lfirst_node(AlterTableCmd, cell)->subtype == AT_SetTableSpace)
            tree->cmds = foreach_delete_current(tree->cmds, cell);
        else
            adapt_change(lfirst(cell));
    }
    return tree->cmds != NIL;
}

static void check_rename(const RenameStmt *tree)
{
    if (tree->renameType == OBJECT_ROLE &&
        get_role_oid(tree->subname, true) == GetAuthenticatedUserId())
        ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
                errmsg("cannot rename role \"%s\"", tree->subname),
                errdetail("The coordinator connects to the segments as this role."));
}

bool damson_adapt_to_segment(Node *tree)
{
    ListCell *cell;
    switch (nodeTag(tree)) {
    case T_AlterRoleStmt:
        /* The coordinator logs in with this role's password from its cluster file. */
        return get_rolespec_oid(((AlterRoleStmt *) tree)->role, true) != GetAuthenticatedUserId();
    case T_AlterSeqStmt:
        ((AlterSeqStmt *) tree)->options = with_restart(((AlterSeqStmt *) tree)->options);
        return true;
    case T_AlterTableStmt:
        return adapt_alter_table((AlterTableStmt *) tree);
    case T_CreateSchemaStmt:
        foreach (cell, ((CreateSchemaStmt *) tree)->schemaElts)
            damson_adapt_to_segment(lfirst(cell));
        return true;
    case T_CreateStmt:
        ((CreateStmt *) tree)->tablespacename = NULL;
        foreach (cell, ((CreateStmt *) tree)->tableElts)
            drop_index_tablespaces(lfirst(cell));
        return true;
    case T_CreateTableAsStmt:
        ((CreateTableAsStmt *) tree)->into->tableSpaceName = NULL;
        ((CreateTableAsStmt *) tree)->into->skipData = true;
        return true;
    case T_DropStmt:
        /* A concurrent build that failed leaves its index on the coordinator alone. */
        ((DropStmt *) tree)->missing_ok = true;
        ((DropStmt *) tree)->concurrent = false;
        return true;
    case T_IndexStmt:
        ((IndexStmt *) tree)->tableSpace = NULL;
        ((IndexStmt *) tree)->concurrent = false;
        return true;
    case T_RefreshMatViewStmt:
        ((RefreshMatViewStmt *) tree)->skipData = true;
        if (!((RefreshMatViewStmt *) tree)->concurrent)
            return true;
        damson_lock_view_on_segment((RefreshMatViewStmt *) tree);
        return false;
    case T_ReindexStmt:
        ((ReindexStmt *) tree)->params = NIL;
        return true;
    case T_RenameStmt:
        check_rename((RenameStmt *) tree);
        return true;
    default:
        return true;
    }
}

static void skip_objects(Node *tree, StringInfo positions)
{
    List **objects = damson_statement_objects(tree);
    for (int removed = 0; positions->cursor < positions->len; removed++) {
        int position = (int) pq_getmsgint(positions, 4) - removed;
        if (objects == NULL || position < 0 || position >= list_length(*objects))
            elog(ERROR, "the replayed statement has no object to skip at position %d", position);
        *objects = list_delete_nth_cell(*objects, position);
    }
}

/* A request cannot leave its role, and PostgreSQL tries a function's settings as it stores them. */
static void check_function_settings(Node *tree)
{
    List *options = IsA(tree, CreateFunctionStmt)  ? ((CreateFunctionStmt *) tree)->options
                    : IsA(tree, AlterFunctionStmt) ? ((AlterFunctionStmt *) tree)->actions
                                                   : NIL;
    ListCell *cell;
    foreach (cell, options) {
        const VariableSetStmt *set = (VariableSetStmt *) lfirst_node(DefElem, cell)->arg;
        if (set && IsA(set, VariableSetStmt) && set->name &&
            (pg_strcasecmp(set->name, "role") == 0 ||
             pg_strcasecmp(set->name, "session_authorization") == 0))
            ereport(
                ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("a function that sets \"%s\" is not supported yet with segments", set->name),
                errhint("Declare it SECURITY DEFINER, or run SET LOCAL ROLE in its body."));
    }
}

static void set_for_request(const char *name, const char *value)
{
    set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, ERROR, false);
}

bool damson_is_replayed(const PlannedStmt *planned)
{
    return damson_in_replay() && planned == replayed;
}

void damson_run_replayed(const char *payload, size_t payload_bytes, StringInfo reply)
{
    replayed = NULL;
    StringInfoData in = {.data = unconstify(char *, payload), .len = (int) payload_bytes};
    const char *sql = pq_getmsgrawstring(&in);
    List *parsed = pg_parse_query(sql);
    if (list_length(parsed) != 1)
        elog(ERROR, "expected one statement to replay, and got %d", list_length(parsed));
    RawStmt *raw = linitial_node(RawStmt, parsed);
    if (IsA(raw->stmt, ExplainStmt))
        raw->stmt = ((ExplainStmt *) raw->stmt)->query;
    bool is_optional_check = pq_getmsgbyte(&in);
    if (is_optional_check && !damson_prepare_missing_check(castNode(AlterTableStmt, raw->stmt)))
        return;
    List *defaults = get_defaults(&in);
    if (defaults)
        damson_use_fixed_defaults(castNode(AlterTableStmt, raw->stmt), defaults);
    damson_use_bounds(raw->stmt, pq_getmsgrawstring(&in));
    skip_objects(raw->stmt, &in);
    check_function_settings(raw->stmt);
    if (!damson_adapt_to_segment(raw->stmt))
        return;

    /* A body may name a temporary table. What an event trigger does is replayed on its own. */
    set_for_request("check_function_bodies", "off");
    set_for_request("session_replication_role", "replica");
    List *queries = pg_analyze_and_rewrite_fixedparams(raw, sql, NULL, 0, NULL);
    PlannedStmt *planned = linitial_node(PlannedStmt, pg_plan_queries(queries, sql, 0, NULL));
    if (planned->commandType != CMD_UTILITY)
        elog(ERROR, "only utility statements are replayed");
    replayed = planned;
    ProcessUtility(planned, sql, false, PROCESS_UTILITY_QUERY, NULL, NULL, None_Receiver, NULL);
    if (IsA(raw->stmt, RefreshMatViewStmt))
        damson_open_view_on_segment(
            RangeVarGetRelid(((RefreshMatViewStmt *) raw->stmt)->relation, NoLock, false));
    if (IsA(planned->utilityStmt, IndexStmt) || IsA(planned->utilityStmt, AlterTableStmt))
        damson_list_young_indexes(reply);
}
