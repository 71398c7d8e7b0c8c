#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/placement.h"
#include "compat/planner.h"
#include "execute/fallback.h"
#include "execute/paths.h"
#include "execute/planner.h"
#include "translate/translate.h"

/* PostgreSQL sees the engine's rows as a named tuplestore, with this name and a number. */
#define STAND_IN_PREFIX "damson engine "

/* One statement's planning. Folding a constant can start another's. */
typedef struct {
    ParamListInfo params;
    List *translations;
    List *invalidations;
    const char *refusal; /* of the outermost query that had one */
    bool reads_damson;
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

/* Those of its subqueries too, and the views that they came from. */
static List *tables_of(Query *query)
{
    List *tables = NIL;
    collect_tables((Node *) query, (void *) &tables);
    return tables;
}

static bool uses_damson_table(Query *query)
{
    ListCell *cell;
    foreach (cell, tables_of(query)) {
        if (damson_is_table(lfirst_node(RangeTblEntry, cell)->relid))
            return true;
    }
    return false;
}

static void refuse_if_damson(const Query *query, Index index, const char *action)
{
    const RangeTblEntry *entry = rt_fetch(index, query->rtable);
    if (entry->rtekind == RTE_RELATION && damson_is_table(entry->relid))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("%s is not supported yet on Damson table \"%s\"", action,
                       get_rel_name(entry->relid)));
}

static void refuse_changes_in_place(const Query *query)
{
    ListCell *cell;
    if (query->commandType == CMD_UPDATE || query->commandType == CMD_DELETE)
        refuse_if_damson(query, query->resultRelation,
                         query->commandType == CMD_UPDATE ? "UPDATE" : "DELETE");
    if (query->commandType == CMD_MERGE || query->onConflict)
        refuse_if_damson(query, query->resultRelation, query->onConflict ? "ON CONFLICT" : "MERGE");
    foreach (cell, query->rowMarks)
        refuse_if_damson(query, lfirst_node(RowMarkClause, cell)->rti, "locking rows");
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
    ListCell *cell;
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
    foreach (cell, tables_of(query))
        damson_add_privilege_check(stand_in, lfirst(cell));
    *query = *stand_in;
}

/* A plain scan is better left for PostgreSQL to merge with the conditions around it. */
static bool does_more_than_scan(const Query *query)
{
    return query->hasAggs || query->groupClause || query->distinctClause || query->sortClause ||
           query->limitCount || query->hasSubLinks || query->setOperations ||
           list_length(query->jointree->fromlist) != 1 ||
           !IsA(linitial(query->jointree->fromlist), RangeTblRef);
}

static void delegate(Query *query, bool even_a_scan);

static bool delegate_subqueries(Node *node, void *even_a_scan)
{
    if (!node || !IsA(node, Query))
        return expression_tree_walker(node, delegate_subqueries, even_a_scan);
    delegate((Query *) node, *(bool *) even_a_scan);
    return false;
}

static void delegate(Query *query, bool even_a_scan)
{
    if (query->commandType == CMD_UTILITY || !uses_damson_table(query))
        return;
    current->reads_damson = true;
    refuse_changes_in_place(query);
    if (query->commandType == CMD_SELECT && (even_a_scan || does_more_than_scan(query))) {
        DamsonTranslation *translation = palloc(sizeof *translation);
        *translation = even_a_scan ? damson_translate_query(query, current->params)
                                   : damson_translate_subquery(query, current->params);
        if (!translation->refusal) {
            replace_by_stand_in(query, translation, list_length(current->translations));
            current->translations = lappend(current->translations, translation);
            current->invalidations =
                list_concat(current->invalidations, translation->invalidations);
            return;
        }
        if (!current->refusal)
            current->refusal = translation->refusal;
    }
    bool feeds_insert = query->commandType == CMD_INSERT;
    query_tree_walker(query, delegate_subqueries, &feeds_insert, 0);
}

PlannedStmt *damson_plan_statement(planner_hook_type plan, Query *query, const char *text,
                                   int options, ParamListInfo params)
{
    Planning *outer = current;
    Planning *planning = palloc0(sizeof *planning);
    PlannedStmt *volatile statement = NULL;
    planning->params = params;
    current = planning;
    PG_TRY();
    {
        delegate(query, true);
        /* The engine has threads of its own, and a gang belongs to one process. */
        statement =
            plan(query, text, planning->reads_damson ? options & ~CURSOR_OPT_PARALLEL_OK : options,
                 params);
    }
    PG_FINALLY();
    {
        current = outer;
    }
    PG_END_TRY();
    statement->invalItems = list_concat(statement->invalItems, planning->invalidations);
    if (planning->reads_damson)
        damson_check_fallback(statement, planning->refusal);
    return statement;
}

void damson_set_paths(PlannerInfo *root, RelOptInfo *relation, const RangeTblEntry *entry)
{
    if (!current || IS_DUMMY_REL(relation))
        return;
    if (entry->rtekind == RTE_RELATION && damson_is_table(entry->relid)) {
        current->reads_damson = true; /* an inlined function may have brought it */
        damson_set_table_path(root, relation, entry, current->refusal);
    } else if (entry->rtekind == RTE_NAMEDTUPLESTORE &&
               strncmp(entry->enrname, STAND_IN_PREFIX, strlen(STAND_IN_PREFIX)) == 0 &&
               !OidIsValid(entry->relid) && current->translations) {
        int number = pg_strtoint32(entry->enrname + strlen(STAND_IN_PREFIX));
        damson_set_engine_path(root, relation, list_nth(current->translations, number));
    }
}
