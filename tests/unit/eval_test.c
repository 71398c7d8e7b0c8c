/* Random trees over random batches, against an interpreter that takes one row at a time. */
#include "cpu_levels.h"
#include "expr_support.h"

#define TREES 1500
#define ROWS 90

/* Each kind has as many columns as there are shapes of numerics. */
enum { CENTS, MORE_CENTS, MILLIS, HUGE_CENTS, STAND_IN, MIXED, SHAPES };
static const DmKind kinds[] = {DM_BOOL, DM_INT32, DM_INT64, DM_NUMERIC, DM_STRING};

static const char *const words[] = {"",
                                    "a",
                                    "ab",
                                    "é",
                                    "twelve bytes",
                                    "twelve bytes!",
                                    "twelve bytes?",
                                    "a special kind of requests"};
static const char *const numerics[] = {"0",     "0.00",      "1",      "1.00",
                                       "-0.03", "0.015",     "2.5",    "1e50",
                                       "NaN",   "-Infinity", "1e-260", "92233720368547758.06"};

static uint64_t seed;
static DmVector columns[DM_LENGTH(kinds) * SHAPES];

typedef struct {
    bool is_null;
    DmValue value; /* decimals are widened */
} Scalar;

static uint32_t below(size_t limit)
{
    return (uint32_t) (next_random(&seed) % limit);
}

static DmValue random_value(DmKind kind, uint32_t shape)
{
    int64_t small = (int64_t) below(9) - 4;
    if (kind == DM_BOOL)
        return (DmValue){.boolean = small > 0};
    if (kind == DM_INT32)
        return (DmValue){.int32 = (int32_t) small};
    if (kind == DM_NUMERIC)
        return (DmValue){.numeric = parse_numeric(numerics[below(DM_LENGTH(numerics))])};
    if (kind == DM_STRING) {
        const char *word = words[below(DM_LENGTH(words))];
        return (DmValue){.string = dm_string(word, (uint32_t) strlen(word))};
    }
    if (kind == DM_DECIMAL && shape == HUGE_CENTS)
        return (DmValue){.int64 = below(60) ? (int64_t) next_random(&seed) >> 1 : DM_DECIMAL_NAN};
    return (DmValue){.int64 = kind == DM_DECIMAL ? small * 50 : small};
}

static void add_codes(DmVector *vector)
{
    uint16_t *codes = DM_NEW_ARRAY(&arena, uint16_t, ROWS);
    for (uint32_t row = 0; row < ROWS; row++)
        for (size_t code = 0; code < DM_LENGTH(words); code++) {
            DmString word = dm_string(words[code], (uint32_t) strlen(words[code]));
            if (dm_string_equal(&word, dm_vector_at(vector, row)))
                codes[row] = (uint16_t) code;
        }
    vector->codes = codes;
    vector->code_count = DM_LENGTH(words);
}

static DmVector random_column(DmKind kind, uint32_t shape)
{
    DmType type = DM_TYPE(kind);
    if (kind == DM_NUMERIC && shape != MIXED)
        type = (DmType){.kind = DM_DECIMAL, .scale = shape == MILLIS ? 3 : 2};
    size_t bytes = dm_kind_bytes(type.kind);
    char *values = dm_alloc(&arena, ROWS * bytes);
    uint8_t *nulls = below(2) ? dm_alloc(&arena, ROWS) : NULL;
    for (uint32_t row = 0; row < ROWS; row++) {
        DmValue value = random_value(type.kind, shape);
        memcpy(values + row * bytes, &value, bytes);
        if (nulls)
            nulls[row] = below(4) == 0;
    }
    DmVector vector = {.type = type, .values = values, .nulls = nulls};
    if (kind == DM_STRING && !nulls && below(2))
        add_codes(&vector);
    return vector;
}

static DmExpr *random_constant(DmKind kind)
{
    DmValue value = random_value(kind, MIXED);
    return constant(DM_TYPE(kind), below(8) ? &value : NULL);
}

