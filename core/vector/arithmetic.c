/* arithmetic.c: arithmetic over vectors of integers and floats.
 *
 * The common operators run a loop without branches that only notes whether some row looks wrong.
 * A second loop then finds out whether that row is NULL, and which error it deserves. */
#include <math.h>

#include "vector/machine_numbers.h"
#include "vector/operators.h"

/* Returns whether the result fits in 64 bits. A divisor is not 0. */
DM_INLINE bool calculate_integer(DmOp op, int64_t a, int64_t b, int64_t *result)
{
    switch (op) {
    case DM_OP_ADD:
        return !__builtin_add_overflow(a, b, result);
    case DM_OP_SUBTRACT:
        return !__builtin_sub_overflow(a, b, result);
    case DM_OP_MULTIPLY:
        return !__builtin_mul_overflow(a, b, result);
    case DM_OP_DIVIDE:
        if (b == -1)
            return !__builtin_sub_overflow(0, a, result);
        *result = (a | b) >> 32 == 0 ? (uint32_t) a / (uint32_t) b : a / b; /* 32 bits are faster */
        return true;
    case DM_OP_MODULO:
        *result = (a | b) >> 32 == 0 ? (uint32_t) a % (uint32_t) b : b == -1 ? 0 : a % b;
        return true;
    default:
        return !__builtin_mul_overflow(a, op == DM_OP_ABS && a >= 0 ? 1 : -1, result);
    }
}

static const void *second_operand(const DmCall *call)
{
    return call->args[call->expr->args.count - 1].values;
}

DM_INLINE DmVector checked_integers(const DmCall *call, DmKind kind)
{
    DmOp op = call->expr->op;
    const void *a = call->args[0].values;
    const void *b = second_operand(call);
    void *results = dm_alloc_zero(call->scratch, (size_t) call->count * dm_kind_bytes(kind));
    for (uint32_t row = 0; row < call->count; row++) {
        int64_t y = dm_load_integer(kind, b, row);
        int64_t result;
        if (dm_call_is_null(call, row))
            continue;
        if (y == 0 && (op == DM_OP_DIVIDE || op == DM_OP_MODULO))
            dm_raise(DM_DIVISION_BY_ZERO, "division by zero");
        if (!calculate_integer(op, dm_load_integer(kind, a, row), y, &result) ||
            (kind == DM_INT32 && result != (int32_t) result))
            dm_raise(DM_OUT_OF_RANGE, "%s out of range", dm_integer_name(kind));
        dm_store_integer(kind, results, row, result);
    }
    return dm_call_result(call, results);
}

DM_INLINE DmVector int32_by(const DmCall *call, DmOp op)
{
    const int32_t *a = call->args[0].values;
    const int32_t *b = call->args[1].values;
    int32_t *restrict results = DM_ARRAY(call->scratch, int32_t, call->count);
    uint64_t overflows = 0;
    for (uint32_t row = 0, count = call->count; row < count; row++) {
        int64_t x = a[row];
        int64_t result = op == DM_OP_ADD        ? x + b[row]
                         : op == DM_OP_SUBTRACT ? x - b[row]
                                                : x * b[row];
        overflows |= (uint64_t) (result - INT32_MIN);
        results[row] = (int32_t) result;
    }
    return overflows >> 32 ? checked_integers(call, DM_INT32) : dm_call_result(call, results);
}

static DmVector compute_int32(const DmCall *call)
{
    switch (call->expr->op) {
    case DM_OP_ADD:
        return int32_by(call, DM_OP_ADD);
    case DM_OP_SUBTRACT:
        return int32_by(call, DM_OP_SUBTRACT);
    case DM_OP_MULTIPLY:
        return int32_by(call, DM_OP_MULTIPLY);
    default:
        return checked_integers(call, DM_INT32);
    }
}

static DmVector compute_int64(const DmCall *call)
{
    DmVector result;
    if (dm_calculate_scaled(call, &result))
        return dm_call_result(call, result.values);
    return checked_integers(call, DM_INT64);
}

/* A double has over twice the digits of a float, so rounding twice gives the float result. */
DM_INLINE double calculate_float(DmOp op, double a, double b)
{
    switch (op) {
    case DM_OP_ADD:
        return a + b;
    case DM_OP_SUBTRACT:
        return a - b;
    case DM_OP_MULTIPLY:
        return a * b;
    case DM_OP_DIVIDE:
        return a / b;
    case DM_OP_NEGATE:
        return -a;
    default:
        return fabs(a);
    }
}

DM_INLINE bool is_nonzero_product(DmOp op, double a, double b)
{
    return (a != 0) & ((op == DM_OP_MULTIPLY && b != 0) | (op == DM_OP_DIVIDE && !isinf(b)));
}

static void check_floats(const DmCall *call, const void *results)
{
    DmOp op = call->expr->op;
    DmKind kind = call->expr->type.kind;
    for (uint32_t row = 0; row < call->count; row++) {
        double a = dm_load_float(kind, call->args[0].values, row);
        double b = dm_load_float(kind, second_operand(call), row);
        if (dm_call_is_null(call, row))
            continue;
        if (op == DM_OP_DIVIDE && b == 0 && !isnan(a))
            dm_raise(DM_DIVISION_BY_ZERO, "division by zero");
        dm_check_float(dm_load_float(kind, results, row), !isinf(a) && !isinf(b),
                       is_nonzero_product(op, a, b) && call->expr->id != DM_MAY_UNDERFLOW);
    }
}

DM_INLINE DmVector floats_by(const DmCall *call, DmKind kind, DmOp op)
{
    const void *a = call->args[0].values;
    const void *b = second_operand(call);
    void *restrict results = dm_alloc(call->scratch, (size_t) call->count * dm_kind_bytes(kind));
    bool suspect = false;
    for (uint32_t row = 0, count = call->count; row < count; row++) {
        double x = dm_load_float(kind, a, row);
        double y = dm_load_float(kind, b, row);
        double result = dm_store_float(kind, results, row, calculate_float(op, x, y));
        suspect |= (isfinite(result) == 0) | ((result == 0) & is_nonzero_product(op, x, y));
    }
    if (suspect)
        check_floats(call, results);
    return dm_call_result(call, results);
}

DM_INLINE DmVector compute_floats(const DmCall *call, DmKind kind)
{
    switch (call->expr->op) {
    case DM_OP_ADD:
        return floats_by(call, kind, DM_OP_ADD);
    case DM_OP_SUBTRACT:
        return floats_by(call, kind, DM_OP_SUBTRACT);
    case DM_OP_MULTIPLY:
        return floats_by(call, kind, DM_OP_MULTIPLY);
    default:
        return floats_by(call, kind, call->expr->op);
    }
}

DmVector dm_compute_arithmetic(const DmCall *call)
{
    switch (call->expr->type.kind) {
    case DM_INT32:
        return compute_int32(call);
    case DM_INT64:
        return compute_int64(call);
    case DM_FLOAT32:
        return compute_floats(call, DM_FLOAT32);
    case DM_FLOAT64:
        return compute_floats(call, DM_FLOAT64);
    default:
        return dm_compute_numeric(call);
    }
}
