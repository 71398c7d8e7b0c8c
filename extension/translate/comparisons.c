/* comparisons.c: the forms in which the engine compares values, and the operators that use them.
 * A value that it cannot compare as it is becomes a sort key, which the host makes. */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "datatype/timestamp.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/array.h"
#include "utils/date.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "catalog/codec.h"
#include "catalog/sort_key.h"
#include "compat/collation.h"
#include "translate/kernels.h"

bool damson_can_compare(Oid type, Oid collation, bool needs_order)
{
    switch (type) {
    case TEXTOID:
    case VARCHAROID:
    case BPCHAROID:
        if (!OidIsValid(collation))
            return false; /* PostgreSQL has an error for that */
        return needs_order ? damson_collation_is_byte_order(collation)
                           : get_collation_isdeterministic(collation);
    case CHAROID:
    case MACADDROID:
    case MACADDR8OID:
        return true;
    case OIDOID:
    case CASHOID:
    case LSNOID:
    case TIMETZOID:
        return !needs_order;
    default:
        return !damson_codec(type, -1).opaque;
    }
}

/* A null row, or a null of the expression's type, that tells the host what it makes keys of. */
static Node *key_subject(const Node *expr, Oid collation)
{
    while (IsA(expr, CoalesceExpr) && list_length(((const CoalesceExpr *) expr)->args) == 1)
        expr = linitial(((const CoalesceExpr *) expr)->args);
    if (!IsA(expr, RowExpr) || exprType(expr) != RECORDOID)
        return (Node *) makeNullConst(getBaseType(exprType(expr)), -1, collation);
    RowExpr *row = copyObjectImpl(expr);
    ListCell *cell;
    foreach (cell, row->args)
        lfirst(cell) = makeNullConst(exprType(lfirst(cell)), -1, exprCollation(lfirst(cell)));
    return (Node *) row;
}

/* What damson_keyer_of takes. NULL if there are no keys. */
static Node *key_code(const Node *expr, Oid collation, bool needs_order)
{
    Node *code =
        (Node *) list_make2(key_subject(expr, collation), makeBoolConst(needs_order, false));
    return damson_keyer_of(code) && !damson_why_not_shippable(code) ? code : NULL;
}

/* The key of a value that holds no OID needs no snapshot, and stays right in a cached plan. */
static DmExpr *constant_key(DamsonTranslator *t, DamsonKeyer *keyer, const Const *constant)
{
    DmExpr *key = damson_constant(t, constant);
    key->type = DM_TYPE(DM_STRING);
    if (!key->is_null)
        key->value.string = damson_sort_key(keyer, constant->constvalue, NULL, t->plan->arena);
    return key;
}

static DmExpr *key_of(DamsonTranslator *t, DmExpr *value, Node *code)
{
    DmExpr *key = dm_expr_create(t->plan, DM_OP_SORT_KEY, DM_TYPE(DM_STRING), value, NULL);
    key->id = damson_add_host_code(t, code);
    return key;
}

/* A regclass and its like compare by the OIDs that only the coordinator knows. */
static DmExpr *oid_on_coordinator(DamsonTranslator *t, DmExpr *value, const Node *expr)
{
    List *leaves = NIL;
    Expr *oid = (Expr *) makeRelabelType((Expr *) damson_leaf_param((Node *) expr, &leaves), OIDOID,
                                         -1, InvalidOid, COERCE_IMPLICIT_CAST);
    Node *code = (Node *) makeFuncExpr(F_INT8_OID, INT8OID, list_make1(oid), InvalidOid, InvalidOid,
                                       COERCE_IMPLICIT_CAST);
    if (!damson_why_not_shippable(code))
        return NULL; /* a text search object, which each node would look up for itself */
    DmExpr *call = dm_expr_create(t->plan, DM_OP_HOST, DM_TYPE(DM_INT64), value, NULL);
    call->id = damson_add_host_code(t, code);
    call->label = "($1)::oid";
    return call;
}

bool damson_is_comparable(const Node *expr, bool needs_order)
{
    return damson_can_compare(getBaseType(exprType(expr)), exprCollation(expr), needs_order) ||
           key_code(expr, exprCollation(expr), needs_order);
}