static DmExpr *random_leaf(DmKind kind)
{
    if (below(3) == 0)
        return random_constant(kind);
    uint32_t id = below(SHAPES);
    while (kinds[id / SHAPES] != kind)
        id += SHAPES;
    return column(id % SHAPES == STAND_IN ? DM_TYPE(kind) : columns[id].type, id);
}

static DmExpr *random_tree(DmKind kind, uint32_t depth);

static DmExpr *random_call(DmOp op, DmKind kind, DmKind arg_kind, uint32_t arg_count,
                           uint32_t depth)
{
    DmExpr *expr = node(op, kind, NULL, NULL);
    for (uint32_t i = 0; i < arg_count; i++) {
        bool is_when = op == DM_OP_CASE && i % 2 == 0 && i + 1 < arg_count;
        DM_APPEND(&arena, expr->args,
                  op == DM_OP_IN && i > 0 ? random_constant(arg_kind)
                                          : random_tree(is_when ? DM_BOOL : arg_kind, depth - 1));
    }
    CHECK(dm_expr_is_well_formed(expr));
    return expr;
}

static DmExpr *random_condition(uint32_t depth)
{
    DmKind any = kinds[below(DM_LENGTH(kinds))];
    switch (below(8)) {
    case 0:
    case 1:
    case 2:
        return random_call(below(2) ? DM_OP_AND : DM_OP_OR, DM_BOOL, DM_BOOL, below(4), depth);
    case 3:
        return random_call(below(2) ? DM_OP_NOT : DM_OP_IS_TRUE, DM_BOOL, DM_BOOL, 1, depth);
    case 4:
        return below(3) ? random_call(DM_OP_IN, DM_BOOL, any, 2 + below(11), depth)
                        : random_call(DM_OP_IS_NULL, DM_BOOL, any, 1, depth);
    default:
        return random_call(DM_OP_EQUAL + below(7), DM_BOOL, any, 2, depth);
    }
}

static DmExpr *random_tree(DmKind kind, uint32_t depth)
{
    if (depth == 0 || below(6) == 0)
        return random_leaf(kind);
    if (kind == DM_STRING || below(4) == 0)
        return below(2) ? random_call(DM_OP_CASE, kind, kind, 1 + 2 * below(3), depth)
                        : random_call(DM_OP_COALESCE, kind, kind, 1 + below(3), depth);
    if (kind == DM_BOOL)
        return random_condition(depth);
    /* Integers stay small: only numerics are multiplied. */
    DmOp op = DM_OP_ADD + below(4);
    return random_call(op == DM_OP_MULTIPLY && kind != DM_NUMERIC ? DM_OP_ADD : op, kind, kind, 2,
                       depth);
}

static Scalar interpret(const DmExpr *expr, uint32_t row);

static Scalar boolean(bool value)
{
    return (Scalar){.value.boolean = value};
}

static bool is_true(Scalar scalar)
{
    return !scalar.is_null && scalar.value.boolean;
}

static int order_of(const DmExpr *expr, Scalar a, Scalar b)
{
    DmKind kind = expr->args.items[0]->type.kind;
    return dm_value_compare(kind == DM_DECIMAL ? DM_NUMERIC : kind, &a.value, &b.value);
}

/* AND, OR and IN. */
static Scalar interpret_list(const DmExpr *expr, uint32_t row)
{
    bool deciding = expr->op != DM_OP_AND;
    Scalar result = boolean(!deciding);
    Scalar subject = expr->op == DM_OP_IN ? interpret(expr->args.items[0], row) : result;
    for (uint32_t i = expr->op == DM_OP_IN; i < expr->args.count; i++) {
        Scalar arg = interpret(expr->args.items[i], row);
        if (arg.is_null || subject.is_null)
            result.is_null = true;
        else if (expr->op == DM_OP_IN ? order_of(expr, subject, arg) == 0
                                      : arg.value.boolean == deciding)
            return boolean(deciding);
    }
    return result;
}

