/* assisted.c: calls with one variable argument whose kernels leave unusual rows to the host. */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"

#include "translate/kernels.h"

static const char *const time_fields[] = {
    [DM_TIME_YEAR] = "year",       [DM_TIME_QUARTER] = "quarter",
    [DM_TIME_MONTH] = "month",     [DM_TIME_WEEK] = "week",
    [DM_TIME_DAY] = "day",         [DM_TIME_HOUR] = "hour",
    [DM_TIME_MINUTE] = "minute",   [DM_TIME_SECOND] = "second",
    [DM_TIME_DAY_OF_WEEK] = "dow", [DM_TIME_ISO_DAY_OF_WEEK] = "isodow",
    [DM_TIME_DAY_OF_YEAR] = "doy", [DM_TIME_ISO_YEAR] = "isoyear",
    [DM_TIME_EPOCH] = "epoch",
};

/* `body` has a parameter in the place of `subject`. */
static DmExpr *kernel_for(DamsonTranslator *t, DmOp op, Node *body, Node *subject)
{
    DmExpr *kernel = dm_expr_create(t->plan, op, damson_type_of(t, body),
                                    damson_translate_expr(t, subject), NULL);
    if (damson_why_not_shippable(body))
        damson_decline(t, "%s", damson_why_not_shippable(body));
    kernel->id = damson_add_host_code(t, body);
    return kernel;
}

static Node *param_for(Node *subject)
{
    List *leaves = NIL;
    return damson_leaf_param(subject, &leaves);
}

DmExpr *damson_assisted(DamsonTranslator *t, DmOp op, const FuncExpr *call, int position)
{
    FuncExpr *body = copyObjectImpl(call);
    ListCell *cell;
    foreach (cell, body->args) {
        if (foreach_current_index(cell) == position)
            lfirst(cell) = param_for(lfirst(cell));
        else if (!damson_known_constant(lfirst(cell)))
            return NULL;
    }
    return kernel_for(t, op, (Node *) body, list_nth(call->args, position));
}

static void add_setting(DamsonTranslator *t, DmExpr *kernel, int64 number, const char *label)
{
    DmExpr *setting = dm_expr_bigint(t->plan, number);
    if (label)
        setting->label = dm_format(t->plan->arena, "'%s'", label);
    DM_APPEND(t->plan->arena, kernel->args, setting);
}

static Datum constant_arg(const FuncExpr *call, int position)
{
    return list_nth_node(Const, call->args, position)->constvalue;
}

/* In Turkish, for one, an ASCII letter's other case need not be ASCII. */
bool damson_changes_ascii_plainly(Oid function, Oid collation)
{
    char all[0x80] = {0};
    char expected[0x80] = {0};
    for (unsigned char code = 1; code < 0x80; code++) {
        all[code - 1] = (char) code;
        expected[code - 1] =
            (char) (function == F_UPPER_TEXT ? pg_ascii_toupper(code) : pg_ascii_tolower(code));
    }
    return OidIsValid(collation) &&
           strcmp(expected, TextDatumGetCString(OidFunctionCall1Coll(
                                function, collation, CStringGetTextDatum(all)))) == 0;
}

static DmExpr *by_time_field(DamsonTranslator *t, DmOp op, const FuncExpr *call)
{
    const Const *name = damson_known_constant(linitial(call->args));
    for (int field = 0; name && field < (int) lengthof(time_fields); field++) {
        if (pg_strcasecmp(TextDatumGetCString(name->constvalue), time_fields[field]) != 0)
            continue;
        bool is_of_clock = field >= DM_TIME_HOUR && field <= DM_TIME_SECOND;
        if (call->funcid == F_EXTRACT_TEXT_DATE && is_of_clock)
            return NULL; /* an error */
        DmExpr *kernel = damson_assisted(t, op, call, 1);
        add_setting(t, kernel, field, time_fields[field]);
        return kernel;
    }
    return NULL;
}

static DmExpr *add_interval(DamsonTranslator *t, const FuncExpr *call, int64 sign)
{
    if (!damson_known_constant(lsecond(call->args)))
        return NULL;
    const Interval *interval = DatumGetIntervalP(constant_arg(call, 1));
    if (interval->time == PG_INT64_MIN || interval->time == PG_INT64_MAX)
        return NULL; /* it may be infinite */
    DmExpr *kernel = damson_assisted(t, DM_OP_ADD_INTERVAL, call, 0);
    add_setting(t, kernel, sign * interval->month, NULL);
    add_setting(t, kernel, sign * interval->day, NULL);
    add_setting(t, kernel, sign * interval->time, NULL);
    return kernel;
}

