/* kernels.c: which of PostgreSQL's built-in operators and functions the engine has kernels for. */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "datatype/timestamp.h"
#include "mb/pg_wchar.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "catalog/codec.h"
#include "translate/translator.h"

typedef struct {
    const char *name;
    DmOp op;
} Symbol;

static const Symbol symbols[] = {
    {"=", DM_OP_EQUAL},       {"<>", DM_OP_NOT_EQUAL}, {"<", DM_OP_LESS},
    {"<=", DM_OP_LESS_EQUAL}, {">", DM_OP_GREATER},    {">=", DM_OP_GREATER_EQUAL},
    {"+", DM_OP_ADD},         {"-", DM_OP_SUBTRACT},   {"*", DM_OP_MULTIPLY},
    {"/", DM_OP_DIVIDE},      {"%", DM_OP_MODULO},
};

/* Functions whose arguments go to the kernel as they are. */
static const struct {
    Oid function;
    DmOp op;
    bool counts_characters;
} plain_functions[] = {
    {F_DATE_PLI, DM_OP_DATE_ADD, false},
    {F_DATE_MII, DM_OP_DATE_SUBTRACT, false},
    {F_DATE_MI, DM_OP_DATE_DIFFERENCE, false},
    {F_TIMESTAMP_DATE, DM_OP_DATE_TO_TIMESTAMP, false},
    {F_DATE_TIMESTAMP, DM_OP_TIMESTAMP_TO_DATE, false},
    {F_TEXTCAT, DM_OP_CONCAT, false},
    {F_SUBSTRING_TEXT_INT4, DM_OP_SUBSTRING, true},
    {F_SUBSTRING_TEXT_INT4_INT4, DM_OP_SUBSTRING, true},
    {F_SUBSTR_TEXT_INT4, DM_OP_SUBSTRING, true},
    {F_SUBSTR_TEXT_INT4_INT4, DM_OP_SUBSTRING, true},
    {F_LENGTH_TEXT, DM_OP_LENGTH, true},
    {F_CHAR_LENGTH_TEXT, DM_OP_LENGTH, true},
    {F_CHARACTER_LENGTH_TEXT, DM_OP_LENGTH, true},
};

void damson_note_function(DamsonTranslator *t, Oid function)
{
    t->program.functions = list_append_unique_oid(t->program.functions, function);
}

static bool is_built_in(Oid object)
{
    return object < FirstGenbkiObjectId;
}

static bool is_integer(Oid type)
{
    return type == INT2OID || type == INT4OID || type == INT8OID;
}

static bool is_float(Oid type)
{
    return type == FLOAT4OID || type == FLOAT8OID;
}

static bool is_number(Oid type)
{
    return is_integer(type) || is_float(type) || type == NUMERICOID;
}

static DmKind kind_of(Oid type)
{
    return damson_codec(type, -1).engine_type.kind;
}

static const Const *known_value(const Node *expr)
{
    return IsA(expr, Const) && !((const Const *) expr)->constisnull ? (const Const *) expr : NULL;
}

/* DM_OP_COUNT if it is none that the engine knows. */
static DmOp op_named_by(Oid operator_id)
{
    const char *name = is_built_in(operator_id) ? get_opname(operator_id) : "";
    for (size_t at = 0; at < lengthof(symbols); at++) {
        if (strcmp(name, symbols[at].name) == 0)
            return symbols[at].op;
    }
    return DM_OP_COUNT;
}

static bool compares_natively(DmOp op, const Oid types[2], Oid collation)
{
    bool alike = types[0] == types[1] || (is_integer(types[0]) && is_integer(types[1])) ||
                 (is_float(types[0]) && is_float(types[1]));
    return alike && op >= DM_OP_EQUAL && op <= DM_OP_GREATER_EQUAL &&
           damson_can_compare(types[0], collation, op > DM_OP_NOT_EQUAL);
}

/* The form in which one side of a comparison between `types` meets the other. */
static DmExpr *operand(DamsonTranslator *t, DmExpr *value, const Oid types[2])
{
    if (types[0] != types[1])
        return damson_cast(t, value, Max(kind_of(types[0]), kind_of(types[1])));
    return types[0] == BPCHAROID ? damson_trimmed(t, value) : value;
}

