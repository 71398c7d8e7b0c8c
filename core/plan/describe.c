#include "plan/describe.h"

#include <stdlib.h>

#include "base/bytes.h"
#include "plan/exprs.h"

/* Definitions can nest so that their text doubles at each level. */
#define MOST_TEXT_BYTES 10000

struct DmDescriber {
    DmPlan *plan;
    const DmNode **definers; /* by column */
    const DmNode **nodes;    /* by id */
    DmBuffer text;
    DmTexts host_calls;
};

/* A column may keep its number through a shared scan or an append. */
static bool passes_on_its_column(const DmNode *node, const DmDefinition *definition)
{
    if (node->kind == DM_NODE_SHARED_SCAN)
        return definition->source == definition->column;
    return node->kind == DM_NODE_APPEND && definition->args.items[0]->op == DM_OP_COLUMN &&
           definition->args.items[0]->id == definition->column;
}

static void index_tree(DmDescriber *describer, const DmNode *node)
{
    describer->nodes[node->id] = node;
    DM_EACH (definition, node->defines) {
        if (!passes_on_its_column(node, definition))
            describer->definers[definition->column] = node;
    }
    DM_EACH (input, node->inputs)
        index_tree(describer, *input);
}

DmDescriber *dm_describer_create(DmPlan *plan)
{
    DmDescriber *describer = DM_NEW(plan->arena, DmDescriber);
    describer->plan = plan;
    describer->text.arena = plan->arena;
    describer->definers = DM_NEW_ARRAY(plan->arena, const DmNode *, plan->columns.count);
    describer->nodes = DM_NEW_ARRAY(plan->arena, const DmNode *, plan->node_count);
    index_tree(describer, plan->root);
    DM_EACH (shared, plan->shared)
        index_tree(describer, *shared);
    return describer;
}

static void put(DmDescriber *describer, const char *text)
{
    dm_put_bytes(&describer->text, text, strlen(text));
}

static void put_expr(DmDescriber *describer, const DmExpr *expr);

/* The arguments from `first` on, between `open` and `close`. */
static void put_args(DmDescriber *describer, DmExprList args, uint32_t first, const char *open,
                     const char *separator, const char *close)
{
    put(describer, open);
    for (uint32_t at = first; at < args.count; at++) {
        put(describer, at > first ? separator : "");
        put_expr(describer, args.items[at]);
    }
    put(describer, close);
}

static void put_column(DmDescriber *describer, DmColumn column)
{
    static const char *const aggregates[DM_AGGREGATE_COUNT] = {[DM_COUNT_ROWS] = "count(*",
                                                               [DM_COUNT] = "count(",
                                                               [DM_SUM] = "sum(",
                                                               [DM_MINIMUM] = "min(",
                                                               [DM_MAXIMUM] = "max(",
                                                               [DM_ANY_VALUE] = "any_value(",
                                                               [DM_ROW_NUMBER] = "row_number(",
                                                               [DM_RANK] = "rank(",
                                                               [DM_DENSE_RANK] = "dense_rank(",
                                                               [DM_SHIFT] = "lead("};
    const char *name = describer->plan->columns.items[column].name;
    const DmNode *node = describer->definers[column];
    if (name || !node) {
        put(describer, name ? name : "?");
        return;
    }
    const DmDefinition *definition = dm_node_definition(node, column);
    if (node->kind == DM_NODE_SHARED_SCAN)
        put_column(describer, definition->source);
    else if (node->kind == DM_NODE_AGGREGATE && node->stage != DM_FINAL)
        put_args(describer, definition->args, 0, aggregates[definition->source], "", ")");
    else if (node->kind == DM_NODE_WINDOW)
        put_args(describer, definition->args, 0, aggregates[definition->source], ", ",
                 ") OVER (?)");
    else
        put_expr(describer, definition->args.items[0]);
}

/* Its label has $1, $2 and so on for the arguments. */
static void put_host_call(DmDescriber *describer, const DmExpr *call)
{
    bool is_quoted = false;
    for (const char *next = call->label; *next;) {
        char *end = NULL;
        unsigned long number = *next == '$' && !is_quoted ? strtoul(next + 1, &end, 10) : 0;
        if (number >= 1 && number <= call->args.count) {
            put_expr(describer, dm_arg(call, (uint32_t) number - 1));
            next = end;
        } else {
            is_quoted ^= *next == '\'';
            dm_put_bytes(&describer->text, next++, 1);
        }
    }
}

static void put_case(DmDescriber *describer, DmExprList args)
{
    put(describer, "CASE");
    for (uint32_t at = 0; at < args.count; at++) {
        put(describer, at + 1 == args.count ? " ELSE " : at % 2 == 0 ? " WHEN " : " THEN ");
        put_expr(describer, args.items[at]);
    }
    put(describer, " END");
}

