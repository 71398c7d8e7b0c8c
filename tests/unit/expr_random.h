/* expr_random.h: seeded expressions of every operator, and values to run them on. */
#ifndef EXPR_RANDOM_H
#define EXPR_RANDOM_H

#include "plan/exprs.h"
#include "stripe_fixture.h"
#include "vector/eval.h"

static inline DmValue random_constant(DmKind kind, uint64_t *seed, DmArena *arena)
{
    static const char *const texts[] = {
        "", "a", " é ", "%a_b\\%%", "-12.50", "^(a|b)+", "[^a-c]?\\d", "(.*)s{1,3}$", "<\\1>"};
    const char *text = texts[next_random(seed) % DM_LENGTH(texts)];
    int64_t integer = (int64_t) (next_random(seed) % 12);
    if (kind == DM_STRING)
        return (DmValue){.string = dm_string(text, (uint32_t) strlen(text))};
    if (kind == DM_FLOAT32)
        return (DmValue){.float32 = (float) integer / 4};
    if (kind == DM_FLOAT64)
        return (DmValue){.float64 = (double) integer / 4};
    return make_value(kind, ANY_BITS, integer, arena);
}

static inline DmExpr *random_leaf(DmPlan *plan, DmKind kind, bool is_constant, uint64_t *seed)
{
    DmType type = {.kind = kind, .scale = kind == DM_DECIMAL ? 2 : 0};
    if (!is_constant)
        return dm_expr_column(plan, dm_plan_add_column(plan, type, NULL));
    DmExpr *constant = dm_expr_create(plan, DM_OP_CONSTANT, type, NULL, NULL);
    constant->value = random_constant(kind, seed, plan->arena);
    return constant;
}

/* Searches the signatures for one that fits: a result, two arguments, and a kind for any more. */
static inline DmExpr *random_call(DmPlan *plan, DmOp op, uint64_t *seed)
{
    enum { KINDS = DM_KIND_COUNT, MOST_ARGS = 4, STRIDE = 7919 };
    DmExpr leaves[KINDS];
    DmExpr *args[MOST_ARGS];
    for (DmKind kind = 0; kind < DM_KIND_COUNT; kind++)
        leaves[kind] = *random_leaf(plan, kind, true, seed);
    DmExpr call = {.op = op, .args.items = args};
    for (uint64_t signature = next_random(seed) % UINT32_MAX;; signature += STRIDE) {
        uint64_t digits = signature;
        call.type = leaves[digits % KINDS].type;
        for (int at = 0; at < MOST_ARGS; at++)
            args[at] = at < 3 ? &leaves[(digits /= KINDS) % KINDS] : args[2];
        call.args.count = 1 + digits / KINDS % MOST_ARGS;
        if (dm_expr_is_well_formed(&call))
            break;
    }
    for (uint32_t at = 0; at < call.args.count; at++) {
        DmExpr *fitting = args[at];
        args[at] = random_leaf(plan, fitting->type.kind, at > 0 && next_random(seed) % 2, seed);
        if (!dm_expr_is_well_formed(&call))
            args[at] = dm_copy(plan->arena, fitting, sizeof *fitting);
    }
    call.args.items = dm_copy(plan->arena, args, sizeof args);
    return dm_copy(plan->arena, &call, sizeof call);
}

/* Texts are UTF-8, as the operators may assume. */
static inline DmVector random_values(DmType type, uint32_t rows, uint64_t *seed, DmArena *arena)
{
    Shape shape = type.kind == DM_STRING ? NARROW : next_random(seed) % SHAPE_COUNT;
    NullPattern pattern = next_random(seed) % 2 ? NO_NULLS : HALF_NULLS;
    DmVector values = make_column(type.kind, shape, pattern, rows, seed, arena);
    values.type = type;
    return next_random(seed) % 2 ? values : dm_vector_narrow(&values, rows, arena);
}

static inline DmVector answer_with_nulls(void *context, const DmExpr *expr, const DmVector *args,
                                         uint32_t count, DmArena *scratch)
{
    return dm_vector_repeat(expr->type, NULL, count, scratch);
}

#endif
