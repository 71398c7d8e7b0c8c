/* expr.c: the table of operators, with the rules for their types and their errors. */
#include "vector/numeric_layout.h"
#include "vector/operators.h"

#define MANY UINT32_MAX
#define DECIMAL_DIGITS 19
#define SMALL_DIGITS 36
#define UNBOUNDED (DM_NUMERIC_MAX_INTEGER_DIGITS + 1)

static DmKind kind_at(const DmExpr *expr, uint32_t index)
{
    return dm_arg(expr, index)->type.kind;
}

static bool alike(DmKind a, DmKind b)
{
    return a == b || (dm_kind_is_numeric(a) && dm_kind_is_numeric(b));
}

static bool args_alike(const DmExpr *expr, uint32_t first, DmKind kind)
{
    for (uint32_t i = first; i < expr->args.count; i++)
        if (!alike(kind_at(expr, i), kind))
            return false;
    return true;
}

static bool has_signature(const DmExpr *expr, DmKind result, DmKind first, DmKind others)
{
    return expr->type.kind == result && alike(kind_at(expr, 0), first) &&
           args_alike(expr, 1, others);
}

/* Whether the argument's vectors can serve as the expression's own. */
static bool passes_through(const DmExpr *expr, uint32_t index)
{
    DmType type = dm_arg(expr, index)->type;
    if (expr->type.kind == DM_DECIMAL)
        return type.kind == DM_DECIMAL && type.scale == expr->type.scale;
    return alike(type.kind, expr->type.kind);
}

static bool always(const DmExpr *expr)
{
    return true;
}

static bool fits_sort_key(const DmExpr *expr)
{
    return expr->type.kind == DM_STRING;
}

static bool fits_test(const DmExpr *expr)
{
    return expr->type.kind == DM_BOOL;
}

static bool fits_logic(const DmExpr *expr)
{
    return fits_test(expr) && args_alike(expr, 0, DM_BOOL);
}

static bool fits_case(const DmExpr *expr)
{
    uint32_t otherwise = expr->args.count - 1;
    for (uint32_t when = 0; when < otherwise; when += 2)
        if (kind_at(expr, when) != DM_BOOL || !passes_through(expr, when + 1))
            return false;
    return otherwise % 2 == 0 && passes_through(expr, otherwise);
}

static bool fits_coalesce(const DmExpr *expr)
{
    for (uint32_t i = 0; i < expr->args.count; i++)
        if (!passes_through(expr, i))
            return false;
    return true;
}

static bool fits_single(const DmExpr *expr)
{
    return passes_through(expr, 0) && kind_at(expr, 1) == DM_INT64;
}

static bool fits_comparison(const DmExpr *expr)
{
    return fits_test(expr) && args_alike(expr, 1, kind_at(expr, 0));
}

static bool fits_in(const DmExpr *expr)
{
    for (uint32_t i = 1; i < expr->args.count; i++)
        if (!dm_is_constant(dm_arg(expr, i)) && dm_arg(expr, i)->op != DM_OP_PARAM)
            return false;
    return fits_comparison(expr);
}

static bool fits_arithmetic(const DmExpr *expr)
{
    DmKind kind = expr->type.kind;
    return args_alike(expr, 0, kind) && (dm_kind_is_integer(kind) || kind == DM_NUMERIC ||
                                         (dm_kind_is_float(kind) && expr->op != DM_OP_MODULO));
}

static bool fits_round(const DmExpr *expr)
{
    return has_signature(expr, DM_NUMERIC, DM_NUMERIC, DM_INT32);
}

static bool fits_cast(const DmExpr *expr)
{
    DmKind from = kind_at(expr, 0);
    DmKind to = expr->type.kind;
    if (passes_through(expr, 0))
        return true;
    if (dm_kind_is_integer(to))
        return from != DM_STRING;
    if (dm_kind_is_float(to))
        return dm_kind_is_integer(from) || dm_kind_is_float(from);
    return to == DM_NUMERIC && dm_kind_is_integer(from);
}

static bool fits_smallint(const DmExpr *expr)
{
    return expr->type.kind == DM_INT32 && kind_at(expr, 0) != DM_STRING;
}

static bool fits_like(const DmExpr *expr)
{
    const DmExpr *pattern = dm_arg(expr, 1);
    return has_signature(expr, DM_BOOL, DM_STRING, DM_STRING) && dm_is_constant(pattern) &&
           (pattern->is_null || dm_like_pattern_is_complete(&pattern->value.string));
}

static bool fits_substring(const DmExpr *expr)
{
    return has_signature(expr, DM_STRING, DM_STRING, DM_INT32);
}