static void put_call(DmDescriber *describer, const DmExpr *expr)
{
    static const char *const fields[] = {"year", "quarter", "month", "day"};
    DmArena *arena = describer->plan->arena;
    const char *name = dm_op_name(expr->op);
    bool is_function = (*name >= 'a' && *name <= 'z') || expr->op == DM_OP_COALESCE;
    if (expr->op == DM_OP_EXTRACT)
        put_args(describer, expr->args, 0, dm_format(arena, "EXTRACT(%s FROM ", fields[expr->id]),
                 "", ")");
    else if (is_function)
        put_args(describer, expr->args, 0, dm_format(arena, "%s(", name), ", ", ")");
    else if (expr->op == DM_OP_IS_NULL || expr->op == DM_OP_IS_TRUE)
        put_args(describer, expr->args, 0, "(", "", dm_format(arena, " %s)", name));
    else if (expr->args.count == 1)
        put_args(describer, expr->args, 0, dm_format(arena, "(%s ", name), "", ")");
    else
        put_args(describer, expr->args, 0, "(", dm_format(arena, " %s ", name), ")");
}

static void put_expr(DmDescriber *describer, const DmExpr *expr)
{
    if (describer->text.length > MOST_TEXT_BYTES) {
        put(describer, "...");
    } else if (expr->op == DM_OP_COLUMN) {
        put_column(describer, expr->id);
    } else if (expr->op == DM_OP_CONSTANT || expr->op == DM_OP_PARAM) {
        put(describer, expr->label ? expr->label : "?");
    } else if (expr->op == DM_OP_HOST) {
        put_host_call(describer, expr);
    } else if (expr->op == DM_OP_CASE) {
        put_case(describer, expr->args);
    } else if (expr->op == DM_OP_CAST && !dm_expr_can_fail(expr)) {
        put_expr(describer, dm_arg(expr, 0)); /* as PostgreSQL hides implicit casts */
    } else if (expr->op == DM_OP_IN) {
        put(describer, "(");
        put_expr(describer, dm_arg(expr, 0));
        put_args(describer, expr->args, 1, " IN (", ", ", "))");
    } else {
        put_call(describer, expr);
    }
}

static const char *describe(DmDescriber *describer, const DmExpr *expr)
{
    describer->text.length = 0;
    put_expr(describer, expr);
    dm_put_bytes(&describer->text, "", 1);
    return dm_copy_text(describer->plan->arena, describer->text.data);
}

static const char *describe_column(DmDescriber *describer, DmColumn column)
{
    return describe(describer, dm_expr_column(describer->plan, column));
}

const char *dm_describe_conditions(DmDescriber *describer, DmExprList conditions)
{
    return describe(describer, dm_expr_connect(describer->plan, DM_OP_AND, conditions));
}

DmTexts dm_describe_exprs(DmDescriber *describer, DmExprList exprs)
{
    DmTexts texts = {0};
    DM_EACH (expr, exprs)
        DM_APPEND(describer->plan->arena, texts, describe(describer, *expr));
    return texts;
}

DmTexts dm_describe_columns(DmDescriber *describer, DmColumnList columns)
{
    DmTexts texts = {0};
    DM_EACH (column, columns)
        DM_APPEND(describer->plan->arena, texts, describe_column(describer, *column));
    return texts;
}

DmTexts dm_describe_order(DmDescriber *describer, DmOrder order)
{
    DmArena *arena = describer->plan->arena;
    DmTexts texts = {0};
    DM_EACH (key, order) {
        const char *nulls = key->nulls_first ? " NULLS FIRST" : " NULLS LAST";
        DM_APPEND(arena, texts,
                  dm_format(arena, "%s%s%s", describe_column(describer, key->column),
                            key->descending ? " DESC" : "",
                            key->nulls_first == key->descending ? "" : nulls));
    }
    return texts;
}

DmTexts dm_describe_runtime_filters(DmDescriber *describer, const DmNode *scan)
{
    DmArena *arena = describer->plan->arena;
    DmTexts texts = {0};
    DM_EACH (filter, scan->runtime_filters) {
        const DmExpr *key = describer->nodes[filter->join_id]->build_keys.items[filter->key];
        DM_APPEND(arena, texts,
                  dm_format(arena, "%s among %s", describe_column(describer, filter->column),
                            describe(describer, key)));
    }
    return texts;
}

static void find_host_calls(DmExpr **expr, void *context)
{
    DmDescriber *describer = context;
    DM_EACH (arg, (*expr)->args)
        find_host_calls(arg, context);
    if ((*expr)->op == DM_OP_HOST || (*expr)->op == DM_OP_SORT_KEY)
        DM_APPEND(describer->plan->arena, describer->host_calls, describe(describer, *expr));
}

DmTexts dm_describe_host_calls(DmDescriber *describer, const DmNode *node)
{
    describer->host_calls = (DmTexts){0};
    dm_node_visit_exprs((DmNode *) node, find_host_calls, describer);
    if (dm_node_has_host_stage(node)) {
        DM_EACH (definition, node->defines)
            DM_APPEND(describer->plan->arena, describer->host_calls,
                      describe_column(describer, definition->column));
    }
    return describer->host_calls;
}

DmExprList dm_key_equalities(DmPlan *plan, const DmNode *join)
{
    DmExprList equalities = {0};
    for (uint32_t key = 0; key < join->keys.count; key++)
        DM_APPEND(
            plan->arena, equalities,
            dm_expr_test(plan, DM_OP_EQUAL, join->keys.items[key], join->build_keys.items[key]));
    return equalities;
}
