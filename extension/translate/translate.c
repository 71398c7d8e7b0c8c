#include "postgres.h"

#include "access/table.h"
#include "lib/stringinfo.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "utils/memutils.h"

#include "catalog/node.h"
#include "catalog/placement.h"
#include "catalog/settings.h"
#include "compat/boundary.h"
#include "compat/calls.h"
#include "plan/wire.h"
#include "translate/segment_id.h"
#include "translate/translate.h"
#include "translate/translator.h"

/* The optimizer adds Motions and stages, and must still stay within DM_MAX_PLAN_DEPTH. */
#define MOST_LOGICAL_DEPTH (DM_MAX_PLAN_DEPTH / 4)

void damson_decline(DamsonTranslator *t, const char *format, ...)
{
    char reason[256];
    va_list values;
    va_start(values, format);
    vsnprintf(reason, sizeof reason, format, values);
    va_end(values);
    t->refusal = pstrdup(reason);
    longjmp(*t->on_refusal, 1);
}

static DamsonTranslator *create_translator(PlannerInfo *root, uint32_t segment_count)
{
    DamsonTranslator *t = palloc0(sizeof *t);
    DmArena *arena = damson_arena(CurrentMemoryContext);
    t->root = root;
    t->plan = DM_NEW(arena, DmPlan);
    t->plan->arena = arena;
    t->plan->segment_count = segment_count;
    return t;
}

/* Returns false if `work` refused. */
static bool attempt(DamsonTranslator *t, void (*work)(DamsonTranslator *t, void *argument),
                    void *argument)
{
    jmp_buf on_refusal;
    t->on_refusal = &on_refusal;
    t->depth = 0;
    t->is_guarded = false;
    if (setjmp(on_refusal) != 0) {
        t->on_refusal = NULL;
        return false;
    }
    work(t, argument);
    t->on_refusal = NULL;
    return true;
}

typedef struct {
    Bitmapset *params;
    Bitmapset *host_calls;
} Uses;

static void note_uses(DmExpr **expr, void *context)
{
    Uses *uses = context;
    if ((*expr)->op == DM_OP_PARAM)
        uses->params = bms_add_member(uses->params, (int) (*expr)->id);
    else if ((*expr)->op == DM_OP_HOST)
        uses->host_calls = bms_add_member(uses->host_calls, (int) (*expr)->id);
    DM_EACH (arg, (*expr)->args)
        note_uses(arg, uses);
}

static void find_uses(DmNode *node, Uses *uses)
{
    dm_node_visit_exprs(node, note_uses, uses);
    DM_EACH (input, node->inputs)
        find_uses(*input, uses);
}

static bool note_functions(Node *node, void *t)
{
    if (node && IsA(node, FuncExpr))
        damson_note_function(t, ((FuncExpr *) node)->funcid);
    else if (node && IsA(node, OpExpr))
        damson_note_function(t, ((OpExpr *) node)->opfuncid);
    return expression_tree_walker(node, note_functions, t);
}

/* A view's column that nobody reads must raise no error. A function in one that is read needs its
 * privilege even if no row reaches it. */
static void settle_uses(DamsonTranslator *t)
{
    Uses uses = {0};
    ListCell *cell;
    find_uses(t->plan->root, &uses);
    DM_EACH (shared, t->plan->shared)
        find_uses(*shared, &uses);
    foreach (cell, t->program.params) {
        const Node *param = lfirst(cell);
        if (!bms_is_member(foreach_current_index(cell), uses.params))
            lfirst(cell) = makeNullConst(exprType(param), exprTypmod(param), exprCollation(param));
    }
    foreach (cell, t->program.host_calls) {
        if (bms_is_member(foreach_current_index(cell), uses.host_calls))
            note_functions(lfirst(cell), t);
    }
}

static bool has_choices(const DmNode *node)
{
    DM_EACH (input, node->inputs) {
        if (has_choices(*input))
            return true;
    }
    return node->kind == DM_NODE_JOIN || (node->kind == DM_NODE_AGGREGATE && node->keys.count > 0);
}

