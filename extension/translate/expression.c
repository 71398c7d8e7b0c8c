/* expression.c: an expression as kernels, with host calls for what has none. */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "catalog/codec.h"
#include "catalog/node_calls.h"
#include "catalog/partitions.h"
#include "compat/planner.h"
#include "translate/translator.h"

/* Inlining stacks expressions, and the result must still stay within DM_MAX_PLAN_DEPTH. */
#define MOST_DEPTH (DM_MAX_PLAN_DEPTH / 4)

static DmExpr *group_value(const DamsonLevel *level, const Node *expr)
{
    ListCell *cell;
    foreach (cell, level->aggregate ? level->group_exprs : NIL) {
        if (equal(lfirst(cell), expr))
            return level->group_values.items[foreach_current_index(cell)];
    }
    return NULL;
}

DmExpr *damson_known_value(const DamsonLevel *level, const Node *expr)
{
    ListCell *cell;
    foreach (cell, level->known_exprs) {
        if (equal(lfirst(cell), expr))
            return level->known_values.items[foreach_current_index(cell)];
    }
    return group_value(level, expr);
}

void damson_note_value(DamsonTranslator *t, Node *expr, DmExpr *value)
{
    t->level->known_exprs = lappend(t->level->known_exprs, expr);
    DM_APPEND(t->plan->arena, t->level->known_values, value);
}

static DmExpr *source_value(DamsonTranslator *t, DamsonRows *source, const Var *var)
{
    if (var->varattno > 0)
        return source->table ? damson_table_column(t, source, var->varattno)
                             : source->values.items[var->varattno - 1];
    if (var->varattno == TableOidAttributeNumber)
        return damson_table_identity(t, source, false);
    /* Only the translator makes a ctid of these types. */
    if (var->varattno != SelfItemPointerAttributeNumber || var->vartype == TIDOID ||
        (source->table->relkind == RELKIND_PARTITIONED_TABLE &&
         !damson_has_only_stored_rows(source->table->relid)))
        damson_decline(t, "system columns");
    return damson_address_column(t, source,
                                 var->vartype == INT8OID ? DM_ROW_ID_SOURCE : DM_SEGMENT_ID_SOURCE);
}

static DmExpr *translate_var(DamsonTranslator *t, const Var *var)
{
    DamsonLevel *level = t->level;
    for (Index up = 0; level && up < var->varlevelsup; up++)
        level = level->outer;
    if (!level || var->varno >= level->source_count || !level->sources[var->varno].node)
        damson_decline(t, "columns of an outer query");
    Var local = *var;
    local.varlevelsup = 0;
    DmExpr *value = group_value(level, (Node *) &local);
    if (value)
        return value;
    value = var->varattno == InvalidAttrNumber ? damson_whole_row(t, level, var)
                                               : source_value(t, &level->sources[var->varno], var);
    if (!level->aggregate)
        return value;
    /* The groups' keys include its table's primary key. */
    return dm_expr_column(
        t->plan, dm_node_define(t->plan, level->aggregate, value->type, NULL, DM_ANY_VALUE, value));
}

static bool varies_by_row(Node *node, void *context)
{
    if (!node)
        return false;
    if (IsA(node, Param))
        return ((Param *) node)->paramkind != PARAM_EXTERN;
    return IsA(node, Var) || IsA(node, Aggref) || IsA(node, GroupingFunc) || IsA(node, SubLink) ||
           IsA(node, SubPlan) || IsA(node, AlternativeSubPlan) || IsA(node, PlaceHolderVar) ||
           IsA(node, CaseTestExpr) || IsA(node, WindowFunc) || IsA(node, CurrentOfExpr) ||
           expression_tree_walker(node, varies_by_row, context);
}

bool damson_is_fixed(Node *expr)
{
    return !varies_by_row(expr, NULL) && !contain_volatile_functions(expr) &&
           !expression_returns_set(expr);
}

static bool takes_no_args(const Node *expr)
{
    if (!IsA(expr, FuncExpr))
        return IsA(expr, Param) || IsA(expr, SQLValueFunction);
    return ((const FuncExpr *) expr)->args == NIL;
}

/* Whether the coordinator should evaluate it once, so that all nodes agree on now() and the like.
 * Behind a guard, that must not raise an error which PostgreSQL would never have reached. */
