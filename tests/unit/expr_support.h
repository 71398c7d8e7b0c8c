/* expr_support.h: building values and expressions in tests. Everything lives in `arena`. */
#ifndef EXPR_SUPPORT_H
#define EXPR_SUPPORT_H

#include "check.h"
#include "vector/eval.h"
#include "vector/numeric.h"

static DmArena arena;

/* As PostgreSQL reads a numeric: "-1.50", "1e-300", "NaN". */
static inline DmNumeric parse_numeric(const char *text)
{
    if (text[0] == 'N' || strchr(text, 'I'))
        return dm_numeric_special(text[0] == 'N'   ? DM_NAN
                                  : text[0] == '-' ? DM_MINUS_INFINITY
                                                   : DM_PLUS_INFINITY);
    DmDigits digits = {.negative = text[0] == '-'};
    text += digits.negative;
    int32_t length = (int32_t) strcspn(text, "e");
    int32_t whole_length = (int32_t) strcspn(text, ".e");
    int32_t exponent = text[length] ? (int32_t) strtol(text + length + 1, NULL, 10) : 0;
    int32_t place = whole_length - 1 + exponent;
    int16_t *groups = DM_NEW_ARRAY(&arena, int16_t, length / 4 + 2);
    digits.weight = place >> 2;
    for (int32_t i = 0; i < length; i++) {
        static const int16_t powers[] = {1, 10, 100, 1000};
        if (text[i] == '.')
            continue;
        digits.count = (uint32_t) (digits.weight - (place >> 2) + 1);
        int16_t *group = &groups[digits.count - 1];
        *group = (int16_t) (*group + (text[i] - '0') * powers[place-- & 3]);
    }
    digits.scale = DM_MAX(-place - 1, 0);
    digits.digits = groups;
    return dm_numeric_from_digits(&digits, &arena);
}

/* Equal, and printed alike: with one scale, or one sign of zero. */
static inline bool identical(DmKind kind, const void *a, const void *b)
{
    if (dm_value_compare(kind, a, b) != 0)
        return false;
    const DmValue x = *(DmValue *) memcpy(DM_NEW(&arena, DmValue), a, dm_kind_bytes(kind));
    const DmValue y = *(DmValue *) memcpy(DM_NEW(&arena, DmValue), b, dm_kind_bytes(kind));
    if (kind == DM_NUMERIC)
        return dm_numeric_to_digits(x.numeric, &arena).scale ==
               dm_numeric_to_digits(y.numeric, &arena).scale;
    if (kind == DM_FLOAT32 || kind == DM_FLOAT64)
        return x.int64 == y.int64 ||
               (kind == DM_FLOAT32 ? __builtin_isnan(x.float32) : __builtin_isnan(x.float64));
    return true;
}

static inline DmExpr *node(DmOp op, DmKind kind, DmExpr *a, DmExpr *b)
{
    DmExpr *expr = DM_NEW(&arena, DmExpr);
    *expr = (DmExpr){.op = op, .type = DM_TYPE(kind)};
    if (a)
        DM_APPEND(&arena, expr->args, a);
    if (b)
        DM_APPEND(&arena, expr->args, b);
    return expr;
}

/* NULL if `value` is. */
static inline DmExpr *constant(DmType type, const void *value)
{
    DmExpr *expr = node(DM_OP_CONSTANT, type.kind, NULL, NULL);
    expr->type = type;
    expr->is_null = !value;
    if (value)
        memcpy(&expr->value, value, dm_kind_bytes(type.kind));
    return expr;
}

static inline DmExpr *column(DmType type, DmColumn id)
{
    DmExpr *expr = node(DM_OP_COLUMN, type.kind, NULL, NULL);
    expr->type = type;
    expr->id = id;
    return expr;
}

#endif
