/* operators.h: the table of operators and the functions in it, for this folder alone. */
#ifndef DM_VECTOR_OPERATORS_H
#define DM_VECTOR_OPERATORS_H

#include "vector/eval.h"
#include "vector/kernels.h"

#define DM_MAX_OPERANDS 3
#define DM_VARLENA_HEADER_BYTES 4
#define DM_MAX_TEXT_BYTES ((1 << 30) - 1 - DM_VARLENA_HEADER_BYTES)

/* A strict operator's arguments, evaluated. It must raise nothing for the rows in `nulls`. */
typedef struct {
    const DmExpr *expr;
    DmVector args[DM_MAX_OPERANDS];
    const uint8_t *nulls; /* where any argument is NULL; may itself be NULL */
    uint32_t count;
    DmArena *scratch;
} DmCall;

typedef DmVector DmCompute(const DmCall *call);

/* Lists the positions at which a predicate gives `wanted`, NULL rows or not. Never raises. */
typedef uint32_t DmMatch(const DmCall *call, bool wanted, DmRow *positions);

/* As dm_eval. */
typedef DmVector DmEvaluate(const DmEvaluator *evaluator, const DmExpr *expr,
                            const DmRow *selection, uint32_t count);

/* As dm_select, for the rows where `expr` is `wanted` and not NULL. `count` is at least 1. */
typedef uint32_t DmSelect(const DmEvaluator *evaluator, const DmExpr *expr, bool wanted,
                          const DmRow *selection, uint32_t count, DmRow *kept);

/* An assisted operator's work on one value, with decimals widened. Returns false to leave it to the
 * host. */
typedef bool DmAttempt(const DmExpr *expr, const void *subject, void *result, DmArena *arena);

typedef const void *DmPrepare(const DmExpr *expr, DmArena *arena);

typedef struct {
    const char *name;
    uint32_t least_args;
    uint32_t most_args;
    bool (*types_fit)(const DmExpr *expr);
    bool (*can_fail)(const DmExpr *expr); /* of the node alone; NULL if it never does */

    /* An operator has one of these three. */
    DmCompute *compute;
    DmMatch *match;
    DmEvaluate *evaluate;

    DmSelect *select; /* optional: a filter that needs no vector of booleans */
    DmPrepare *prepare;
    DmAttempt *attempt;
    DmOutcomes outcomes; /* of a comparison */
    bool calls_host;
} DmOpMethods;

extern const DmOpMethods dm_operators[DM_OP_COUNT];

/* eval.c */
DmCall dm_call(const DmEvaluator *evaluator, const DmExpr *expr, const DmRow *selection,
               uint32_t count);
DmEvaluate dm_evaluate_column, dm_evaluate_constant, dm_evaluate_param, dm_evaluate_host,
    dm_evaluate_sort_key, dm_evaluate_single;
DmPrepare dm_prepare_constant;

/* select.c */
DmMatch dm_match; /* runs the operator's own, on each dictionary entry if that is less work */
DmSelect dm_select_where, dm_select_junction, dm_select_not, dm_select_is_null, dm_select_is_true;

/* logic.c */
DmEvaluate dm_evaluate_predicate, dm_evaluate_junction, dm_evaluate_is_null, dm_evaluate_is_true,
    dm_evaluate_distinct;
DmCompute dm_compute_not;

/* branch.c */
DmEvaluate dm_evaluate_case, dm_evaluate_coalesce, dm_evaluate_extreme;

/* compare.c, in_list.c and like.c */
DmMatch dm_match_comparison, dm_match_in, dm_match_like;
DmPrepare dm_prepare_in, dm_prepare_like;
bool dm_in_list_has_null(const DmExpr *expr);
bool dm_like_pattern_is_complete(const DmString *pattern);

/* Integers that sort as the values do, for any kind but numerics and strings. */
const int64_t *dm_ranks(const DmVector *vector, uint32_t count, DmArena *arena);

/* arithmetic.c, numeric_arithmetic.c and cast.c */
DmCompute dm_compute_arithmetic, dm_compute_numeric, dm_compute_cast;

/* a + b, a - b, a * b or -a over 64-bit integers or decimals, if the magnitudes prove that it
 * neither overflows nor meets a NaN. The result is typed as a decimal. */
bool dm_calculate_scaled(const DmCall *call, DmVector *result);

/* The decimals at a scale no smaller than their own, or NULL if some might not fit. */
const int64_t *dm_rescale(const DmVector *decimals, uint32_t scale, uint32_t count, DmArena *arena);

/* text.c */
DmCompute dm_compute_substring, dm_compute_length, dm_compute_concat, dm_compute_trim_blanks,
    dm_compute_pad_blanks;

/* text_functions.c */
DmCompute dm_compute_trim, dm_compute_position, dm_compute_starts_with, dm_compute_end,
    dm_compute_replace;
DmAttempt dm_attempt_change_case;

/* assisted.c, number_functions.c and timestamp.c */
DmEvaluate dm_evaluate_assisted;
DmAttempt dm_attempt_print, dm_attempt_parse, dm_attempt_to_float, dm_attempt_rounding,
    dm_attempt_fit_numeric, dm_attempt_date_trunc, dm_attempt_date_part, dm_attempt_add_interval;

/* regex_match.c */
DmPrepare dm_prepare_regex;
DmAttempt dm_attempt_regex_test, dm_attempt_regex_part, dm_attempt_regex_replace;

/* date.c */
DmCompute dm_compute_date_shift, dm_compute_date_difference, dm_compute_date_to_timestamp,
    dm_compute_timestamp_to_date, dm_compute_extract;

static inline bool dm_is_constant(const DmExpr *expr)
{
    return expr->op == DM_OP_CONSTANT;
}

/* One of an assisted operator's constants. */
static inline int64_t dm_setting(const DmExpr *expr, uint32_t position)
{
    return dm_arg(expr, position)->value.int64;
}

static inline bool dm_kind_is_numeric(DmKind kind)
{
    return kind == DM_DECIMAL || kind == DM_NUMERIC;
}

static inline bool dm_kind_is_integer(DmKind kind)
{
    return kind == DM_INT32 || kind == DM_INT64;
}

static inline bool dm_kind_is_float(DmKind kind)
{
    return kind == DM_FLOAT32 || kind == DM_FLOAT64;
}

/* Equality without a branch, if either string is inline. */
static inline bool dm_same_words(const DmString *a, const DmString *b)
{
    return ((a->words[0] ^ b->words[0]) | (a->words[1] ^ b->words[1])) == 0;
}

static inline bool dm_call_is_null(const DmCall *call, uint32_t row)
{
    return call->nulls && call->nulls[row];
}

static inline DmVector dm_call_result(const DmCall *call, const void *values)
{
    return (DmVector){.type = call->expr->type, .values = values, .nulls = call->nulls};
}

/* Decimals that stand in for the planned numerics. */
static inline DmVector dm_call_decimals(const DmCall *call, const int64_t *values, uint32_t scale)
{
    DmType type = {.kind = DM_DECIMAL, .scale = (uint8_t) scale};
    return (DmVector){.type = type, .values = values, .nulls = call->nulls};
}

static inline const DmNumeric *dm_as_numerics(const DmVector *vector, uint32_t count,
                                              DmArena *arena)
{
    return dm_vector_conform(vector, DM_TYPE(DM_NUMERIC), count, arena).values;
}

#endif