static bool fits_length(const DmExpr *expr)
{
    return has_signature(expr, DM_INT32, DM_STRING, DM_STRING);
}

static bool fits_text(const DmExpr *expr)
{
    return has_signature(expr, DM_STRING, DM_STRING, DM_STRING);
}

static bool fits_text_test(const DmExpr *expr)
{
    return has_signature(expr, DM_BOOL, DM_STRING, DM_STRING);
}

static bool fits_assisted(const DmExpr *expr)
{
    DmKind from = kind_at(expr, 0);
    DmKind to = expr->type.kind;
    for (uint32_t i = 1; i < expr->args.count; i++)
        if (!dm_is_constant(dm_arg(expr, i)) || kind_at(expr, i) != DM_INT64)
            return false;
    switch (expr->op) {
    case DM_OP_UPPER:
    case DM_OP_LOWER:
        return from == DM_STRING && to == DM_STRING;
    case DM_OP_PRINT:
        return (dm_kind_is_integer(from) || dm_kind_is_numeric(from)) && to == DM_STRING;
    case DM_OP_PARSE:
        return from == DM_STRING && (dm_kind_is_integer(to) || to == DM_NUMERIC);
    case DM_OP_TO_FLOAT:
        return dm_kind_is_numeric(from) && dm_kind_is_float(to);
    case DM_OP_FIT_NUMERIC:
        return dm_kind_is_numeric(from) && dm_kind_is_numeric(to);
    case DM_OP_DATE_TRUNC:
    case DM_OP_ADD_INTERVAL:
        return dm_kind_is_integer(from) && to == DM_INT64;
    case DM_OP_DATE_PART:
        return dm_kind_is_integer(from) && (to == DM_NUMERIC || to == DM_FLOAT64);
    default:
        return alike(from, to) && (to == DM_NUMERIC || to == DM_FLOAT64);
    }
}

static bool fits_regex(const DmExpr *expr)
{
    for (uint32_t i = 1; i < expr->args.count; i++)
        if (!dm_is_constant(dm_arg(expr, i)) || dm_arg(expr, i)->is_null)
            return false;
    return kind_at(expr, 0) == DM_STRING && kind_at(expr, 1) == DM_INT64 &&
           args_alike(expr, 2, DM_STRING) &&
           expr->type.kind == (expr->op == DM_OP_REGEX_TEST ? DM_BOOL : DM_STRING);
}

static bool fits_dates(const DmExpr *expr)
{
    bool gives_timestamp = expr->op == DM_OP_DATE_TO_TIMESTAMP || expr->op == DM_OP_MIDNIGHT;
    DmKind result = gives_timestamp ? DM_INT64 : DM_INT32;
    DmKind first = expr->op == DM_OP_TIMESTAMP_TO_DATE ? DM_INT64 : DM_INT32;
    return has_signature(expr, result, first, DM_INT32);
}

static bool fits_extract(const DmExpr *expr)
{
    return has_signature(expr, DM_NUMERIC, DM_INT32, DM_INT32) && expr->id <= DM_FIELD_DAY;
}

/* Whether it is a constant by which nothing is an error to divide, overflow of numerics aside. */
static bool is_safe_divisor(const DmExpr *expr)
{
    if (!dm_is_constant(expr) || dm_kind_is_float(expr->type.kind))
        return false;
    if (expr->is_null)
        return true;
    if (expr->type.kind == DM_NUMERIC)
        return dm_numeric_is_small(expr->value.numeric) &&
               dm_small_unscaled(expr->value.numeric) != 0;
    int64_t divisor = expr->type.kind == DM_INT32 ? expr->value.int32 : expr->value.int64;
    return divisor != 0 && divisor != -1;
}

static uint32_t integer_digits(const DmExpr *expr);

static uint32_t most_integer_digits(const DmExpr *expr)
{
    uint32_t most = 0;
    for (uint32_t i = 0; i < expr->args.count; i++) {
        uint32_t digits = integer_digits(dm_arg(expr, i));
        most = DM_MAX(most, digits);
    }
    return most;
}