static Scalar interpret_branches(const DmExpr *expr, uint32_t row)
{
    uint32_t last = expr->args.count - 1;
    for (uint32_t i = 0; i < last; i += expr->op == DM_OP_CASE ? 2 : 1) {
        Scalar arg = interpret(expr->args.items[i], row);
        if (expr->op == DM_OP_CASE ? is_true(arg) : !arg.is_null)
            return expr->op == DM_OP_CASE ? interpret(expr->args.items[i + 1], row) : arg;
    }
    return interpret(expr->args.items[last], row);
}

static Scalar interpret_arithmetic(const DmExpr *expr, DmValue a, DmValue b)
{
    DmNumeric (*const operations[])(DmNumeric, DmNumeric, DmArena *) = {
        dm_numeric_add, dm_numeric_subtract, dm_numeric_multiply, dm_numeric_divide};
    if (expr->type.kind == DM_NUMERIC)
        return (Scalar){.value.numeric =
                            operations[expr->op - DM_OP_ADD](a.numeric, b.numeric, &arena)};
    if (expr->op == DM_OP_DIVIDE && b.int32 == 0)
        dm_raise(DM_DIVISION_BY_ZERO, "division by zero");
    return (Scalar){.value.int64 = expr->op == DM_OP_ADD        ? a.int32 + b.int32
                                   : expr->op == DM_OP_SUBTRACT ? a.int32 - b.int32
                                                                : a.int32 / b.int32};
}

static Scalar interpret_binary(const DmExpr *expr, uint32_t row)
{
    Scalar a = interpret(expr->args.items[0], row);
    Scalar b = interpret(expr->args.items[1], row);
    if (a.is_null || b.is_null)
        return expr->op == DM_OP_DISTINCT ? boolean(a.is_null != b.is_null)
                                          : (Scalar){.is_null = true};
    if (expr->op >= DM_OP_ADD)
        return interpret_arithmetic(expr, a.value, b.value);
    int order = order_of(expr, a, b);
    bool answers[] = {(order == 0), (order != 0), (order < 0), (order <= 0),
                      (order > 0),  (order >= 0), (order != 0)};
    return boolean(answers[expr->op - DM_OP_EQUAL]);
}

static Scalar scalar_at(const DmVector *vector, uint32_t row)
{
    Scalar scalar = {.is_null = dm_vector_is_null(vector, row)};
    memcpy(&scalar.value, dm_vector_at(vector, row), dm_kind_bytes(vector->type.kind));
    if (vector->type.kind == DM_DECIMAL)
        scalar.value.numeric = dm_numeric_from_decimal(scalar.value.int64, vector->type.scale);
    return scalar;
}

static Scalar interpret(const DmExpr *expr, uint32_t row)
{
    switch (expr->op) {
    case DM_OP_COLUMN:
        return scalar_at(&columns[expr->id], row);
    case DM_OP_CONSTANT:
        return (Scalar){expr->is_null, expr->value};
    case DM_OP_AND:
    case DM_OP_OR:
    case DM_OP_IN:
        return interpret_list(expr, row);
    case DM_OP_CASE:
    case DM_OP_COALESCE:
        return interpret_branches(expr, row);
    case DM_OP_NOT: {
        Scalar arg = interpret(expr->args.items[0], row);
        return (Scalar){arg.is_null, {.boolean = !arg.value.boolean}};
    }
    case DM_OP_IS_NULL:
        return boolean(interpret(expr->args.items[0], row).is_null);
    case DM_OP_IS_TRUE:
        return boolean(is_true(interpret(expr->args.items[0], row)));
    default:
        return interpret_binary(expr, row);
    }
}

typedef struct {
    const DmExpr *expr;
    uint32_t row;
    Scalar answers[ROWS];
} Expected;