DmExpr *damson_comparable(DamsonTranslator *t, DmExpr *value, const Node *expr, bool needs_order)
{
    Oid type = getBaseType(exprType(expr));
    if (damson_can_compare(type, exprCollation(expr), needs_order))
        return type == BPCHAROID ? damson_trimmed(t, value) : value;
    if (type != OIDOID && type != INT4OID && IsBinaryCoercible(type, OIDOID))
        return oid_on_coordinator(t, value, expr);
    Node *code = key_code(expr, exprCollation(expr), needs_order);
    return code ? key_of(t, value, code) : NULL;
}

/* How the two sides of one comparison meet. */
typedef struct {
    Oid types[2];
    Node *key_code; /* NULL if they need no keys */
    DamsonKeyer *keyer;
} Meeting;

/* On one node, equal values of an enum have equal bytes, and a parameter arrives in that form. */
static bool tests_for_label(DmOp op, const Node *first, const Node *second)
{
    return op <= DM_OP_NOT_EQUAL && type_is_enum(getBaseType(exprType(first))) &&
           (IsA(first, Const) || IsA(second, Const));
}

/* Whether it is the operator that sorting and grouping use for the type, or the opposite. */
static bool is_usual_operator(Oid operator_id, DmOp op, Oid type)
{
    return op_in_opfamily(op == DM_OP_NOT_EQUAL ? get_negator(operator_id) : operator_id,
                          lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf);
}

static bool meets_timestamp(const Oid types[2], int side)
{
    return types[side] == DATEOID && types[!side] == TIMESTAMPOID;
}

/* `types` are the operator's. Returns false if only the host can compare the two. */
static bool arrange(Meeting *meeting, Oid operator_id, Oid collation, const Node *first,
                    const Node *second)
{
    const Oid *types = meeting->types;
    DmOp op = damson_op_named_by(operator_id);
    bool needs_order = op > DM_OP_NOT_EQUAL;
    bool are_alike = types[0] == types[1] ||
                     (damson_is_integer(types[0]) && damson_is_integer(types[1])) ||
                     (damson_is_float(types[0]) && damson_is_float(types[1]));
    if (!are_alike)
        return meets_timestamp(types, 0) || meets_timestamp(types, 1);
    if (damson_can_compare(types[0], collation, needs_order) || tests_for_label(op, first, second))
        return true;
    Oid type = getBaseType(exprType(first));
    if (type == RECORDOID || type != getBaseType(exprType(second)) ||
        !is_usual_operator(operator_id, op, type))
        return false;
    meeting->key_code = key_code(first, collation, needs_order);
    if (meeting->key_code && damson_type_is_portable(type))
        meeting->keyer = damson_keyer_of(meeting->key_code);
    return meeting->key_code != NULL;
}

/* `value` is the translation of `expr`. */
static DmExpr *operand(DamsonTranslator *t, const Meeting *meeting, const Node *expr, DmExpr *value)
{
    const Oid *types = meeting->types;
    if (meeting->keyer && IsA(expr, Const))
        return constant_key(t, meeting->keyer, (const Const *) expr);
    if (meeting->key_code)
        return key_of(t, value, meeting->key_code);
    if (value->type.kind == DM_INT32 && (meets_timestamp(types, 0) || meets_timestamp(types, 1)))
        return dm_expr_create(t->plan, DM_OP_MIDNIGHT, DM_TYPE(DM_INT64), value, NULL);
    if (types[0] != types[1])
        return damson_cast(t, value, Max(damson_kind_of(types[0]), damson_kind_of(types[1])));
    return types[0] == BPCHAROID ? damson_trimmed(t, value) : value;
}

/* `day < date '2000-01-01' + interval '1 year'` compares with a midnight, which is a date. */
static List *with_dates_for_midnights(List *args, Oid types[2])
{
    for (int side = 0; side < 2; side++) {
        const Const *bound = damson_known_constant(list_nth(args, side));
        if (!meets_timestamp(types, !side) || !bound)
            continue;
        Timestamp moment = DatumGetTimestamp(bound->constvalue);
        if (TIMESTAMP_NOT_FINITE(moment) || moment % USECS_PER_DAY != 0)
            continue;
        args = list_copy(args);
        lfirst(list_nth_cell(args, side)) =
            makeConst(DATEOID, -1, InvalidOid, sizeof(DateADT),
                      DateADTGetDatum((DateADT) (moment / USECS_PER_DAY)), false, true);
        types[side] = DATEOID;
    }
    return args;
}