static bool optimize(DamsonTranslator *t)
{
    static const DmJoinPreference preferences[] = {
        [DAMSON_JOIN_AUTO] = DM_MOVE_BY_COST,
        [DAMSON_JOIN_BROADCAST] = DM_PREFER_BROADCAST,
        [DAMSON_JOIN_PARTITIONED] = DM_PREFER_PARTITIONED,
    };
    DmOptimizerOptions options = {.preference = preferences[damson_join_distribution],
                                  .broadcast_limit_bytes = damson_broadcast_limit_kb * 1024.0,
                                  .runtime_filters = damson_runtime_filters,
                                  .hot_keys = damson_hot_keys,
                                  .sample = damson_sample_column,
                                  .compose = damson_compose_scan,
                                  .context = t};
    DmBuffer buffer = {.arena = t->plan->arena};
    extract_query_dependencies_walker((Node *) t->program.host_calls, t->root);
    extract_query_dependencies_walker((Node *) t->program.params, t->root);
    t->has_choices = t->plan->shared.count > 0 || has_choices(t->plan->root);
    damson_describe_unanalyzed(t);
    if (!dm_optimize(t->plan, &options)) {
        t->refusal = "a way to call these functions on the coordinator";
        return false;
    }
    settle_uses(t);
    damson_complete_feeds(t);
    dm_plan_write(&buffer, t->plan);
    t->program.wire = palloc(VARHDRSZ + buffer.length);
    SET_VARSIZE(t->program.wire, VARHDRSZ + buffer.length);
    memcpy(VARDATA(t->program.wire), buffer.data, buffer.length);
    return true;
}

static void set_results(DamsonTranslator *t, DamsonRows rows)
{
    DM_EACH (value, rows.values)
        DM_APPEND(t->plan->arena, t->plan->results,
                  dm_node_compute(t->plan, &rows.node, *value, NULL));
    t->plan->root = rows.node;
}

static void check_depth(DamsonTranslator *t, const DmNode *node, int depth)
{
    if (depth > MOST_LOGICAL_DEPTH)
        damson_decline(t, "joins and subqueries nested over %d deep", MOST_LOGICAL_DEPTH);
    DM_EACH (input, node->inputs)
        check_depth(t, *input, depth + 1);
}

typedef struct {
    Query *query;
    DamsonTranslation *translation;
} QueryJob;

static void translate_query(DamsonTranslator *t, void *argument)
{
    const QueryJob *job = argument;
    damson_decline_volatile_defaults(t, job->query);
    if (job->query->commandType == CMD_SELECT) {
        set_results(t, damson_translate_select(t, job->query, NULL, &job->translation->targets,
                                               &job->translation->results));
    } else {
        damson_flatten_or_decline(t, job->query);
        Query *source = damson_write_source(t, job->query);
        t->plan->root =
            damson_add_modify(t, damson_translate_select(t, source, NULL, NULL, NULL), job->query);
    }
    check_depth(t, t->plan->root, 0);
    DM_EACH (shared, t->plan->shared)
        check_depth(t, *shared, 0);
}

/* Leaves in `segment_count` the number that the query's tables call for. */
static DamsonTranslation translate_for(const Query *query, ParamListInfo params,
                                       DamsonQueryRole role, uint32_t *segment_count)
{
    PlannerInfo *root = makeNode(PlannerInfo);
    root->glob = makeNode(PlannerGlobal);
    root->glob->boundParams = params;
    root->parse = copyObjectImpl(query);
    DamsonTranslator *t = create_translator(root, *segment_count);
    DamsonTranslation translation = {0};
    t->leaves_targets = role == DAMSON_SUBQUERY;
    damson_allow_local_calls(t, root->parse, role == DAMSON_STATEMENT);
    t->qualifies_names = list_length(query->rtable) > 1 || query->hasSubLinks;
    if (attempt(t, translate_query, &(QueryJob){root->parse, &translation}) && optimize(t)) {
        *segment_count = t->most_segments ? t->most_segments : t->fewest_copies;
        translation.program = t->program;
        translation.partitions = t->partitions;
        translation.rows = t->plan->root->rows;
        translation.invalidations = root->glob->invalItems;
    } else {
        translation = (DamsonTranslation){.refusal = t->refusal};
    }
    dm_arena_release(t->plan->arena);
    return translation;
}