static void interpret_row(void *argument)
{
    Expected *expected = argument;
    expected->answers[expected->row] = interpret(expected->expr, expected->row);
}

static void check_filter(const Expected *expected, const DmRow *selection, uint32_t count)
{
    DmEvaluator evaluator = {.columns = columns, .scratch = &arena};
    DmRow kept[DM_BATCH_ROWS];
    const DmRow *in_place = selection ? memcpy(kept, selection, count * sizeof *kept) : NULL;
    uint32_t kept_count = dm_select(&evaluator, expected->expr, in_place, count, kept);
    uint32_t seen = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t row = selection ? selection[i] : i;
        if (is_true(expected->answers[row]))
            CHECK(seen < kept_count && kept[seen++] == row);
    }
    CHECK(seen == kept_count);
}

static void check_rows(const Expected *expected, const DmRow *selection, uint32_t count)
{
    DmEvaluator evaluator = {.columns = columns, .scratch = &arena};
    DmVector result = dm_eval(&evaluator, expected->expr, selection, count);
    DmKind kind = result.type.kind == DM_DECIMAL ? DM_NUMERIC : result.type.kind;
    CHECK(!result.codes || !result.nulls);
    for (uint32_t i = 0; i < count; i++) {
        Scalar want = expected->answers[selection ? selection[i] : i];
        Scalar got = scalar_at(&result, i);
        CHECK(got.is_null == want.is_null);
        CHECK(got.is_null || identical(kind, &got.value, &want.value));
    }
    if (kind == DM_BOOL)
        check_filter(expected, selection, count);
}

/* The rows that raise are left out, so any error from the evaluator is one that a guard forbids. */
static void check_random_tree(void)
{
    for (uint32_t id = 0; id < DM_LENGTH(columns); id++)
        columns[id] = random_column(kinds[id / SHAPES], id % SHAPES);
    DmExpr *expr = random_tree(below(2) ? DM_BOOL : kinds[below(DM_LENGTH(kinds))], 1 + below(4));
    dm_expr_prepare(expr, &arena);
    Expected expected = {.expr = expr};
    DmRow selection[ROWS];
    uint32_t count = 0;
    uint32_t one_in = 1 + below(3);
    for (expected.row = 0; expected.row < ROWS; expected.row++) {
        DmError error;
        if (!dm_try(interpret_row, &expected, &error))
            CHECK(dm_expr_can_fail(expr));
        else if (below(one_in) == 0)
            selection[count++] = (DmRow) expected.row;
    }
    if (count > 0)
        check_rows(&expected, count == ROWS ? NULL : selection, count);
}

static void check_random_trees(void)
{
    for (uint32_t tree = 0; tree < TREES; tree++) {
        check_random_tree();
        dm_arena_reset(&arena);
    }
}

static DmExpr *numeric_constant(const char *text)
{
    DmNumeric value = parse_numeric(text);
    return constant(DM_TYPE(DM_NUMERIC), &value);
}

static void test_bounded_decimals_stay_narrow_and_cannot_fail(void)
{
    columns[0] = random_column(DM_NUMERIC, CENTS);
    DmExpr *price = column(columns[0].type, 0);
    DmExpr *net = node(DM_OP_MULTIPLY, DM_NUMERIC, price,
                       node(DM_OP_SUBTRACT, DM_NUMERIC, numeric_constant("1"), price));
    DmExpr *or_zero = node(DM_OP_COALESCE, DM_NUMERIC, net, numeric_constant("0.0000"));
    dm_expr_prepare(or_zero, &arena);
    DmVector result = dm_eval(&(DmEvaluator){columns, &arena, NULL, NULL}, or_zero, NULL, ROWS);
    CHECK(result.type.kind == DM_DECIMAL && result.type.scale == 4 && !result.nulls);
    CHECK(!dm_expr_can_fail(or_zero));
    CHECK(!dm_expr_can_fail(node(DM_OP_DIVIDE, DM_NUMERIC, net, numeric_constant("7.0"))));
    CHECK(dm_expr_can_fail(node(DM_OP_DIVIDE, DM_NUMERIC, net, price)));
    CHECK(dm_expr_can_fail(node(DM_OP_ADD, DM_NUMERIC, net, column(DM_TYPE(DM_NUMERIC), 0))));
}