static bool is_param(const DamsonTranslator *t, Node *expr)
{
    if (IsA(expr, Const) || IsA(expr, List) || IsA(expr, CaseWhen) || damson_is_json_clause(expr) ||
        !damson_is_fixed(expr))
        return false;
    return (!t->is_guarded || takes_no_args(expr)) && get_typtype(exprType(expr)) != TYPTYPE_PSEUDO;
}

Node *damson_null_unless(Expr *test, Node *value)
{
    CaseWhen *when = makeNode(CaseWhen);
    CaseExpr *choice = makeNode(CaseExpr);
    when->expr = test;
    when->result = (Expr *) value;
    choice->casetype = exprType(value);
    choice->casecollid = exprCollation(value);
    choice->args = list_make1(when);
    choice->defresult =
        (Expr *) makeNullConst(choice->casetype, exprTypmod(value), choice->casecollid);
    return (Node *) choice;
}

/* In `$1 <> 0 AND a > 10 / $1`, PostgreSQL never divides if the first term fails. */
static Node *behind_gates(const DamsonLevel *level, Node *param)
{
    if (!level->gates || takes_no_args(param))
        return param;
    return damson_null_unless(make_ands_explicit(list_copy(level->gates)), param);
}

bool damson_is_leaf(DamsonTranslator *t, Node *expr)
{
    if (IsA(expr, Const))
        return !((Const *) expr)->constisnull && t->plan->segment_count > 0 &&
               !damson_type_is_portable(((Const *) expr)->consttype) &&
               !damson_names_catalog_object(((Const *) expr)->consttype); /* its call is local */
    return IsA(expr, Var) || IsA(expr, Aggref) || IsA(expr, SubLink) || IsA(expr, Param) ||
           damson_table_name_subject(t, expr) || IsA(expr, GroupingFunc) ||
           damson_known_value(t->level, expr) || is_param(t, expr) ||
           (t->level->input && damson_is_harmless_volatile(expr));
}

static DmExpr *translate_guarded(DamsonTranslator *t, Node *expr)
{
    bool was_guarded = t->is_guarded;
    t->is_guarded = true;
    DmExpr *value = damson_translate_expr(t, expr);
    t->is_guarded = was_guarded;
    return value;
}

static DmExpr *is_not_true(DmPlan *plan, DmExpr *test)
{
    return dm_expr_test(plan, DM_OP_NOT, dm_expr_test(plan, DM_OP_IS_TRUE, test, NULL), NULL);
}

/* Adds what must hold for a row to get past the last of `values`. */
static void add_guard(DmPlan *plan, DmOp op, DmExprList values, DmExprList *guards)
{
    DmExpr *last = values.items[values.count - 1];
    if (op == DM_OP_CASE && values.count % 2 == 0) {
        guards->items[guards->count - 1] = is_not_true(plan, values.items[values.count - 2]);
        return;
    }
    DM_APPEND(plan->arena, *guards,
              op == DM_OP_CASE       ? dm_expr_test(plan, DM_OP_IS_TRUE, last, NULL)
              : op == DM_OP_COALESCE ? dm_expr_test(plan, DM_OP_IS_NULL, last, NULL)
              : op == DM_OP_OR       ? is_not_true(plan, last)
                               : is_not_true(plan, dm_expr_test(plan, DM_OP_NOT, last, NULL)));
}

/* Each argument but the first is evaluated only if those before it left the row open. */
static DmExprList translate_lazy_args(DamsonTranslator *t, DmOp op, List *args)
{
    DmExprList *guards = &t->level->guards;
    uint32_t outer_count = guards->count;
    bool knows_guards = !t->is_guarded || outer_count > 0;
    DmExprList values = {0};
    ListCell *cell;
    foreach (cell, args) {
        if (values.count > 0 && knows_guards)
            add_guard(t->plan, op, values, guards);
        DM_APPEND(t->plan->arena, values,
                  values.count == 0 ? damson_translate_expr(t, lfirst(cell))
                                    : translate_guarded(t, lfirst(cell)));
    }
    guards->count = outer_count;
    return values;
}

static DmExpr *translate_logic(DamsonTranslator *t, const BoolExpr *logic)
{
    if (logic->boolop == NOT_EXPR)
        return dm_expr_test(t->plan, DM_OP_NOT, damson_translate_expr(t, linitial(logic->args)),
                            NULL);
    DmOp op = logic->boolop == AND_EXPR ? DM_OP_AND : DM_OP_OR;
    return dm_expr_connect(t->plan, op, translate_lazy_args(t, op, logic->args));
}

