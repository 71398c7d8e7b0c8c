/* Holds each operator to the answers that PostgreSQL 15 gave, in expr_answers.txt or in the file
 * named on the command line. A case runs with every mix of constants, columns and decimals. */
#include "cpu_levels.h"
#include "expr_support.h"

#define ROWS 37 /* whole steps of every kernel, and a remainder */
#define MAX_ARGS 16
#define HOST_STATE "host"

static const struct {
    const char *name;
    DmOp op;
    uint32_t id;
} operators[] = {
    {"+", DM_OP_ADD, 0},
    {"-", DM_OP_SUBTRACT, 0},
    {"*", DM_OP_MULTIPLY, 0},
    {"/", DM_OP_DIVIDE, 0},
    {"%", DM_OP_MODULO, 0},
    {"negate", DM_OP_NEGATE, 0},
    {"abs", DM_OP_ABS, 0},
    {"round", DM_OP_ROUND, 0},
    {"cast", DM_OP_CAST, 0},
    {"smallint", DM_OP_CHECK_SMALLINT, 0},
    {"=", DM_OP_EQUAL, 0},
    {"<>", DM_OP_NOT_EQUAL, 0},
    {"<", DM_OP_LESS, 0},
    {"<=", DM_OP_LESS_EQUAL, 0},
    {">", DM_OP_GREATER, 0},
    {">=", DM_OP_GREATER_EQUAL, 0},
    {"distinct", DM_OP_DISTINCT, 0},
    {"in", DM_OP_IN, 0},
    {"like", DM_OP_LIKE, 0},
    {"substring", DM_OP_SUBSTRING, 0},
    {"length", DM_OP_LENGTH, 0},
    {"||", DM_OP_CONCAT, 0},
    {"rtrim", DM_OP_TRIM_BLANKS, 0},
    {"pad14", DM_OP_PAD_BLANKS, 0},
    {"date+", DM_OP_DATE_ADD, 0},
    {"date-", DM_OP_DATE_SUBTRACT, 0},
    {"days", DM_OP_DATE_DIFFERENCE, 0},
    {"timestamp", DM_OP_DATE_TO_TIMESTAMP, 0},
    {"date", DM_OP_TIMESTAMP_TO_DATE, 0},
    {"year", DM_OP_EXTRACT, DM_FIELD_YEAR},
    {"quarter", DM_OP_EXTRACT, DM_FIELD_QUARTER},
    {"month", DM_OP_EXTRACT, DM_FIELD_MONTH},
    {"day", DM_OP_EXTRACT, DM_FIELD_DAY},
    {"greatest", DM_OP_GREATEST, 0},
    {"least", DM_OP_LEAST, 0},
    {"btrim", DM_OP_TRIM, 0},
    {"trim_start", DM_OP_TRIM_START, 0},
    {"trim_end", DM_OP_TRIM_END, 0},
    {"strpos", DM_OP_POSITION, 0},
    {"starts_with", DM_OP_STARTS_WITH, 0},
    {"left", DM_OP_LEFT, 0},
    {"right", DM_OP_RIGHT, 0},
    {"replace", DM_OP_REPLACE, 0},
    {"midnight", DM_OP_MIDNIGHT, 0},
    {"upper", DM_OP_UPPER, 0},
    {"lower", DM_OP_LOWER, 0},
    {"print", DM_OP_PRINT, 0},
    {"parse", DM_OP_PARSE, 0},
    {"float", DM_OP_TO_FLOAT, 0},
    {"floor", DM_OP_FLOOR, 0},
    {"ceil", DM_OP_CEILING, 0},
    {"sign", DM_OP_SIGN, 0},
    {"trunc", DM_OP_TRUNCATE, 0},
    {"fit", DM_OP_FIT_NUMERIC, 0},
    {"date_trunc", DM_OP_DATE_TRUNC, 0},
    {"date_part", DM_OP_DATE_PART, 0},
    {"add_interval", DM_OP_ADD_INTERVAL, 0},
};

typedef struct {
    uint32_t line_number;
    DmExpr *call; /* over constants */
    DmExpr *answer;
    const char *error; /* the SQLSTATE and the message, if there is no answer */
} Case;

typedef struct {
    DmExpr *expr;
    DmVector columns[MAX_ARGS];
    DmVector result;
} Run;

static Case current;

/* "n:1.5", "s:two~words", or "i" alone for NULL. */
static DmExpr *parse_literal(char *word)
{
    const char *letters = "bilfd.ns";
    CHECK(word && strchr(letters, word[0]));
    DmType type = DM_TYPE(strchr(letters, word[0]) - letters);
    if (word[1] != ':')
        return constant(type, NULL);
    char *text = word + 2;
    for (char *blank; (blank = strchr(text, '~'));)
        *blank = ' ';
    DmValue value = {.int64 = strtoll(text, NULL, 10)};
    if (type.kind == DM_FLOAT32)
        value.float32 = strtof(text, NULL);
    else if (type.kind == DM_FLOAT64)
        value.float64 = strtod(text, NULL);
    else if (type.kind == DM_NUMERIC)
        value.numeric = parse_numeric(text);
    else if (type.kind == DM_STRING) /* a copy of its own, so that reading past it is caught */
        value.string = dm_string(dm_copy(&arena, text, strlen(text)), (uint32_t) strlen(text));
    return constant(type, &value);
}