/* The host then converts each name once, and a join need not call it for every pair. */
static const OpExpr *with_text_for_names(const OpExpr *call)
{
    Oid function = get_opcode(call->opno);
    if (!IsA(call, OpExpr) || (function != F_NAMEEQTEXT && function != F_TEXTEQNAME))
        return call;
    OpExpr *copy = copyObjectImpl(call);
    ListCell *name = list_nth_cell(copy->args, function == F_TEXTEQNAME);
    lfirst(name) = makeFuncExpr(F_TEXT_NAME, TEXTOID, list_make1(lfirst(name)), call->inputcollid,
                                call->inputcollid, COERCE_IMPLICIT_CAST);
    copy->opno = TextEqualOperator;
    copy->opfuncid = F_TEXTEQ;
    return copy;
}

DmExpr *damson_comparison_kernel(DamsonTranslator *t, const OpExpr *call, DmOp op)
{
    call = with_text_for_names(call);
    DmPlan *plan = t->plan;
    Meeting meeting = {0};
    op_input_types(call->opno, &meeting.types[0], &meeting.types[1]);
    List *args =
        IsA(call, NullIfExpr) ? call->args : with_dates_for_midnights(call->args, meeting.types);
    if (!arrange(&meeting, call->opno, call->inputcollid, linitial(args), lsecond(args)))
        return NULL;
    DmExpr *first = damson_translate_expr(t, linitial(args));
    DmExpr *second = damson_translate_expr(t, lsecond(args));
    DmExpr *test = dm_expr_test(plan, IsA(call, DistinctExpr) ? DM_OP_DISTINCT : op,
                                operand(t, &meeting, linitial(args), first),
                                operand(t, &meeting, lsecond(args), second));
    if (!IsA(call, NullIfExpr))
        return test;
    DmExpr *choice =
        dm_expr_create(plan, DM_OP_CASE, first->type, test, dm_expr_null(plan, first->type));
    DM_APPEND(plan->arena, choice->args, first);
    return choice;
}

static List *elements_of(const Const *list)
{
    ArrayType *array = DatumGetArrayTypeP(list->constvalue);
    Oid type = ARR_ELEMTYPE(array);
    int16 length;
    bool by_value;
    char alignment;
    Datum *values;
    bool *nulls;
    int count;
    List *elements = NIL;
    get_typlenbyvalalign(type, &length, &by_value, &alignment);
    deconstruct_array(array, type, length, by_value, alignment, &values, &nulls, &count);
    for (int at = 0; at < count; at++)
        elements = lappend(elements, makeConst(type, -1, list->constcollid, length, values[at],
                                               nulls[at], by_value));
    return elements;
}

/* `= ANY` and `<> ALL` of a constant array, which are IN and NOT IN. */
DmExpr *damson_list_kernel(DamsonTranslator *t, const ScalarArrayOpExpr *call)
{
    Node *sought = linitial(call->args);
    const Const *list = damson_known_constant(lsecond(call->args));
    if (!list || damson_op_named_by(call->opno) != (call->useOr ? DM_OP_EQUAL : DM_OP_NOT_EQUAL))
        return NULL;
    Meeting meeting = {0};
    List *elements = elements_of(list);
    op_input_types(call->opno, &meeting.types[0], &meeting.types[1]);
    if (!elements ||
        !arrange(&meeting, call->opno, call->inputcollid, sought, linitial(elements)) ||
        (meeting.key_code && !meeting.keyer) ||
        (!damson_is_integer(meeting.types[0]) && meeting.types[0] != meeting.types[1]))
        return NULL;
    DmExpr *test = dm_expr_test(
        t->plan, DM_OP_IN, operand(t, &meeting, sought, damson_translate_expr(t, sought)), NULL);
    ListCell *cell;
    foreach (cell, elements)
        DM_APPEND(t->plan->arena, test->args,
                  operand(t, &meeting, lfirst(cell), damson_constant(t, lfirst(cell))));
    damson_note_function(t, get_opcode(call->opno));
    return call->useOr ? test : dm_expr_test(t->plan, DM_OP_NOT, test, NULL);
}