static DmExpr *negated_if(DamsonTranslator *t, bool negate, DmExpr *test)
{
    return negate ? dm_expr_test(t->plan, DM_OP_NOT, test, NULL) : test;
}

static DmExpr *translate_null_test(DamsonTranslator *t, const NullTest *test)
{
    if (test->argisrow)
        return NULL;
    DmExpr *arg = damson_translate_expr(t, (Node *) test->arg);
    return negated_if(t, test->nulltesttype == IS_NOT_NULL,
                      dm_expr_test(t->plan, DM_OP_IS_NULL, arg, NULL));
}

static DmExpr *translate_boolean_test(DamsonTranslator *t, const BooleanTest *test)
{
    BoolTestType kind = test->booltesttype;
    DmExpr *arg = negated_if(t, kind == IS_FALSE || kind == IS_NOT_FALSE,
                             damson_translate_expr(t, (Node *) test->arg));
    DmOp op = kind == IS_UNKNOWN || kind == IS_NOT_UNKNOWN ? DM_OP_IS_NULL : DM_OP_IS_TRUE;
    return negated_if(t, kind == IS_NOT_TRUE || kind == IS_NOT_FALSE || kind == IS_NOT_UNKNOWN,
                      dm_expr_test(t->plan, op, arg, NULL));
}

/* `stride` is 2 for a CASE, whose results alternate with its tests. */
static DmExpr *choose_among(DamsonTranslator *t, DmOp op, DmExprList args, uint32_t stride)
{
    DmExpr ***results = palloc(sizeof(DmExpr **) * args.count);
    int count = 0;
    for (uint32_t at = stride - 1; at < args.count - 1; at += stride)
        results[count++] = &args.items[at];
    results[count++] = &args.items[args.count - 1];
    DmExpr *choice = dm_expr_create(t->plan, op, damson_unify(t, results, count), NULL, NULL);
    choice->args = args;
    return choice;
}

static Node *insert_subject(Node *node, void *subject)
{
    if (node && IsA(node, CaseTestExpr))
        return subject;
    if (!node || (IsA(node, CaseExpr) && ((CaseExpr *) node)->arg) || IsA(node, ArrayCoerceExpr) ||
        damson_is_json_syntax(node))
        return node; /* the placeholders in there are its own */
    return expression_tree_mutator(node, insert_subject, subject);
}

/* A placeholder equals no other. */
Node *damson_evaluated_once(DamsonTranslator *t, Node *expr)
{
    if (!contain_volatile_functions(expr))
        return expr;
    DmExpr *value = damson_translate_expr(t, expr);
    Param *placeholder = makeNode(Param);
    placeholder->paramkind = PARAM_SUBLINK;
    placeholder->paramid = -list_length(t->level->known_exprs);
    placeholder->paramtype = exprType(expr);
    placeholder->paramtypmod = exprTypmod(expr);
    placeholder->paramcollid = exprCollation(expr);
    damson_note_value(t, (Node *) placeholder, value);
    return (Node *) placeholder;
}

static DmExpr *translate_case(DamsonTranslator *t, const CaseExpr *choice)
{
    List *args = NIL;
    ListCell *cell;
    if (choice->arg && damson_codec(exprType((Node *) choice->arg), -1).opaque &&
        !checkExprHasSubLink((Node *) choice) && !damson_uses_deferred(t, (Node *) choice))
        return NULL; /* one host call, rather than one for each test */
    Node *subject = choice->arg ? damson_evaluated_once(t, (Node *) choice->arg) : NULL;
    foreach (cell, choice->args) {
        const CaseWhen *when = lfirst(cell);
        Node *test = (Node *) when->expr;
        args = lappend(args, subject ? insert_subject(test, subject) : test);
        args = lappend(args, when->result);
    }
    return choose_among(t, DM_OP_CASE,
                        translate_lazy_args(t, DM_OP_CASE, lappend(args, choice->defresult)), 2);
}

