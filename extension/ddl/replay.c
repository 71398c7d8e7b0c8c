/* replay.c: a statement travels as text, with whatever the coordinator has decided for it. */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_constraint.h"
#include "libpq/pqformat.h"
#include "parser/parser.h"
#include "postmaster/bgworker.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "catalog/cluster_lock.h"
#include "catalog/node.h"
#include "ddl/adapt.h"
#include "ddl/add_column.h"
#include "ddl/bounds.h"
#include "ddl/chosen_names.h"
#include "ddl/function_settings.h"
#include "ddl/replay.h"
#include "ddl/scope.h"
#include "ddl/targets.h"
#include "ddl/truncate.h"
#include "ddl/view.h"
#include "ddl/wire.h"
#include "ddl/young_indexes.h"
#include "execute/nested_query.h"
#include "gang/ask.h"
#include "gang/dispatch.h"

static const PlannedStmt *replayed;
static bool has_targets;
static const List *targets; /* in the request's memory */

static void set_for_now(const char *name, const char *value)
{
    set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, ERROR, false);
}

char *damson_statement_text(const PlannedStmt *planned, const char *source)
{
    if (planned->stmt_location < 0)
        return pstrdup(source);
    source += planned->stmt_location;
    return planned->stmt_len > 0 ? pnstrdup(source, planned->stmt_len) : pstrdup(source);
}

/* Only a backslash reads differently under other settings. A job runs an edited statement, and a
 * query has been analyzed by now. */
