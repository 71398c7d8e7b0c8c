/* kernels.c: which of PostgreSQL's built-in operators and functions the engine has kernels for. */
#include "postgres.h"

#include "access/transam.h"
#include "mb/pg_wchar.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "translate/kernels.h"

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

typedef enum {
    ANYWHERE,
    IN_UTF8,
    BY_BYTES /* in UTF-8, and under a deterministic collation */
} Reach;

/* Functions whose arguments go to the kernel as they are. */
static const struct {
    Oid function;
    DmOp op;
    Reach reach;
} plain_functions[] = {
    {F_DATE_PLI, DM_OP_DATE_ADD, ANYWHERE},
    {F_DATE_MII, DM_OP_DATE_SUBTRACT, ANYWHERE},
    {F_DATE_MI, DM_OP_DATE_DIFFERENCE, ANYWHERE},
    {F_TIMESTAMP_DATE, DM_OP_DATE_TO_TIMESTAMP, ANYWHERE},
    {F_DATE_TIMESTAMP, DM_OP_TIMESTAMP_TO_DATE, ANYWHERE},
    {F_TEXTCAT, DM_OP_CONCAT, ANYWHERE},
    {F_RTRIM_TEXT, DM_OP_TRIM_BLANKS, ANYWHERE},
    {F_SUBSTRING_TEXT_INT4, DM_OP_SUBSTRING, IN_UTF8},
    {F_SUBSTRING_TEXT_INT4_INT4, DM_OP_SUBSTRING, IN_UTF8},
    {F_SUBSTR_TEXT_INT4, DM_OP_SUBSTRING, IN_UTF8},
    {F_SUBSTR_TEXT_INT4_INT4, DM_OP_SUBSTRING, IN_UTF8},
    {F_LENGTH_TEXT, DM_OP_LENGTH, IN_UTF8},
    {F_CHAR_LENGTH_TEXT, DM_OP_LENGTH, IN_UTF8},
    {F_CHARACTER_LENGTH_TEXT, DM_OP_LENGTH, IN_UTF8},
    {F_BTRIM_TEXT, DM_OP_TRIM, IN_UTF8},
    {F_BTRIM_TEXT_TEXT, DM_OP_TRIM, IN_UTF8},
    {F_LTRIM_TEXT, DM_OP_TRIM_START, IN_UTF8},
    {F_LTRIM_TEXT_TEXT, DM_OP_TRIM_START, IN_UTF8},
    {F_RTRIM_TEXT_TEXT, DM_OP_TRIM_END, IN_UTF8},
    {F_LEFT, DM_OP_LEFT, IN_UTF8},
    {F_RIGHT, DM_OP_RIGHT, IN_UTF8},
    {F_STRPOS, DM_OP_POSITION, BY_BYTES},
    {F_POSITION_TEXT_TEXT, DM_OP_POSITION, BY_BYTES},
    {F_STARTS_WITH, DM_OP_STARTS_WITH, BY_BYTES},
    {F_REPLACE, DM_OP_REPLACE, BY_BYTES},
};

void damson_note_function(DamsonTranslator *t, Oid function)
{
    t->program.functions = list_append_unique_oid(t->program.functions, function);
}

static bool is_built_in(Oid object)
{
    return object < FirstGenbkiObjectId;
}

static bool is_number(Oid type)
{
    return damson_is_integer(type) || damson_is_float(type) || type == NUMERICOID;
}

DmOp damson_op_named_by(Oid operator_id)
{
    const char *name = is_built_in(operator_id) ? get_opname(operator_id) : "";
    for (size_t at = 0; at < lengthof(symbols); at++) {
        if (strcmp(name, symbols[at].name) == 0)
            return symbols[at].op;
    }
    return DM_OP_COUNT;
}