static DmExpr *truncate_numeric(DamsonTranslator *t, const FuncExpr *call)
{
    DmExpr *kernel = damson_assisted(t, DM_OP_TRUNCATE, call, 0);
    if (!kernel)
        return NULL;
    int32 scale = DatumGetInt32(constant_arg(call, 1));
    add_setting(t, kernel, scale, NULL);
    kernel->type.scale = (uint8_t) Min(Max(scale, 0), UINT8_MAX);
    return kernel;
}

static DmExpr *fit_numeric(DamsonTranslator *t, const FuncExpr *call)
{
    int32 typmod = exprTypmod((const Node *) call) - VARHDRSZ;
    DmExpr *kernel = typmod < 0 ? NULL : damson_assisted(t, DM_OP_FIT_NUMERIC, call, 0);
    if (!kernel)
        return NULL;
    add_setting(t, kernel, typmod >> 16, NULL);
    add_setting(t, kernel, typmod & 0x7FF, NULL); /* a negative scale reads as too large */
    return kernel;
}

DmExpr *damson_assisted_kernel(DamsonTranslator *t, const FuncExpr *call)
{
    switch (call->funcid) {
    case F_UPPER_TEXT:
    case F_LOWER_TEXT:
        if (!damson_changes_ascii_plainly(call->funcid, call->inputcollid))
            return NULL;
        return damson_assisted(t, call->funcid == F_UPPER_TEXT ? DM_OP_UPPER : DM_OP_LOWER, call,
                               0);
    case F_FLOOR_NUMERIC:
    case F_FLOOR_FLOAT8:
        return damson_assisted(t, DM_OP_FLOOR, call, 0);
    case F_CEIL_NUMERIC:
    case F_CEIL_FLOAT8:
    case F_CEILING_NUMERIC:
    case F_CEILING_FLOAT8:
        return damson_assisted(t, DM_OP_CEILING, call, 0);
    case F_SIGN_NUMERIC:
    case F_SIGN_FLOAT8:
        return damson_assisted(t, DM_OP_SIGN, call, 0);
    case F_TRUNC_FLOAT8:
        return damson_assisted(t, DM_OP_TRUNCATE, call, 0);
    case F_TRUNC_NUMERIC_INT4:
        return truncate_numeric(t, call);
    case F_NUMERIC_NUMERIC_INT4:
        return fit_numeric(t, call);
    case F_FLOAT4_NUMERIC:
    case F_FLOAT8_NUMERIC:
        return damson_assisted(t, DM_OP_TO_FLOAT, call, 0);
    case F_DATE_TRUNC_TEXT_TIMESTAMP:
        return by_time_field(t, DM_OP_DATE_TRUNC, call);
    case F_EXTRACT_TEXT_DATE:
    case F_EXTRACT_TEXT_TIMESTAMP:
    case F_DATE_PART_TEXT_TIMESTAMP:
        return by_time_field(t, DM_OP_DATE_PART, call);
    case F_DATE_PL_INTERVAL:
    case F_TIMESTAMP_PL_INTERVAL:
        return add_interval(t, call, 1);
    case F_DATE_MI_INTERVAL:
    case F_TIMESTAMP_MI_INTERVAL:
        return add_interval(t, call, -1);
    default:
        return damson_regex_kernel(t, call);
    }
}

static bool is_text(Oid type)
{
    return type == TEXTOID || type == VARCHAROID;
}

DmExpr *damson_text_cast_kernel(DamsonTranslator *t, const CoerceViaIO *cast)
{
    Oid from = exprType((Node *) cast->arg);
    Oid to = cast->resulttype;
    bool prints = is_text(to) && (damson_is_integer(from) || from == NUMERICOID);
    bool parses = is_text(from) && (to == INT4OID || to == INT8OID || to == NUMERICOID);
    if (!prints && !parses)
        return NULL;
    CoerceViaIO *body = copyObjectImpl(cast);
    body->arg = (Expr *) param_for((Node *) cast->arg);
    return kernel_for(t, prints ? DM_OP_PRINT : DM_OP_PARSE, (Node *) body, (Node *) cast->arg);
}
