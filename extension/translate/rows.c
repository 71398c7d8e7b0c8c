/* rows.c: whole-row values, and comparisons of rows. */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "compat/calls.h"
#include "translate/translator.h"

static bool uses_whole_row(Node *node, void *context)
{
    Var sought = *(Var *) context;
    if (node && IsA(node, Var))
        return ((Var *) node)->varattno == InvalidAttrNumber &&
               ((Var *) node)->varno == sought.varno &&
               ((Var *) node)->varlevelsup == sought.varlevelsup;
    if (!node || !IsA(node, Query))
        return expression_tree_walker(node, uses_whole_row, context);
    sought.varlevelsup++;
    return query_tree_walker((Query *) node, uses_whole_row, &sought, 0);
}

DmNode *damson_mark_presence(DamsonTranslator *t, int index, DmNode *node)
{
    if (query_tree_walker(t->level->query, uses_whole_row, &(Var){.varno = index}, 0))
        t->level->sources[index].is_present = dm_expr_column(
            t->plan, dm_node_compute(t->plan, &node, dm_expr_boolean(t->plan, true), NULL));
    return node;
}

DmExpr *damson_whole_row(DamsonTranslator *t, DamsonLevel *level, const Var *var)
{
    DamsonRows *source = &level->sources[var->varno];
    RowExpr *row = makeNode(RowExpr);
    DmExprList fields = {0};
    ListCell *cell;
    if (!source->is_present ||
        (var->vartype != RECORDOID && get_typtype(var->vartype) != TYPTYPE_COMPOSITE))
        damson_decline(t, "whole rows of this kind");
    row->row_typeid = var->vartype;
    expandRTE(rt_fetch(var->varno, level->query->rtable), var->varno, 0, VAR_RETURNING_DEFAULT, -1,
              var->vartype != RECORDOID, &row->colnames, &row->args);
    if (var->vartype != RECORDOID)
        row->colnames = NIL;
    foreach (cell, row->args) {
        const Var *column = lfirst(cell);
        if (!IsA(column, Var))
            continue; /* it was dropped */
        Param *field = makeNode(Param);
        DM_APPEND(t->plan->arena, fields,
                  source->table ? damson_table_column(t, source, column->varattno)
                                : source->values.items[column->varattno - 1]);
        *field = (Param){.xpr = field->xpr,
                         .paramkind = PARAM_SUBLINK,
                         .paramid = (int) fields.count,
                         .paramtype = column->vartype,
                         .paramtypmod = column->vartypmod,
                         .paramcollid = column->varcollid};
        lfirst(cell) = field;
    }
    DmExprList outer_values = t->sublink_values;
    t->sublink_values = fields;
    DmExpr *value = damson_translate_expr(t, (Node *) row);
    t->sublink_values = outer_values;
    DmExpr *choice = dm_expr_create(t->plan, DM_OP_CASE, value->type, source->is_present, value);
    DM_APPEND(t->plan->arena, choice->args, dm_expr_null(t->plan, value->type));
    return choice;
}

static Expr *compare_field(const RowCompareExpr *rows, int field, int16 strategy)
{
    Oid types[2];
    op_input_types(list_nth_oid(rows->opnos, field), &types[0], &types[1]);
    Oid operator_id =
        get_opfamily_member(list_nth_oid(rows->opfamilies, field), types[0], types[1], strategy);
    if (!OidIsValid(operator_id))
        return NULL;
    Expr *test = make_opclause(operator_id, BOOLOID, false, list_nth(rows->largs, field),
                               list_nth(rows->rargs, field), InvalidOid,
                               list_nth_oid(rows->inputcollids, field));
    set_opfuncid((OpExpr *) test);
    return test;
}

/* (a, b) <= (x, y) is CASE WHEN a = x THEN b <= y ELSE a <= x END. */
DmExpr *damson_compare_rows(DamsonTranslator *t, const RowCompareExpr *rows)
{
    int field = list_length(rows->opnos) - 1;
    Expr *outcome = compare_field(rows, field, rows->cmptype);
    if (contain_volatile_functions((Node *) rows))
        return NULL;
    while (outcome && field-- > 0) {
        CaseWhen *tie = makeNode(CaseWhen);
        CaseExpr *choice = makeNode(CaseExpr);
        tie->expr = compare_field(rows, field, BTEqualStrategyNumber);
        tie->result = outcome;
        choice->casetype = BOOLOID;
        choice->args = list_make1(tie);
        choice->defresult = compare_field(rows, field, rows->cmptype);
        outcome = tie->expr && choice->defresult ? (Expr *) choice : NULL;
    }
    return outcome ? damson_translate_expr(t, (Node *) outcome) : NULL;
}