/* `day < date '2000-01-01' + interval '1 year'` compares with a midnight, which is a date. */
static List *with_dates_for_midnights(List *args, Oid types[2])
{
    for (int side = 0; side < 2; side++) {
        const Const *bound = known_value(list_nth(args, side));
        if (types[side] != TIMESTAMPOID || types[!side] != DATEOID || !bound)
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

static DmExpr *comparison(DamsonTranslator *t, const OpExpr *call, DmOp op)
{
    DmPlan *plan = t->plan;
    Oid types[2];
    op_input_types(call->opno, &types[0], &types[1]);
    List *args = IsA(call, NullIfExpr) ? call->args : with_dates_for_midnights(call->args, types);
    if (!compares_natively(op, types, call->inputcollid))
        return NULL;
    DmExpr *first = damson_translate_expr(t, linitial(args));
    DmExpr *second = damson_translate_expr(t, lsecond(args));
    DmExpr *test = dm_expr_test(plan, IsA(call, DistinctExpr) ? DM_OP_DISTINCT : op,
                                operand(t, first, types), operand(t, second, types));
    if (!IsA(call, NullIfExpr))
        return test;
    DmExpr *choice =
        dm_expr_create(plan, DM_OP_CASE, first->type, test, dm_expr_null(plan, first->type));
    DM_APPEND(plan->arena, choice->args, first);
    return choice;
}

/* Smallints are computed as integers, and checked afterwards. */
static DmExpr *arithmetic(DamsonTranslator *t, DmOp op, List *args, Oid result_type)
{
    ListCell *cell;
    foreach (cell, args) {
        if (!is_number(result_type) || !is_number(getBaseType(exprType(lfirst(cell)))))
            return NULL;
    }
    DmKind kind = kind_of(result_type);
    DmExpr *result = dm_expr_create(t->plan, op, DM_TYPE(kind), NULL, NULL);
    unsigned scale = 0;
    foreach (cell, args) {
        DmExpr *arg = damson_translate_expr(t, lfirst(cell));
        scale = op == DM_OP_MULTIPLY ? scale + arg->type.scale : Max(scale, arg->type.scale);
        DM_APPEND(t->plan->arena, result->args,
                  kind == DM_NUMERIC ? arg : damson_cast(t, arg, kind));
    }
    if (kind == DM_NUMERIC)
        result->type.scale =
            op == DM_OP_DIVIDE ? DAMSON_USUAL_QUOTIENT_SCALE : Min(scale, UINT8_MAX);
    if (result_type == INT2OID)
        return dm_expr_create(t->plan, DM_OP_CHECK_SMALLINT, result->type, result, NULL);
    return result;
}

static bool ends_in_lone_backslash(const char *pattern)
{
    size_t backslashes = 0;
    for (; *pattern; pattern++)
        backslashes = *pattern == '\\' ? backslashes + 1 : 0;
    return backslashes % 2 == 1;
}

static DmExpr *like(DamsonTranslator *t, List *args, Oid collation, bool negated)
{
    const Const *pattern = known_value(lsecond(args));
    if (!pattern || GetDatabaseEncoding() != PG_UTF8 ||
        !damson_can_compare(TEXTOID, collation, false) ||
        ends_in_lone_backslash(TextDatumGetCString(pattern->constvalue)))
        return NULL;
    DmExpr *subject = damson_padded(t, damson_translate_expr(t, linitial(args)));
    DmExpr *test = dm_expr_test(t->plan, DM_OP_LIKE, subject, damson_constant(t, pattern));
    return negated ? dm_expr_test(t->plan, DM_OP_NOT, test, NULL) : test;
}

static DmExpr *extract_from_date(DamsonTranslator *t, List *args)
{
    static const char *const fields[] = {[DM_FIELD_YEAR] = "year",
                                         [DM_FIELD_QUARTER] = "quarter",
                                         [DM_FIELD_MONTH] = "month",
                                         [DM_FIELD_DAY] = "day"};
    const Const *name = known_value(linitial(args));
    for (uint32_t field = 0; name && field < lengthof(fields); field++) {
        if (pg_strcasecmp(TextDatumGetCString(name->constvalue), fields[field]) != 0)
            continue;
        DmExpr *part = dm_expr_create(t->plan, DM_OP_EXTRACT, DM_TYPE(DM_NUMERIC),
                                      damson_translate_expr(t, lsecond(args)), NULL);
        part->id = field;
        return part;
    }
    return NULL;
}

static DmExpr *round_numeric(DamsonTranslator *t, List *args)
{
    const Const *digits = known_value(lsecond(args));
    if (!digits)
        return NULL;
    DmType type = {.kind = DM_NUMERIC,
                   .scale = (uint8_t) Min(Max(DatumGetInt32(digits->constvalue), 0), UINT8_MAX)};
    return dm_expr_create(t->plan, DM_OP_ROUND, type, damson_translate_expr(t, linitial(args)),
                          damson_constant(t, digits));
}

static DmExpr *blank_padded_as_text(DamsonTranslator *t, Node *arg)
{
    DmExpr *value = damson_trimmed(t, damson_translate_expr(t, arg));
    return value->type.pad == 0
               ? value
               : dm_expr_create(t->plan, DM_OP_CAST, DM_TYPE(DM_STRING), value, NULL);
}

static DmExpr *number_cast(DamsonTranslator *t, Node *arg, Oid to)
{
    Oid from = getBaseType(exprType(arg));
    bool has_kernel = is_integer(to) ? is_number(from) || from == BOOLOID
                      : is_float(to) ? is_integer(from) || is_float(from)
                                     : to == NUMERICOID && is_integer(from);
    if (!has_kernel)
        return NULL;
    DmExpr *value = damson_translate_expr(t, arg);
    if (to == INT2OID)
        return dm_expr_create(t->plan, DM_OP_CHECK_SMALLINT, DM_TYPE(DM_INT32), value, NULL);
    return damson_cast(t, value, kind_of(to));
}

static DmExpr *plain_function(DamsonTranslator *t, Oid function, List *args, Oid result_type)
{
    for (size_t at = 0; at < lengthof(plain_functions); at++) {
        if (plain_functions[at].function != function ||
            (plain_functions[at].counts_characters && GetDatabaseEncoding() != PG_UTF8))
            continue;
        DmExpr *call = dm_expr_create(t->plan, plain_functions[at].op,
                                      DM_TYPE(kind_of(result_type)), NULL, NULL);
        ListCell *cell;
        foreach (cell, args)
            DM_APPEND(t->plan->arena, call->args, damson_translate_expr(t, lfirst(cell)));
        return call;
    }
    return NULL;
}

static DmExpr *by_function(DamsonTranslator *t, Oid function, List *args, Oid result_type,
                           Oid collation)
{
    switch (function) {
    case F_TEXTLIKE:
    case F_BPCHARLIKE:
        return like(t, args, collation, false);
    case F_TEXTNLIKE:
    case F_BPCHARNLIKE:
        return like(t, args, collation, true);
    case F_EXTRACT_TEXT_DATE:
        return extract_from_date(t, args);
    case F_ROUND_NUMERIC_INT4:
        return round_numeric(t, args);
    case F_TEXT_BPCHAR:
        return blank_padded_as_text(t, linitial(args));
    case F_ABS_INT2:
    case F_ABS_INT4:
    case F_ABS_INT8:
    case F_ABS_FLOAT4:
    case F_ABS_FLOAT8:
    case F_ABS_NUMERIC:
        return arithmetic(t, DM_OP_ABS, args, result_type);
    default:
        return plain_function(t, function, args, result_type);
    }
}

static DmExpr *noted(DamsonTranslator *t, Oid function, DmExpr *kernel)
{
    if (kernel)
        damson_note_function(t, function);
    return kernel;
}

DmExpr *damson_operator_kernel(DamsonTranslator *t, const OpExpr *call)
{
    Oid function = get_opcode(call->opno);
    DmOp op = op_named_by(call->opno);
    DmExpr *kernel = NULL;
    if (op <= DM_OP_GREATER_EQUAL)
        return noted(t, function, comparison(t, call, op));
    if (!IsA(call, OpExpr))
        return NULL;
    if (op != DM_OP_COUNT && list_length(call->args) == 2)
        kernel = arithmetic(t, op, call->args, call->opresulttype);
    else if (op == DM_OP_SUBTRACT)
        kernel = arithmetic(t, DM_OP_NEGATE, call->args, call->opresulttype);
    if (!kernel)
        kernel = by_function(t, function, call->args, call->opresulttype, call->inputcollid);
    return noted(t, function, kernel);
}

DmExpr *damson_function_kernel(DamsonTranslator *t, const FuncExpr *call)
{
    DmExpr *kernel = NULL;
    bool is_cast =
        call->funcformat == COERCE_EXPLICIT_CAST || call->funcformat == COERCE_IMPLICIT_CAST;
    if (is_cast && is_built_in(call->funcid) && list_length(call->args) == 1)
        kernel = number_cast(t, linitial(call->args), call->funcresulttype);
    if (!kernel)
        kernel = by_function(t, call->funcid, call->args, call->funcresulttype, call->inputcollid);
    return noted(t, call->funcid, kernel);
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
    DmOp op = op_named_by(call->opno);
    const Const *list = known_value(lsecond(call->args));
    Oid types[2];
    op_input_types(call->opno, &types[0], &types[1]);
    if (!list || op != (call->useOr ? DM_OP_EQUAL : DM_OP_NOT_EQUAL) ||
        !compares_natively(op, types, call->inputcollid) ||
        (is_float(types[0]) && types[0] != types[1]))
        return NULL;
    List *elements = elements_of(list);
    if (!elements)
        return NULL;
    DmExpr *subject = operand(t, damson_translate_expr(t, linitial(call->args)), types);
    DmExpr *test = dm_expr_test(t->plan, DM_OP_IN, subject, NULL);
    ListCell *cell;
    foreach (cell, elements)
        DM_APPEND(t->plan->arena, test->args, operand(t, damson_constant(t, lfirst(cell)), types));
    return noted(t, get_opcode(call->opno),
                 call->useOr ? test : dm_expr_test(t->plan, DM_OP_NOT, test, NULL));
}
