#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/partitions.h"
#include "catalog/placement.h"
#include "compat/privileges.h"
#include "execute/bulk_write.h"
#include "execute/fallback.h"
#include "execute/fetch.h"
#include "execute/lookup.h"
#include "execute/matches.h"
#include "execute/paths.h"
#include "execute/planner.h"
#include "translate/repeatable.h"
#include "translate/segment_id.h"
#include "translate/translate.h"

/* PostgreSQL sees the engine's rows as a named tuplestore, with this name and a number. */
#define STAND_IN_PREFIX "damson engine "

/* One statement's planning. Folding a constant can start another's. */
typedef struct {
    ParamListInfo params;
    List *translations;
    List *invalidations;
    List *entered;       /* see damson_entered_subqueries */
    const char *refusal; /* of the outermost query that had one */
    bool reads_damson;
    bool may_scroll; /* which a lookup on the segments cannot */
    bool has_direct_lookup;
    bool has_scan; /* of a table or partition that has no such lookup */
    bool is_bulk_write;
    bool has_only_rechecks; /* no other subquery is left to PostgreSQL */
    bool is_rerun;          /* PostgreSQL runs the query at hand again for each outer row or step */
    const Query *top;
} Planning;

static Planning *current;

static bool collect_tables(Node *node, void *tables)
{
    if (!node)
        return false;
    if (IsA(node, RangeTblEntry)) {
        if (((RangeTblEntry *) node)->rtekind == RTE_RELATION)
            *(List **) tables = lappend(*(List **) tables, node);
        return false;
    }
    if (IsA(node, Query))
        return query_tree_walker((Query *) node, collect_tables, tables, QTW_EXAMINE_RTES_BEFORE);
    return expression_tree_walker(node, collect_tables, tables);
}

/* Those of its subqueries too. */
static List *tables_of(Query *query)
{
    List *tables = NIL;
    collect_tables((Node *) query, (void *) &tables);
    return tables;
}

static bool has_damson_table(List *tables)
{
    ListCell *cell;
    foreach (cell, tables) {
        if (damson_has_stored_rows(lfirst(cell)))
            return true;
    }
    return false;
}

static RangeTblEntry *stand_in_entry(const DamsonTranslation *translation, int number)
{
    RangeTblEntry *entry = makeNode(RangeTblEntry);
    ListCell *cell;
    entry->rtekind = RTE_NAMEDTUPLESTORE;
    entry->enrname = psprintf(STAND_IN_PREFIX "%d", number);
    entry->enrtuples = translation->rows;
    entry->eref = makeAlias("damson", NIL);
    entry->inFromCl = true;
    foreach (cell, translation->results) {
        const Node *result = lfirst(cell);
        char *name = psprintf("column%d", foreach_current_index(cell) + 1);
        entry->eref->colnames = lappend(entry->eref->colnames, makeString(name));
        entry->coltypes = lappend_oid(entry->coltypes, exprType(result));
        entry->coltypmods = lappend_int(entry->coltypmods, exprTypmod(result));
        entry->colcollations = lappend_oid(entry->colcollations, exprCollation(result));
    }
    return entry;
}

static bool is_stand_in_entry(const RangeTblEntry *entry)
{
    return entry->rtekind == RTE_NAMEDTUPLESTORE && !OidIsValid(entry->relid) &&
           strncmp(entry->enrname, STAND_IN_PREFIX, strlen(STAND_IN_PREFIX)) == 0;
}

static bool is_stand_in(const Query *query)
{
    return query->rtable && is_stand_in_entry(linitial(query->rtable));
}

static Node *results_as_columns(Node *node, void *context)
{
    const Param *param = (Param *) node;
    if (!node || !IsA(node, Param) || param->paramkind != PARAM_EXEC)
        return expression_tree_mutator(node, results_as_columns, context);
    return (Node *) makeVar(1, (AttrNumber) (param->paramid + 1), param->paramtype,
                            param->paramtypmod, param->paramcollid, 0);
}

/* The original's tables stay in the range table, so that PostgreSQL checks their privileges, locks
 * them for a cached plan and replans when they change. */
static void replace_by_stand_in(Query *query, const DamsonTranslation *translation, int number)
{
    Query *stand_in = makeNode(Query);
    RangeTblRef *from = makeNode(RangeTblRef);
    from->rtindex = 1;
    stand_in->commandType = CMD_SELECT;
    stand_in->querySource = query->querySource;
    stand_in->queryId = query->queryId;
    stand_in->canSetTag = query->canSetTag;
    stand_in->stmt_location = query->stmt_location;
    stand_in->stmt_len = query->stmt_len;
    stand_in->rtable = list_make1(stand_in_entry(translation, number));
    stand_in->jointree = makeFromExpr(list_make1(from), NULL);
    stand_in->targetList = (List *) results_as_columns((Node *) translation->targets, NULL);
    /* OFFSET 0 keeps a subquery whole, so that a recheck can be handed one of its rows. */
    if (query != current->top) {
        stand_in->limitOffset = (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
                                                   Int64GetDatum(0), false, FLOAT8PASSBYVAL);
        stand_in->limitOption = LIMIT_OPTION_COUNT;
    }
    damson_add_privilege_checks(stand_in, query);
    *query = *stand_in;
}