/* A plan uses no segment but those of its tables, so that it outlives changes to the cluster. Which
 * partitions it reads is known only once it is made. */
DamsonTranslation damson_translate_query(const Query *query, ParamListInfo params,
                                         DamsonQueryRole role)
{
    for (uint32_t count = damson_node_segment_count();;) {
        uint32_t assumed = count;
        DamsonTranslation translation = translate_for(query, params, role, &count);
        if (count == assumed)
            return translation;
    }
}

typedef struct {
    Node *clause;
    DmExpr *condition;
} ClauseJob;

static void translate_clause(DamsonTranslator *t, void *argument)
{
    ClauseJob *job = argument;
    job->condition = damson_translate_expr(t, job->clause);
}

/* A clause that can fail might meet a row that it was guarded from, so it never overtakes another.
 * Those that cannot fail go first in the engine, and so must keep a policy's secrets. */
static bool may_take(const RestrictInfo *info, const DmExpr *condition, bool overtakes)
{
    if (dm_expr_can_fail(condition))
        return !overtakes;
    return info->security_level == 0 || (!overtakes && !dm_expr_can_reveal(condition));
}

static void take_clauses(DamsonTranslator *t, DmNode **node, List **clauses)
{
    List *left = NIL;
    ListCell *cell;
    foreach (cell, *clauses) {
        RestrictInfo *info = lfirst(cell);
        ClauseJob job = {.clause = damson_segment_ids_as_columns((Node *) info->clause)};
        DamsonProgram before = t->program;
        before.params = list_copy(before.params);
        before.host_calls = list_copy(before.host_calls);
        if (attempt(t, translate_clause, &job) && may_take(info, job.condition, left != NIL)) {
            DmExprList terms = {0};
            dm_expr_split(t->plan, job.condition, &terms);
            *node = dm_node_filter(t->plan, *node, terms);
        } else {
            left = lappend(left, info);
            t->program.params = before.params;
            t->program.host_calls = before.host_calls;
        }
    }
    *clauses = left;
}

DamsonScanTranslator *damson_begin_scan_translation(PlannerInfo *root, const RelOptInfo *table,
                                                    List **clauses)
{
    Relation relation = table_open(planner_rt_fetch(table->relid, root)->relid, NoLock);
    DamsonTranslator *t = create_translator(root, damson_table_segment_count(relation));
    table_close(relation, NoLock);
    DmArena *arena = t->plan->arena;
    t->level = DM_NEW(arena, DamsonLevel);
    t->level->query = root->parse;
    t->level->source_count = (int) table->relid + 1;
    t->level->sources = DM_NEW_ARRAY(arena, DamsonRows, t->level->source_count);
    t->is_behind_barrier = root->qual_security_level > 0 || root->query_level > 1;
    DamsonRows *scan = &t->level->sources[table->relid];
    *scan = damson_scan_table(t, planner_rt_fetch(table->relid, root));
    t->plan->root = scan->node;
    take_clauses(t, &t->plan->root, clauses);
    return t;
}

DamsonProgram damson_end_scan_translation(DamsonScanTranslator *translator, List *attributes)
{
    DmPlan *plan = translator->plan;
    DamsonRows *scan = &translator->level->sources[translator->level->source_count - 1];
    ListCell *cell;
    foreach (cell, attributes)
        DM_APPEND(plan->arena, plan->results,
                  damson_table_column(translator, scan, (AttrNumber) lfirst_int(cell))->id);
    DM_APPEND(plan->arena, plan->results,
              damson_address_column(translator, scan, DM_ROW_ID_SOURCE)->id);
    optimize(translator);
    dm_arena_release(plan->arena);
    return translator->program;
}