static void evaluate_two_rows(void *expr)
{
    DmVector result = dm_eval(&(DmEvaluator){columns, &arena, NULL, NULL}, expr, NULL, 2);
    CHECK(result.values == columns[0].values);
}

static void test_subquery_with_many_rows(void)
{
    const int64_t counts[] = {1, 2};
    const uint8_t nulls[] = {0, 1};
    columns[0] = (DmVector){.type = DM_TYPE(DM_INT64), .values = counts, .nulls = nulls};
    DmExpr *count = column(columns[0].type, 0);
    DmExpr *single = node(DM_OP_SINGLE, DM_INT64, count, count);
    evaluate_two_rows(single);
    columns[0].nulls = NULL;
    CHECK(raises(evaluate_two_rows, single, DM_CARDINALITY_VIOLATION));
}

static DmVector return_argument(void *context, const DmExpr *expr, const DmVector *args,
                                uint32_t count, DmArena *scratch)
{
    *(uint32_t *) context = count;
    return args[0];
}

static void test_host_sees_selected_rows_in_planned_types(void)
{
    columns[0] = random_column(DM_NUMERIC, CENTS);
    DmExpr *call = node(DM_OP_HOST, DM_NUMERIC, column(DM_TYPE(DM_NUMERIC), 0), NULL);
    uint32_t seen = 0;
    DmEvaluator evaluator = {columns, &arena, return_argument, &seen};
    DmVector result = dm_eval(&evaluator, call, (DmRow[]){3, 7}, 2);
    Scalar want = scalar_at(&columns[0], 7);
    CHECK(seen == 2 && result.type.kind == DM_NUMERIC);
    CHECK(identical(DM_NUMERIC, dm_vector_at(&result, 1), &want.value));
}

static void test_malformed_nodes(void)
{
    DmExpr *integer = column(DM_TYPE(DM_INT32), 0);
    DmExpr *real = column(DM_TYPE(DM_FLOAT32), 0);
    DmExpr *text = column(DM_TYPE(DM_STRING), 0);
    DmString unfinished = dm_string("a\\", 2);
    DmExpr *malformed[] = {
        node(DM_OP_COUNT, DM_BOOL, NULL, NULL),
        node(DM_OP_COLUMN, DM_KIND_COUNT, NULL, NULL),
        node(DM_OP_ADD, DM_INT32, integer, NULL),
        node(DM_OP_ADD, DM_INT64, integer, integer),
        node(DM_OP_MODULO, DM_FLOAT32, real, real),
        node(DM_OP_LESS, DM_BOOL, integer, text),
        node(DM_OP_IN, DM_BOOL, integer, integer),
        node(DM_OP_CASE, DM_INT32, integer, integer),
        node(DM_OP_CAST, DM_NUMERIC, real, NULL),
        node(DM_OP_LIKE, DM_BOOL, text, text),
        node(DM_OP_LIKE, DM_BOOL, text, constant(text->type, &unfinished)),
    };
    for (size_t i = 0; i < DM_LENGTH(malformed); i++)
        CHECK(!dm_expr_is_well_formed(malformed[i]));
    for (DmOp op = 0; op < DM_OP_COUNT; op++)
        CHECK(dm_op_name(op));
}

int main(void)
{
    at_each_cpu_level(check_random_trees);
    test_bounded_decimals_stay_narrow_and_cannot_fail();
    test_subquery_with_many_rows();
    test_host_sees_selected_rows_in_planned_types();
    test_malformed_nodes();
    dm_arena_release(&arena);
    return 0;
}