static DmExpr *translate_relabel(DamsonTranslator *t, const RelabelType *relabel)
{
    DamsonCodec from = damson_codec(exprType((Node *) relabel->arg), -1);
    DamsonCodec to = damson_codec(relabel->resulttype, -1);
    bool is_same_form = from.type == to.type || (!from.opaque && !to.opaque &&
                                                 from.engine_type.kind == to.engine_type.kind);
    if (!is_same_form)
        return NULL;
    DmExpr *value = damson_translate_expr(t, (Node *) relabel->arg);
    return to.type == BPCHAROID ? value : damson_padded(t, value);
}

static DmExpr *translate_param(DamsonTranslator *t, Param *param)
{
    if (param->paramkind == PARAM_EXTERN)
        return damson_param(t, (Node *) param);
    if (param->paramkind == PARAM_MULTIEXPR)
        return damson_assigned_value(t, param);
    if (param->paramkind != PARAM_SUBLINK)
        damson_decline(t, "values from PostgreSQL's own subplans");
    return t->sublink_values.items[param->paramid - 1];
}

/* NULL if the engine has no kernel for the top node. */
static DmExpr *translate_natively(DamsonTranslator *t, Node *expr)
{
    const Var *named = damson_table_name_subject(t, expr);
    if (named)
        return damson_table_identity(t, &t->level->sources[named->varno], true);
    switch (nodeTag(expr)) {
    case T_Var:
        return translate_var(t, (Var *) expr);
    case T_Const:
        return damson_constant(t, (Const *) expr);
    case T_Param:
        return translate_param(t, (Param *) expr);
    case T_Aggref:
        return damson_translate_aggregate(t, (Aggref *) expr);
    case T_GroupingFunc:
        return damson_translate_grouping(t, (GroupingFunc *) expr);
    case T_SubLink:
        return damson_translate_sublink(t, (SubLink *) expr);
    case T_OpExpr:
    case T_DistinctExpr:
    case T_NullIfExpr:
        return damson_operator_kernel(t, (OpExpr *) expr);
    case T_FuncExpr:
        return damson_function_kernel(t, (FuncExpr *) expr);
    case T_ScalarArrayOpExpr:
        return damson_list_kernel(t, (ScalarArrayOpExpr *) expr);
    case T_RowCompareExpr:
        return damson_compare_rows(t, (RowCompareExpr *) expr);
    case T_BoolExpr:
        return translate_logic(t, (BoolExpr *) expr);
    case T_NullTest:
        return translate_null_test(t, (NullTest *) expr);
    case T_BooleanTest:
        return translate_boolean_test(t, (BooleanTest *) expr);
    case T_CaseExpr:
        return translate_case(t, (CaseExpr *) expr);
    case T_CoalesceExpr:
        if (list_length(((CoalesceExpr *) expr)->args) == 1)
            return damson_translate_expr(t, linitial(((CoalesceExpr *) expr)->args));
        return choose_among(t, DM_OP_COALESCE,
                            translate_lazy_args(t, DM_OP_COALESCE, ((CoalesceExpr *) expr)->args),
                            1);
    case T_MinMaxExpr:
        return damson_extreme_kernel(t, (MinMaxExpr *) expr);
    case T_CoerceViaIO:
        return damson_text_cast_kernel(t, (CoerceViaIO *) expr);
    case T_RelabelType:
        return translate_relabel(t, (RelabelType *) expr);
    default:
        return NULL;
    }
}

DmExpr *damson_translate_expr(DamsonTranslator *t, Node *expr)
{
    check_stack_depth();
    if (++t->depth > MOST_DEPTH)
        damson_decline(t, "expressions nested over %d deep", MOST_DEPTH);
    DmExpr *value = damson_known_value(t->level, expr);
    if (!value)
        value = is_param(t, expr) ? damson_param(t, behind_gates(t->level, expr))
                                  : translate_natively(t, expr);
    if (!value)
        value = damson_host_call(t, expr);
    t->depth--;
    return value;
}

DmExprList damson_translate_all(DamsonTranslator *t, List *exprs)
{
    DmExprList values = {0};
    ListCell *cell;
    foreach (cell, exprs)
        DM_APPEND(t->plan->arena, values, damson_translate_expr(t, lfirst(cell)));
    return values;
}

DmExpr *damson_as_column(DamsonTranslator *t, DmExpr *value)
{
    return dm_expr_column(t->plan, dm_node_compute(t->plan, t->level->input, value, NULL));
}