/* A plain scan is better left for PostgreSQL to merge with the conditions around it. */
static bool does_more_than_scan(const Query *query)
{
    return query->hasAggs || query->groupClause || query->distinctClause || query->sortClause ||
           query->limitCount || query->hasSubLinks || query->setOperations ||
           query->hasWindowFuncs || query->groupingSets ||
           list_length(query->jointree->fromlist) != 1 ||
           !IsA(linitial(query->jointree->fromlist), RangeTblRef);
}

/* Only the engine can. */
static bool takes_sample(const Query *scan)
{
    return rt_fetch(linitial_node(RangeTblRef, scan->jointree->fromlist)->rtindex, scan->rtable)
        ->tablesample;
}

static void delegate(Query *query, bool even_a_scan);

static bool is_recursive_term(const Query *query)
{
    ListCell *cell;
    foreach (cell, query->rtable) {
        if (lfirst_node(RangeTblEntry, cell)->self_reference)
            return true;
    }
    return false;
}

static bool delegate_subqueries(Node *node, void *even_a_scan)
{
    bool was_rerun = current->is_rerun;
    if (node && (IsA(node, SubLink) || IsA(node, CommonTableExpr)))
        current->is_rerun = false; /* each keeps its result, unless it has a reason of its own */
    if (node && IsA(node, Query)) {
        current->is_rerun |= contain_vars_of_level(node, 1) || is_recursive_term((Query *) node);
        delegate((Query *) node, *(bool *) even_a_scan);
    } else {
        expression_tree_walker(node, delegate_subqueries, even_a_scan);
    }
    current->is_rerun = was_rerun;
    return false;
}

static bool run_in_engine(Query *query, bool with_targets)
{
    if (current->is_rerun && contain_volatile_functions((Node *) query)) {
        if (!current->refusal)
            current->refusal = "volatile functions in a subquery that is run many times";
        return false;
    }
    DamsonTranslation *translation = palloc(sizeof *translation);
    *translation = damson_translate_query(query, current->params,
                                          !with_targets           ? DAMSON_SUBQUERY
                                          : query == current->top ? DAMSON_STATEMENT
                                                                  : DAMSON_SOURCE);
    if (translation->refusal) {
        current->refusal = current->refusal ? current->refusal : translation->refusal;
        return false;
    }
    translation->may_not_repeat =
        !with_targets && query != current->top && damson_may_not_repeat((Node *) query);
    replace_by_stand_in(query, translation, list_length(current->translations));
    current->translations = lappend(current->translations, translation);
    current->invalidations = list_concat(current->invalidations, translation->invalidations);
    return true;
}

static bool can_fetch_from(RangeTblEntry *target)
{
    return has_damson_table(list_make1(target)) ||
           (target->relkind == RELKIND_RELATION && !has_subclass(target->relid));
}

static void delegate_matches(Query *write)
{
    bool is_complete;
    Query *split = damson_split_off_matches(write, &is_complete);
    if (!split || !run_in_engine(llast_node(RangeTblEntry, split->rtable)->subquery, false))
        return;
    *write = *split;
    current->has_only_rechecks |= is_complete && write == current->top && !write->hasModifyingCTE;
}

static void delegate(Query *query, bool even_a_scan)
{
    if (query->commandType == CMD_UTILITY || !has_damson_table(tables_of(query)) ||
        is_stand_in(query))
        return;
    current->reads_damson = true;
    bool is_entered = list_member_ptr(current->entered, query);
    if (query->commandType == CMD_SELECT && !is_entered &&
        (even_a_scan || does_more_than_scan(query) || takes_sample(query)) &&
        run_in_engine(query, even_a_scan))
        return;
    if (query->commandType != CMD_SELECT && query->commandType != CMD_INSERT &&
        !current->is_bulk_write && can_fetch_from(rt_fetch(query->resultRelation, query->rtable)))
        delegate_matches(query);
    current->entered = list_concat(current->entered, damson_entered_subqueries(query, is_entered));
    bool feeds_insert = query->commandType == CMD_INSERT;
    query_tree_walker(query, delegate_subqueries, &feeds_insert, 0);
}

/* One table with an index, and a condition that the index may serve. */
static bool may_be_lookup(const Query *query, List *tables)
{
    if (list_length(tables) != 1 || !query->jointree->quals)
        return false;
    const RangeTblEntry *table = linitial(tables);
    return damson_has_stored_rows(table) && !table->tablesample && damson_has_indexes(table->relid);
}

static bool has_current_of(Node *node, void *unused)
{
    return node && (IsA(node, CurrentOfExpr) || expression_tree_walker(node, has_current_of, NULL));
}