void damson_check_text_is_current(const PlannedStmt *planned, const char *source)
{
    Node *tree = planned->utilityStmt;
    if (damson_node_segment_count() == 0 || MyBgworkerEntry || IsA(tree, CreateTableAsStmt) ||
        IsA(tree, ExplainStmt))
        return;
    const char *sql = damson_statement_text(planned, source);
    if (strchr(sql, '\\') == NULL || damson_scope(tree).form != DAMSON_REPLAY_TEXT)
        return;
    int level = NewGUCNestLevel();
    set_for_now("client_min_messages", "error"); /* the first parse gave the warnings */
    List *parsed = raw_parser(sql, RAW_PARSE_DEFAULT);
    AtEOXact_GUC(true, level);
    if (list_length(parsed) == 1 && !equal(linitial_node(RawStmt, parsed)->stmt, tree))
        ereport(
            ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("\"standard_conforming_strings\" has changed since the statement was parsed"),
            errdetail("The segments would read its backslashes differently."),
            errhint("Change the setting beforehand, or write the string as E'...'."));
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
            damson_put_string(out, value->val.sval.sval);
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

static void put_strings(StringInfo out, const List *strings)
{
    ListCell *cell;
    pq_sendint32(out, list_length(strings));
    foreach (cell, strings)
        damson_put_string(out, lfirst(cell));
}

static List *get_strings(StringInfo in)
{
    List *strings = NIL;
    for (uint32 left = pq_getmsgint(in, 4); left > 0; left--)
        strings = lappend(strings, pstrdup(pq_getmsgrawstring(in)));
    return strings;
}

void damson_replay(DamsonReplay replay)
{
    StringInfoData payload;
    initStringInfo(&payload);
    damson_put_string(&payload, replay.sql);
    pq_sendbyte(&payload, replay.only_if_missing);
    pq_sendbyte(&payload, replay.reaches_rows);
    damson_put_string(&payload, replay.index_name ? replay.index_name : "");
    put_defaults(&payload, replay.defaults);
    put_strings(&payload, replay.bounds);
    put_strings(&payload, replay.function_settings);
    pq_sendint32(&payload, bms_num_members(replay.skipped));
    for (int position = -1; (position = bms_next_member(replay.skipped, position)) >= 0;)
        pq_sendint32(&payload, position);
    pq_sendbyte(&payload, replay.has_targets);
    put_strings(&payload, replay.targets);
    damson_put_chosen_names(&payload, replay.new_objects);

    DamsonRequest request = {.kind = DAMSON_REQUEST_UTILITY,
                             .writes = true,
                             .payload = payload.data,
                             .payload_bytes = payload.len};
    int count = damson_keep_segments();
    const DmReader *replies = damson_ask_segments(count, request, "a segment's new indexes");
    for (int segment = 0; segment < count; segment++)
        damson_flag_young_indexes(replies[segment].next, replies[segment].left_bytes);
}

/* A missing constraint is spared its scan. */
static bool prepare_if_missing(Node *tree)
{
    if (IsA(tree, IndexStmt)) {
        const IndexStmt *index = (IndexStmt *) tree;
        Oid schema = get_namespace_oid(index->relation->schemaname, false);
        return !OidIsValid(get_relname_relid(index->idxname, schema));
    }
    const AlterTableStmt *change = castNode(AlterTableStmt, tree);
    Constraint *check = castNode(Constraint, linitial_node(AlterTableCmd, change->cmds)->def);
    Oid table = RangeVarGetRelid(change->relation, AccessExclusiveLock, false);
    check->skip_validation = true;
    return !OidIsValid(get_relation_constraint_oid(table, check->conname, true));
}

static void skip_objects(Node *tree, StringInfo positions)
{
    List **objects = damson_statement_objects(tree);
    int count = (int) pq_getmsgint(positions, 4);
    for (int removed = 0; removed < count; removed++) {
        int position = (int) pq_getmsgint(positions, 4) - removed;
        if (objects == NULL || position < 0 || position >= list_length(*objects))
            elog(ERROR, "the replayed statement has no object to skip at position %d", position);
        *objects = list_delete_nth_cell(*objects, position);
    }
}

bool damson_is_replayed(const PlannedStmt *planned)
{
    return damson_in_replay() && planned == replayed;
}

void damson_check_dropped_targets(const List *dropped)
{
    if (has_targets)
        damson_check_targets(dropped, targets);
}

/* Returns whether anything is left to run. */
static bool apply_decisions(Node *tree, StringInfo in)
{
    bool only_if_missing = pq_getmsgbyte(in);
    if (only_if_missing && !prepare_if_missing(tree))
        return false;
    damson_let_replay_read_heaps(!pq_getmsgbyte(in));
    const char *index_name = pq_getmsgrawstring(in);
    if (index_name[0] != '\0')
        castNode(IndexStmt, tree)->idxname = pstrdup(index_name);
    List *defaults = get_defaults(in);
    if (defaults)
        damson_use_fixed_defaults(castNode(AlterTableStmt, tree), defaults);
    damson_use_bounds(tree, get_strings(in));
    damson_use_function_settings(tree, get_strings(in));
    skip_objects(tree, in);
    has_targets = pq_getmsgbyte(in);
    targets = get_strings(in);
    if (has_targets)
        damson_settle_targets(tree, targets);
    return damson_adapt_to_segment(tree);
}

static void run_statement(RawStmt *raw, const char *sql)
{
    List *queries = pg_analyze_and_rewrite_fixedparams(raw, sql, NULL, 0, NULL);
    PlannedStmt *planned = linitial_node(PlannedStmt, pg_plan_queries(queries, sql, 0, NULL));
    if (planned->commandType != CMD_UTILITY)
        elog(ERROR, "only utility statements are replayed");
    replayed = planned;
    ProcessUtility(planned, sql, false, PROCESS_UTILITY_QUERY, NULL, NULL, None_Receiver, NULL);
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
    Node *tree = raw->stmt;
    if (!apply_decisions(tree, &in))
        return;

    /* A body may name a temporary table. What an event trigger does is replayed on its own. */
    set_for_now("check_function_bodies", "off");
    set_for_now("session_replication_role", "replica");
    if (IsA(tree, TruncateStmt))
        damson_truncate_on_segment((TruncateStmt *) tree);
    else
        run_statement(raw, sql);
    if (has_targets && IsA(tree, GrantStmt)) /* it has looked for itself, and without locks */
        damson_check_targets(damson_find_targets(tree), targets);
    damson_check_chosen_names(&in);
    if (IsA(tree, RefreshMatViewStmt))
        damson_open_view_on_segment(
            RangeVarGetRelid(((RefreshMatViewStmt *) tree)->relation, NoLock, false));
    if (IsA(tree, IndexStmt) || IsA(tree, AlterTableStmt))
        damson_list_young_indexes(reply);
}