static void parse_case(char *line)
{
    const char *name = strsep(&line, " ");
    size_t which = 0;
    while (strcmp(operators[which].name, name) != 0)
        CHECK(++which < DM_LENGTH(operators));
    current.call = node(operators[which].op, DM_BOOL, NULL, NULL);
    current.call->id = operators[which].id;
    for (char *word; (word = strsep(&line, " ")) && strcmp(word, "->") != 0;)
        DM_APPEND(&arena, current.call->args, parse_literal(word));
    current.answer = parse_literal(strsep(&line, " "));
    current.call->type = current.answer->type;
    current.error = line;
}

/* The first two arguments take two bits of `form` each: be a column, and be a decimal. */
static Run arrange(uint32_t form)
{
    Run run = {.expr = dm_copy(&arena, current.call, sizeof(DmExpr))};
    run.expr->args = (DmExprList){0};
    bool needs_constants =
        run.expr->op == DM_OP_IN || run.expr->op == DM_OP_LIKE || dm_expr_calls_host(run.expr);
    for (uint32_t i = 0; i < current.call->args.count; i++) {
        const DmExpr *literal = current.call->args.items[i];
        uint32_t bits = form >> 2 * DM_MIN(i, 1);
        DmVector *vector = &run.columns[i];
        *vector = dm_vector_repeat(literal->type, literal->is_null ? NULL : &literal->value, ROWS,
                                   &arena);
        if (bits & 2)
            *vector = dm_vector_narrow(vector, ROWS, &arena);
        DmType type = vector->type;
        type.pad = run.expr->op == DM_OP_PAD_BLANKS ? 14 : 0;
        bool is_column = bits & 1 && (i == 0 || !needs_constants);
        DM_APPEND(&arena, run.expr->args,
                  is_column ? column(type, i)
                            : constant(type, literal->is_null ? NULL : vector->values));
    }
    CHECK(dm_expr_is_well_formed(run.expr));
    dm_expr_prepare(run.expr, &arena);
    return run;
}

static DmVector refuse(void *context, const DmExpr *expr, const DmVector *args, uint32_t count,
                       DmArena *scratch)
{
    dm_raise(HOST_STATE, "answers");
}

static void evaluate(void *argument)
{
    Run *run = argument;
    DmEvaluator evaluator = {.columns = run->columns, .scratch = &arena, .host_call = refuse};
    DmVector result = dm_eval(&evaluator, run->expr, NULL, ROWS);
    run->result = dm_vector_conform(&result, run->expr->type, ROWS, &arena);
}

static bool row_is_right(const DmVector *result, uint32_t row)
{
    if (current.answer->is_null || dm_vector_is_null(result, row))
        return current.answer->is_null == dm_vector_is_null(result, row);
    return identical(result->type.kind, dm_vector_at(result, row), &current.answer->value);
}

static bool filter_is_right(Run *run, bool negated)
{
    DmEvaluator evaluator = {.columns = run->columns, .scratch = &arena};
    DmRow kept[DM_BATCH_ROWS];
    DmExpr *condition = negated ? node(DM_OP_NOT, DM_BOOL, run->expr, NULL) : run->expr;
    bool passes = !current.answer->is_null && current.answer->value.boolean != negated;
    return dm_select(&evaluator, condition, NULL, ROWS, kept) == (passes ? ROWS : 0);
}

/* The same values raise nothing once they are marked NULL. */
static bool error_is_right(Run *run, const DmError *error)
{
    const char *words = dm_format(&arena, "%s %s", error->sqlstate, error->message);
    bool is_foreseen = strcmp(error->sqlstate, HOST_STATE) == 0 ? dm_expr_calls_host(run->expr)
                                                                : dm_expr_can_fail(run->expr);
    if (!current.error || strcmp(words, current.error) != 0 || !is_foreseen)
        return false;
    if (run->expr->args.items[0]->op != DM_OP_COLUMN)
        return true;
    run->columns[0].nulls = memset(dm_alloc(&arena, ROWS), 1, ROWS);
    DmError other;
    return dm_try(evaluate, run, &other) && dm_vector_is_null(&run->result, ROWS - 1);
}

static bool form_is_right(uint32_t form)
{
    Run run = arrange(form);
    DmError error;
    if (!dm_try(evaluate, &run, &error))
        return error_is_right(&run, &error);
    if (current.error || !row_is_right(&run.result, 0) || !row_is_right(&run.result, ROWS - 1))
        return false;
    return run.expr->type.kind != DM_BOOL ||
           (filter_is_right(&run, false) && filter_is_right(&run, true));
}

static void check_case(void)
{
    for (uint32_t form = 0; form < 16; form++) {
        if (!form_is_right(form)) {
            (void) fprintf(stderr, "line %u is wrong in form %u at level %d\n", current.line_number,
                           form, dm_cpu_level);
            abort();
        }
    }
}

int main(int argc, char **argv)
{
    FILE *file = fopen(argc > 1 ? argv[1] : UNIT_TEST_FOLDER "/expr_answers.txt", "r");
    CHECK(file);
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 0) {
        current.line_number++;
        line[strcspn(line, "\n")] = '\0';
        if (line[0] == '#' || line[0] == '\0')
            continue;
        parse_case(line);
        at_each_cpu_level(check_case);
        dm_arena_reset(&arena);
    }
    CHECK(current.line_number > 0);
    free(line);
    dm_arena_release(&arena);
    return fclose(file);
}