/* An INSERT gains only if its rows can go from segment to segment. */
static bool may_be_bulk_write(Query *query)
{
    if (query->commandType != CMD_INSERT && query->commandType != CMD_UPDATE &&
        query->commandType != CMD_DELETE)
        return false;
    Oid target = rt_fetch(query->resultRelation, query->rtable)->relid;
    return damson_is_table(target) && !has_current_of(query->jointree->quals, NULL) &&
           (query->commandType != CMD_INSERT ||
            (damson_is_distributed(target) &&
             has_damson_table(list_delete_ptr(tables_of(query),
                                              rt_fetch(query->resultRelation, query->rtable)))));
}

/* A cached plan locks what is in its range table, and is made again when any of it changes. */
static void depend_on_partitions(PlannedStmt *statement, List *translations)
{
    ListCell *translation;
    ListCell *cell;
    foreach (translation, translations) {
        foreach (cell, ((const DamsonTranslation *) lfirst(translation))->partitions) {
            statement->rtable = lappend(statement->rtable, damson_entry_to_lock(lfirst_oid(cell)));
            statement->relationOids = lappend_oid(statement->relationOids, lfirst_oid(cell));
        }
    }
}

static PlannedStmt *plan_with_engine(planner_hook_type plan, Query *query, const char *text,
                                     int options)
{
    DamsonTranslation write = {0};
    if (may_be_bulk_write(query))
        write = damson_translate_query(query, current->params, DAMSON_STATEMENT);
    current->refusal = write.refusal;
    current->is_bulk_write = write.program.wire != NULL;
    write.may_not_repeat = current->is_bulk_write && query->commandType != CMD_INSERT &&
                           damson_sources_may_not_repeat(query);
    current->top = query;
    /* The engine may run a subquery that PostgreSQL's plan drops, and so would not check. */
    if (current->is_bulk_write)
        damson_add_privilege_checks(query, copyObjectImpl(query));
    /* WHERE CURRENT OF needs a scan of the table itself. */
    delegate(query, !(options & CURSOR_OPT_FAST_PLAN));
    PlannedStmt *statement = plan(query, text, options, current->params);
    statement->invalItems = list_concat(statement->invalItems, current->invalidations);
    depend_on_partitions(statement, lappend(list_copy(current->translations), &write));
    if (current->is_bulk_write)
        damson_add_bulk_write(statement, &write);
    else if (current->reads_damson && !current->has_only_rechecks)
        damson_check_fallback(statement, current->refusal);
    return statement;
}

static PlannedStmt *plan_statement(planner_hook_type plan, Query *query, const char *text,
                                   int options)
{
    List *tables = tables_of(query);
    damson_resolve_segment_ids(query);
    /* The engine has threads of its own, and a gang belongs to one process. */
    if (has_damson_table(tables))
        options &= ~CURSOR_OPT_PARALLEL_OK;
    if (may_be_lookup(query, tables)) {
        PlannedStmt *lookup = plan(copyObjectImpl(query), text, options, current->params);
        if (current->has_direct_lookup && !current->has_scan)
            return lookup;
    }
    return plan_with_engine(plan, query, text, options);
}

PlannedStmt *damson_plan_statement(planner_hook_type plan, Query *query, const char *text,
                                   int options, ParamListInfo params)
{
    Planning *outer = current;
    PlannedStmt *volatile statement = NULL;
    current = palloc0(sizeof *current);
    current->params = params;
    current->may_scroll =
        (options & (CURSOR_OPT_SCROLL | CURSOR_OPT_FAST_PLAN)) && !(options & CURSOR_OPT_NO_SCROLL);
    PG_TRY();
    {
        statement = plan_statement(plan, query, text, options);
    }
    PG_FINALLY();
    {
        current = outer;
    }
    PG_END_TRY();
    return statement;
}

void damson_set_paths(PlannerInfo *root, RelOptInfo *relation, const RangeTblEntry *entry)
{
    if (!current || IS_DUMMY_REL(relation))
        return;
    bool is_ours = entry->rtekind == RTE_RELATION && damson_is_table(entry->relid);
    List *matched_row = entry->rtekind == RTE_RELATION && !entry->inh && current->translations
                            ? damson_matched_row(relation)
                            : NIL;
    if (matched_row) {
        damson_set_fetch_path(root, relation, matched_row);
    } else if (is_ours) {
        current->reads_damson = true; /* an inlined function may have brought it */
        List *lookups = damson_lookup_paths(root, relation, !current->may_scroll);
        current->has_direct_lookup |= damson_has_direct_lookup(lookups);
        current->has_scan |= !damson_has_direct_lookup(lookups);
        damson_set_table_paths(root, relation, entry, lookups, current->refusal);
    } else if (is_stand_in_entry(entry) && current->translations) {
        int number = pg_strtoint32(entry->enrname + strlen(STAND_IN_PREFIX));
        damson_set_engine_path(root, relation, list_nth(current->translations, number));
    }
}
