/* host_expr.c: expressions that PostgreSQL evaluates for the engine, on whichever node has the
 * rows. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "catalog/codec.h"
#include "catalog/node_calls.h"
#include "compat/calls.h"
#include "compat/planner.h"
#include "translate/object_names.h"
#include "translate/translator.h"

typedef struct {
    DamsonTranslator *t;
    List **leaves;
} Cutter;

static bool is_lazy(const Node *node)
{
    return IsA(node, CaseExpr) || IsA(node, CoalesceExpr) || IsA(node, BoolExpr) ||
           damson_is_json_syntax(node);
}

/* Leaves are evaluated for every row, so one that can fail takes its guard along to the engine. */
static bool guards_a_leaf(const DamsonTranslator *t, Node *node)
{
    return is_lazy(node) && !damson_is_json_syntax(node) &&
           (checkExprHasSubLink(node) || damson_uses_deferred(t, node));
}

static Node *cut(Node *node, void *context)
{
    const Cutter *cutter = context;
    DamsonTranslator *t = cutter->t;
    if (!node)
        return NULL;
    if (!damson_is_leaf(t, node) && !guards_a_leaf(t, node)) {
        bool was_guarded = t->is_guarded;
        t->is_guarded |= is_lazy(node);
        Node *copy = expression_tree_mutator(node, cut, context);
        t->is_guarded = was_guarded;
        return copy;
    }
    return damson_leaf_param(node, cutter->leaves);
}

Node *damson_leaf_param(Node *leaf, List **leaves)
{
    Param *param = makeNode(Param);
    param->paramkind = PARAM_EXEC;
    param->paramid = list_length(*leaves);
    param->paramtype = exprType(leaf);
    param->paramtypmod = exprTypmod(leaf);
    param->paramcollid = exprCollation(leaf);
    param->location = -1;
    *leaves = lappend(*leaves, leaf);
    return (Node *) param;
}

Node *damson_cut_leaves(DamsonTranslator *t, Node *expr, List **leaves)
{
    return cut(expr, &(Cutter){t, leaves});
}

Node *damson_cut_filtered(DamsonTranslator *t, Node *arg, Expr *filter, List **leaves)
{
    if (filter && damson_uses_deferred(t, arg) && !contain_volatile_functions((Node *) filter))
        arg = damson_null_unless(copyObjectImpl(filter), arg);
    return damson_cut_leaves(t, arg, leaves);
}

static bool is_tied_to_coordinator(Oid function, void *culprit)
{
    char volatility = func_volatile(function);
    bool travels = damson_is_alike_on_nodes(function) && !damson_is_temporary_function(function);
    if (!travels)
        *(const char **) culprit = psprintf(
            "the %s function %s here", volatility == PROVOLATILE_VOLATILE ? "volatile" : "local",
            format_procedure(function));
    return !travels;
}

/* Such a value is an OID, which means another object on another node, or none. Text search
 * configurations are let through, since they arrive by name and every node has them. */
bool damson_names_catalog_object(Oid type)
{
    static const Oid types[] = {REGCLASSOID,    REGCOLLATIONOID, REGNAMESPACEOID, REGOPEROID,
                                REGOPERATOROID, REGPROCOID,      REGPROCEDUREOID, REGROLEOID,
                                REGTYPEOID,     ACLITEMOID};
    Oid element = get_base_element_type(type);
    type = getBaseType(OidIsValid(element) ? element : type);
    for (size_t at = 0; at < lengthof(types); at++) {
        if (types[at] == type)
            return true;
    }
    return false;
}

/* An aggregate is marked immutable whatever its parts are. */
static bool has_part_tied_to_coordinator(Oid function, void *reason)
{
    HeapTuple tuple = SearchSysCacheCopy1(AGGFNOID, ObjectIdGetDatum(function));
    if (!tuple)
        return false;
    const FormData_pg_aggregate *entry = (Form_pg_aggregate) GETSTRUCT(tuple);
    Oid parts[] = {entry->aggtransfn, entry->aggfinalfn, entry->aggmtransfn, entry->aggminvtransfn,
                   entry->aggmfinalfn};
    for (size_t at = 0; at < lengthof(parts); at++) {
        if (OidIsValid(parts[at]) && is_tied_to_coordinator(parts[at], reason))
            return true;
    }
    return false;
}

static bool has_unknown_kind(Node *node, void *unused)
{
    return node && (!damson_can_name_objects_of(node) ||
                    expression_tree_walker(node, has_unknown_kind, NULL));
}

static bool find_obstacle(Node *node, void *reason)
{
    if (!node)
        return false;
    if (damson_has_result_type(node) && damson_names_catalog_object(exprType(node))) {
        *(const char **) reason = "expressions over the names of catalog objects";
        return true;
    }
    if (damson_shows_oids_in_container(node)) {
        *(const char **) reason = "functions that show the OIDs within a value";
        return true;
    }
    if ((IsA(node, Aggref) || IsA(node, WindowFunc)) &&
        check_functions_in_node(node, has_part_tied_to_coordinator, reason))
        return true;
    return check_functions_in_node(node, is_tied_to_coordinator, reason) ||
           expression_tree_walker(node, find_obstacle, reason);
}