static uint32_t result_integer_digits(const DmExpr *expr)
{
    switch (expr->op) {
    case DM_OP_CONSTANT:
        return !expr->is_null && dm_numeric_is_large(expr->value.numeric) ? UNBOUNDED
                                                                          : SMALL_DIGITS;
    case DM_OP_COLUMN:
    case DM_OP_PARAM:
    case DM_OP_HOST:
    case DM_OP_PARSE:
        return UNBOUNDED;
    case DM_OP_MULTIPLY:
        return integer_digits(dm_arg(expr, 0)) + integer_digits(dm_arg(expr, 1));
    case DM_OP_DIVIDE:
        return is_safe_divisor(dm_arg(expr, 1))
                   ? integer_digits(dm_arg(expr, 0)) + DM_SMALL_MAX_SCALE + 1
                   : UNBOUNDED;
    default: /* the rest add a carry at most */
        return most_integer_digits(expr) + 1;
    }
}

/* A bound on the digits before the point. */
static uint32_t integer_digits(const DmExpr *expr)
{
    uint32_t digits = expr->type.kind == DM_NUMERIC ? result_integer_digits(expr) : DECIMAL_DIGITS;
    return DM_MIN(digits, UNBOUNDED);
}

static bool can_overflow(const DmExpr *expr)
{
    return expr->type.kind != DM_NUMERIC || integer_digits(expr) == UNBOUNDED;
}

static bool rounding_can_fail(const DmExpr *expr)
{
    return expr->type.kind == DM_NUMERIC && can_overflow(expr);
}

static bool to_float_can_fail(const DmExpr *expr)
{
    return kind_at(expr, 0) != DM_DECIMAL;
}

static bool modulo_can_fail(const DmExpr *expr)
{
    return !is_safe_divisor(dm_arg(expr, 1));
}

static bool division_can_fail(const DmExpr *expr)
{
    return expr->type.kind == DM_NUMERIC ? can_overflow(expr) : modulo_can_fail(expr);
}

static bool sign_can_fail(const DmExpr *expr)
{
    return dm_kind_is_integer(expr->type.kind);
}

static bool cast_can_fail(const DmExpr *expr)
{
    DmKind from = kind_at(expr, 0);
    if (dm_kind_is_integer(expr->type.kind))
        return from != expr->type.kind && from != DM_INT32 && from != DM_BOOL;
    return expr->type.kind == DM_FLOAT32 && from == DM_FLOAT64;
}

static bool substring_can_fail(const DmExpr *expr)
{
    if (expr->args.count < 3)
        return false;
    const DmExpr *length = dm_arg(expr, 2);
    return !dm_is_constant(length) || (!length->is_null && length->value.int32 < 0);
}

/* clang-format off */
#define COMPARISON(name, which) \
    {name, 2, 2, fits_comparison, .match = dm_match_comparison, .outcomes = (which)}
#define ARITHMETIC(name, args, fails) \
    {name, args, args, fits_arithmetic, fails, .compute = dm_compute_arithmetic}
#define ASSISTED(name, least, most, work, fails) \
    {name, least, most, fits_assisted, fails, .evaluate = dm_evaluate_assisted, \
     .attempt = (work), .calls_host = true}
#define REGEX(name, args, work) \
    {name, args, args, fits_regex, .evaluate = dm_evaluate_assisted, \
     .prepare = dm_prepare_regex, .attempt = (work), .calls_host = true}
#define JUNCTION(name) \
    {name, 0, MANY, fits_logic, .evaluate = dm_evaluate_junction, .select = dm_select_junction}