/* Smallints are computed as integers, and checked afterwards. */
static DmExpr *arithmetic(DamsonTranslator *t, DmOp op, List *args, Oid result_type)
{
    ListCell *cell;
    foreach (cell, args) {
        if (!is_number(result_type) || !is_number(getBaseType(exprType(lfirst(cell)))))
            return NULL;
    }
    DmKind kind = damson_kind_of(result_type);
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

static bool reaches(Reach reach, Oid collation)
{
    return reach == ANYWHERE ||
           (GetDatabaseEncoding() == PG_UTF8 &&
            (reach == IN_UTF8 || damson_can_compare(TEXTOID, collation, false)));
}

static Const *text_constant(Datum string)
{
    return makeConst(TEXTOID, -1, InvalidOid, -1, string, false, false);
}

static DmExpr *like(DamsonTranslator *t, List *args, Oid collation, bool negated)
{
    const Const *pattern = damson_known_constant(lsecond(args));
    if (!pattern || !reaches(BY_BYTES, collation) ||
        ends_in_lone_backslash(TextDatumGetCString(pattern->constvalue)))
        return NULL;
    DmExpr *subject = damson_padded(t, damson_translate_expr(t, linitial(args)));
    DmExpr *test = dm_expr_test(t->plan, DM_OP_LIKE, subject, damson_constant(t, pattern));
    return negated ? dm_expr_test(t->plan, DM_OP_NOT, test, NULL) : test;
}

/* In UTF-8, PostgreSQL too lowers both sides first. */
static DmExpr *caseless_like(DamsonTranslator *t, List *args, Oid collation, bool negated)
{
    const Const *pattern = damson_known_constant(lsecond(args));
    if (!pattern || !reaches(BY_BYTES, collation))
        return NULL;
    FuncExpr *subject = makeFuncExpr(F_LOWER_TEXT, TEXTOID, list_make1(linitial(args)), collation,
                                     collation, COERCE_EXPLICIT_CALL);
    Datum lowered = OidFunctionCall1Coll(F_LOWER_TEXT, collation, pattern->constvalue);
    return like(t, list_make2(subject, text_constant(lowered)), collation, negated);
}

static DmExpr *extract_from_date(DamsonTranslator *t, List *args)
{
    static const char *const fields[] = {[DM_FIELD_YEAR] = "year",
                                         [DM_FIELD_QUARTER] = "quarter",
                                         [DM_FIELD_MONTH] = "month",
                                         [DM_FIELD_DAY] = "day"};
    const Const *name = damson_known_constant(linitial(args));
    for (uint32_t field = 0; name && field < lengthof(fields); field++) {
        if (pg_strcasecmp(TextDatumGetCString(name->constvalue), fields[field]) != 0)
            continue;
        DmExpr *date = damson_translate_expr(t, lsecond(args));
        if (date->type.kind == DM_INT64)
            date = dm_expr_create(t->plan, DM_OP_TIMESTAMP_TO_DATE, DM_TYPE(DM_INT32), date, NULL);
        DmExpr *part = dm_expr_create(t->plan, DM_OP_EXTRACT, DM_TYPE(DM_NUMERIC), date, NULL);
        part->id = field;
        return part;
    }
    return NULL;
}

static DmExpr *round_numeric(DamsonTranslator *t, List *args)
{
    const Const *digits = damson_known_constant(lsecond(args));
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
    bool has_kernel = damson_is_integer(to) ? is_number(from) || from == BOOLOID
                      : damson_is_float(to) ? damson_is_integer(from) || damson_is_float(from)
                                            : to == NUMERICOID && damson_is_integer(from);
    if (!has_kernel)
        return NULL;
    DmExpr *value = damson_translate_expr(t, arg);
    if (to == INT2OID)
        return dm_expr_create(t->plan, DM_OP_CHECK_SMALLINT, DM_TYPE(DM_INT32), value, NULL);
    return damson_cast(t, value, damson_kind_of(to));
}

static DmExpr *plain_function(DamsonTranslator *t, Oid function, List *args, Oid result_type,
                              Oid collation)
{
    for (size_t at = 0; at < lengthof(plain_functions); at++) {
        DmOp op = plain_functions[at].op;
        if (plain_functions[at].function != function ||
            !reaches(plain_functions[at].reach, collation))
            continue;
        if ((op == DM_OP_TRIM || op == DM_OP_TRIM_START) && list_length(args) == 1)
            args = list_make2(linitial(args), text_constant(CStringGetTextDatum(" ")));
        DmExpr *call =
            dm_expr_create(t->plan, op, DM_TYPE(damson_kind_of(result_type)), NULL, NULL);
        call->args = damson_translate_all(t, args);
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
    case F_TEXTICLIKE:
    case F_TEXTICNLIKE:
        return caseless_like(t, args, collation, function == F_TEXTICNLIKE);
    case F_EXTRACT_TEXT_DATE:
    case F_EXTRACT_TEXT_TIMESTAMP:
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
        return plain_function(t, function, args, result_type, collation);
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
    DmOp op = damson_op_named_by(call->opno);
    DmExpr *kernel = NULL;
    if (op <= DM_OP_GREATER_EQUAL)
        return noted(t, function, damson_comparison_kernel(t, call, op));
    if (!IsA(call, OpExpr))
        return NULL;
    if (op != DM_OP_COUNT && list_length(call->args) == 2)
        kernel = arithmetic(t, op, call->args, call->opresulttype);
    else if (op == DM_OP_SUBTRACT)
        kernel = arithmetic(t, DM_OP_NEGATE, call->args, call->opresulttype);
    if (!kernel)
        kernel = by_function(t, function, call->args, call->opresulttype, call->inputcollid);
    if (!kernel)
        kernel = damson_assisted_kernel(t, makeFuncExpr(function, call->opresulttype, call->args,
                                                        call->opcollid, call->inputcollid,
                                                        COERCE_EXPLICIT_CALL));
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
    return noted(t, call->funcid, kernel ? kernel : damson_assisted_kernel(t, call));
}

DmExpr *damson_extreme_kernel(DamsonTranslator *t, const MinMaxExpr *call)
{
    if (call->minmaxtype == BPCHAROID ||
        !damson_can_compare(call->minmaxtype, call->inputcollid, true) ||
        get_typtype(call->minmaxtype) == TYPTYPE_DOMAIN)
        return NULL;
    DmExprList args = damson_translate_all(t, call->args);
    DmExpr ***places = palloc(sizeof(DmExpr **) * args.count);
    for (uint32_t at = 0; at < args.count; at++)
        places[at] = &args.items[at];
    DmExpr *extreme =
        dm_expr_create(t->plan, call->op == IS_GREATEST ? DM_OP_GREATEST : DM_OP_LEAST,
                       damson_unify(t, places, (int) args.count), NULL, NULL);
    extreme->args = args;
    return extreme;
}