const char *damson_why_not_shippable(Node *expr)
{
    const char *reason = NULL;
    if (has_unknown_kind(expr, NULL))
        return "this kind of expression";
    find_obstacle(expr, (void *) &reason);
    return reason;
}

const char *damson_describe_expr(Node *expr)
{
    return deparse_expression(expr, NIL, false, false);
}

/* Deparsing shows an argument as $1, $2 and so on, if it looks like a statement's parameter. It
 * cannot name the field of an anonymous record there, so that shows as a subscript. */
static Node *number_args(Node *node, void *context)
{
    const FieldSelect *field = (FieldSelect *) node;
    if (node && IsA(node, FieldSelect) && exprType((Node *) field->arg) == RECORDOID) {
        SubscriptingRef *element = makeNode(SubscriptingRef);
        element->refexpr = (Expr *) number_args((Node *) field->arg, context);
        element->refrestype = field->resulttype;
        element->refupperindexpr = list_make1(makeConst(
            INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(field->fieldnum), false, true));
        return (Node *) element;
    }
    if (!node || !IsA(node, Param))
        return expression_tree_mutator(node, number_args, context);
    Param *param = copyObjectImpl(node);
    param->paramkind = PARAM_EXTERN;
    param->paramid++;
    return (Node *) param;
}

/* PostgreSQL hashes a long list once, so the list must not have become an argument. */
static bool forget_hashing(Node *node, void *context)
{
    if (node && IsA(node, ScalarArrayOpExpr))
        ((ScalarArrayOpExpr *) node)->hashfuncid = ((ScalarArrayOpExpr *) node)->negfuncid =
            InvalidOid;
    return expression_tree_walker(node, forget_hashing, context);
}

static uint32_t position_of(DamsonTranslator *t, Node *code)
{
    int position = 0;
    fix_opfuncids(code);
    forget_hashing(code, NULL);
    convert_saop_to_hashed_saop(code);
    t->program.host_calls = list_append_unique(t->program.host_calls, code);
    while (!equal(list_nth(t->program.host_calls, position), code))
        position++;
    return position;
}

static bool can_call_locally(const DamsonTranslator *t, Node *code)
{
    return t->local_calls >=
               (contain_volatile_functions(code) ? DAMSON_VOLATILE_CALLS : DAMSON_STABLE_CALLS) &&
           !has_unknown_kind(code, NULL);
}

uint32_t damson_add_host_code(DamsonTranslator *t, Node *code)
{
    const char *obstacle = damson_why_not_shippable(code);
    if (obstacle && !can_call_locally(t, code))
        damson_decline(t, "%s", obstacle);
    uint32_t position = position_of(t, code);
    if (obstacle)
        DM_APPEND(t->plan->arena, t->plan->local_calls, position);
    return position;
}

static DmExpr *call_of(DamsonTranslator *t, Node *body, uint32_t position, List *leaves)
{
    DmExpr *call = dm_expr_create(t->plan, DM_OP_HOST, damson_type_of(t, body), NULL, NULL);
    call->id = position;
    call->args = damson_translate_all(t, leaves);
    call->label = dm_copy_text(t->plan->arena, damson_describe_expr(number_args(body, NULL)));
    return call;
}

DmExpr *damson_host_function(DamsonTranslator *t, Node *code, DmExpr *value)
{
    DmExpr *call = call_of(t, code, damson_add_host_code(t, code), NIL);
    DM_APPEND(t->plan->arena, call->args, value);
    return call;
}

/* As a column, so that the optimizer can neither repeat the call nor move it. */
static DmExpr *once_for_each_row(DamsonTranslator *t, DmExpr *call, bool has_effects)
{
    DmNode **input = t->level->input;
    *input = dm_node_create(t->plan, DM_NODE_LOCAL_MAP, *input);
    (*input)->has_effects = has_effects;
    return dm_expr_column(t->plan, dm_node_define(t->plan, *input, call->type, NULL, 0, call));
}

static DmExpr *volatile_call(DamsonTranslator *t, DmExpr *call)
{
    DmPlan *plan = t->plan;
    DmExprList guards = {0};
    DM_EACH (guard, t->level->guards)
        DM_APPEND(plan->arena, guards, *guard);
    if (guards.count > 0) {
        DmType type = call->type;
        call =
            dm_expr_create(plan, DM_OP_CASE, type, dm_expr_connect(plan, DM_OP_AND, guards), call);
        DM_APPEND(plan->arena, call->args, dm_expr_null(plan, type));
    }
    if (!t->level->input || (t->is_guarded && guards.count == 0) ||
        !dm_expr_uses_only(call, dm_node_available(plan, *t->level->input)))
        damson_decline(t, "a volatile function in this place");
    return once_for_each_row(t, call, true);
}

DmExpr *damson_host_call(DamsonTranslator *t, Node *expr)
{
    List *leaves = NIL;
    if (t->level->input && damson_is_harmless_volatile(expr))
        return once_for_each_row(t, call_of(t, expr, position_of(t, expr), NIL), false);
    Node *body = damson_cut_leaves(t, expr, &leaves);
    if (IsA(body, Param))
        damson_decline(t, "this kind of expression");
    DmExpr *call = call_of(t, body, damson_add_host_code(t, body), leaves);
    return contain_volatile_functions(body) ? volatile_call(t, call) : call;
}