const DmOpMethods dm_operators[DM_OP_COUNT] = {
    [DM_OP_COLUMN]   = {"column", 0, 0, always, .evaluate = dm_evaluate_column},
    [DM_OP_CONSTANT] = {"constant", 0, 0, always, .evaluate = dm_evaluate_constant,
                        .prepare = dm_prepare_constant},
    [DM_OP_PARAM]    = {"parameter", 0, 0, always, .evaluate = dm_evaluate_param},
    [DM_OP_HOST]     = {"host call", 0, MANY, always, always, .evaluate = dm_evaluate_host,
                        .calls_host = true},
    [DM_OP_SORT_KEY] = {"sort_key", 1, 1, fits_sort_key, .evaluate = dm_evaluate_sort_key,
                        .calls_host = true},

    [DM_OP_AND]      = JUNCTION("AND"),
    [DM_OP_OR]       = JUNCTION("OR"),
    [DM_OP_NOT]      = {"NOT", 1, 1, fits_logic, .compute = dm_compute_not,
                        .select = dm_select_not},
    [DM_OP_IS_NULL]  = {"IS NULL", 1, 1, fits_test, .evaluate = dm_evaluate_is_null,
                        .select = dm_select_is_null},
    [DM_OP_IS_TRUE]  = {"IS TRUE", 1, 1, fits_logic, .evaluate = dm_evaluate_is_true,
                        .select = dm_select_is_true},
    [DM_OP_CASE]     = {"CASE", 1, MANY, fits_case, .evaluate = dm_evaluate_case},
    [DM_OP_COALESCE] = {"COALESCE", 1, MANY, fits_coalesce, .evaluate = dm_evaluate_coalesce},
    [DM_OP_GREATEST] = {"greatest", 1, MANY, fits_coalesce, .evaluate = dm_evaluate_extreme},
    [DM_OP_LEAST]    = {"least", 1, MANY, fits_coalesce, .evaluate = dm_evaluate_extreme},
    [DM_OP_SINGLE]   = {"single", 2, 2, fits_single, always, .evaluate = dm_evaluate_single},

    [DM_OP_EQUAL]         = COMPARISON("=", DM_SAME),
    [DM_OP_NOT_EQUAL]     = COMPARISON("<>", DM_BELOW | DM_ABOVE),
    [DM_OP_LESS]          = COMPARISON("<", DM_BELOW),
    [DM_OP_LESS_EQUAL]    = COMPARISON("<=", DM_BELOW | DM_SAME),
    [DM_OP_GREATER]       = COMPARISON(">", DM_ABOVE),
    [DM_OP_GREATER_EQUAL] = COMPARISON(">=", DM_ABOVE | DM_SAME),
    [DM_OP_DISTINCT]      = {"IS DISTINCT FROM", 2, 2, fits_comparison,
                             .evaluate = dm_evaluate_distinct, .outcomes = DM_BELOW | DM_ABOVE},
    [DM_OP_IN]            = {"IN", 2, MANY, fits_in, .match = dm_match_in,
                             .prepare = dm_prepare_in},

    [DM_OP_ADD]      = ARITHMETIC("+", 2, can_overflow),
    [DM_OP_SUBTRACT] = ARITHMETIC("-", 2, can_overflow),
    [DM_OP_MULTIPLY] = ARITHMETIC("*", 2, can_overflow),
    [DM_OP_DIVIDE]   = ARITHMETIC("/", 2, division_can_fail),
    [DM_OP_MODULO]   = ARITHMETIC("%", 2, modulo_can_fail),
    [DM_OP_NEGATE]   = ARITHMETIC("-", 1, sign_can_fail),
    [DM_OP_ABS]      = ARITHMETIC("abs", 1, sign_can_fail),
    [DM_OP_ROUND]    = {"round", 2, 2, fits_round, can_overflow, .compute = dm_compute_numeric},

    [DM_OP_CAST]           = {"cast", 1, 1, fits_cast, cast_can_fail, .compute = dm_compute_cast},
    [DM_OP_CHECK_SMALLINT] = {"smallint", 1, 1, fits_smallint, always, .compute = dm_compute_cast},

    [DM_OP_LIKE]        = {"LIKE", 2, 2, fits_like, .match = dm_match_like,
                           .prepare = dm_prepare_like},
    [DM_OP_SUBSTRING]   = {"substring", 2, 3, fits_substring, substring_can_fail,
                           .compute = dm_compute_substring},
    [DM_OP_LENGTH]      = {"length", 1, 1, fits_length, .compute = dm_compute_length},
    [DM_OP_CONCAT]      = {"||", 2, 2, fits_text, .compute = dm_compute_concat},
    [DM_OP_TRIM_BLANKS] = {"rtrim", 1, 1, fits_text, .compute = dm_compute_trim_blanks},
    [DM_OP_PAD_BLANKS]  = {"rpad", 1, 1, fits_text, .compute = dm_compute_pad_blanks},
    [DM_OP_TRIM]        = {"btrim", 2, 2, fits_text, .compute = dm_compute_trim},
    [DM_OP_TRIM_START]  = {"ltrim", 2, 2, fits_text, .compute = dm_compute_trim},
    [DM_OP_TRIM_END]    = {"rtrim", 2, 2, fits_text, .compute = dm_compute_trim},
    [DM_OP_POSITION]    = {"strpos", 2, 2, fits_length, .compute = dm_compute_position},
    [DM_OP_STARTS_WITH] = {"starts_with", 2, 2, fits_text_test, .compute = dm_compute_starts_with},
    [DM_OP_LEFT]        = {"left", 2, 2, fits_substring, .compute = dm_compute_end},
    [DM_OP_RIGHT]       = {"right", 2, 2, fits_substring, .compute = dm_compute_end},
    [DM_OP_REPLACE]     = {"replace", 3, 3, fits_text, .compute = dm_compute_replace},

    [DM_OP_DATE_ADD]          = {"+", 2, 2, fits_dates, always, .compute = dm_compute_date_shift},
    [DM_OP_DATE_SUBTRACT]     = {"-", 2, 2, fits_dates, always, .compute = dm_compute_date_shift},
    [DM_OP_DATE_DIFFERENCE]   = {"-", 2, 2, fits_dates, always,
                                 .compute = dm_compute_date_difference},
    [DM_OP_DATE_TO_TIMESTAMP] = {"timestamp", 1, 1, fits_dates, always,
                                 .compute = dm_compute_date_to_timestamp},
    [DM_OP_MIDNIGHT]          = {"timestamp", 1, 1, fits_dates,
                                 .compute = dm_compute_date_to_timestamp},
    [DM_OP_TIMESTAMP_TO_DATE] = {"date", 1, 1, fits_dates, .compute = dm_compute_timestamp_to_date},
    [DM_OP_EXTRACT]           = {"extract", 1, 1, fits_extract, .compute = dm_compute_extract},

    [DM_OP_UPPER]        = ASSISTED("upper", 1, 1, dm_attempt_change_case, NULL),
    [DM_OP_LOWER]        = ASSISTED("lower", 1, 1, dm_attempt_change_case, NULL),
    [DM_OP_PRINT]        = ASSISTED("text", 1, 1, dm_attempt_print, NULL),
    [DM_OP_PARSE]        = ASSISTED("number", 1, 1, dm_attempt_parse, always),
    [DM_OP_TO_FLOAT]     = ASSISTED("float", 1, 1, dm_attempt_to_float, to_float_can_fail),
    [DM_OP_FLOOR]        = ASSISTED("floor", 1, 1, dm_attempt_rounding, rounding_can_fail),
    [DM_OP_CEILING]      = ASSISTED("ceil", 1, 1, dm_attempt_rounding, rounding_can_fail),
    [DM_OP_SIGN]         = ASSISTED("sign", 1, 1, dm_attempt_rounding, NULL),
    [DM_OP_TRUNCATE]     = ASSISTED("trunc", 1, 2, dm_attempt_rounding, NULL),
    [DM_OP_FIT_NUMERIC]  = ASSISTED("numeric", 3, 3, dm_attempt_fit_numeric, always),
    [DM_OP_DATE_TRUNC]   = ASSISTED("date_trunc", 2, 2, dm_attempt_date_trunc, always),
    [DM_OP_DATE_PART]    = ASSISTED("date_part", 2, 2, dm_attempt_date_part, NULL),
    [DM_OP_ADD_INTERVAL] = ASSISTED("add_interval", 4, 4, dm_attempt_add_interval, always),

    [DM_OP_REGEX_TEST]    = REGEX("regex_test", 3, dm_attempt_regex_test),
    [DM_OP_REGEX_PART]    = REGEX("regex_part", 3, dm_attempt_regex_part),
    [DM_OP_REGEX_REPLACE] = REGEX("regex_replace", 4, dm_attempt_regex_replace),
};
/* clang-format on */

bool dm_expr_can_fail(const DmExpr *expr)
{
    if (dm_operators[expr->op].can_fail && dm_operators[expr->op].can_fail(expr))
        return true;
    for (uint32_t i = 0; i < expr->args.count; i++)
        if (dm_expr_can_fail(dm_arg(expr, i)))
            return true;
    return false;
}

bool dm_expr_calls_host(const DmExpr *expr)
{
    for (uint32_t i = 0; i < expr->args.count; i++)
        if (dm_expr_calls_host(dm_arg(expr, i)))
            return true;
    return dm_operators[expr->op].calls_host;
}

/* Only `evaluate` can give a value for a NULL argument. */
bool dm_op_is_strict(DmOp op)
{
    return !dm_operators[op].evaluate || dm_operators[op].attempt || op == DM_OP_SORT_KEY;
}

const char *dm_op_name(DmOp op)
{
    return dm_operators[op].name;
}

static bool type_is_valid(DmType type)
{
    return type.kind < DM_KIND_COUNT &&
           (type.kind != DM_DECIMAL || type.scale <= DM_DECIMAL_MAX_SCALE);
}

bool dm_expr_is_well_formed(const DmExpr *expr)
{
    if ((uint32_t) expr->op >= DM_OP_COUNT || !type_is_valid(expr->type))
        return false;
    for (uint32_t i = 0; i < expr->args.count; i++)
        if (!dm_arg(expr, i) || !type_is_valid(dm_arg(expr, i)->type))
            return false;
    const DmOpMethods *rules = &dm_operators[expr->op];
    return expr->args.count >= rules->least_args && expr->args.count <= rules->most_args &&
           rules->types_fit(expr);
}
