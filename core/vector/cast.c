/* cast.c: casts between numbers. */
#include <math.h>

#include "vector/machine_numbers.h"
#include "vector/numeric_layout.h"
#include "vector/operators.h"

/* The values from -greatest - 1 to `greatest`. */
typedef struct {
    int64_t greatest;
    const char *name;
} IntegerType;

static IntegerType target_of(const DmExpr *expr)
{
    if (expr->op == DM_OP_CHECK_SMALLINT)
        return (IntegerType){INT16_MAX, "smallint"};
    DmKind kind = expr->type.kind;
    return (IntegerType){kind == DM_INT32 ? INT32_MAX : INT64_MAX, dm_integer_name(kind)};
}

/* Halves go to the even neighbour. */
static const int64_t *round_floats(const DmCall *call, IntegerType target)
{
    int64_t *integers = DM_NEW_ARRAY(call->scratch, int64_t, call->count);
    double least = (double) (-target.greatest - 1);
    for (uint32_t row = 0; row < call->count; row++) {
        double whole = rint(dm_load_float(call->args[0].type.kind, call->args[0].values, row));
        if (whole >= least && whole < -least)
            integers[row] = (int64_t) whole;
        else if (!dm_call_is_null(call, row))
            dm_raise(DM_OUT_OF_RANGE, "%s out of range", target.name);
    }
    return integers;
}

static const int64_t *round_numerics(const DmCall *call, IntegerType target)
{
    const DmNumeric *numerics = dm_as_numerics(&call->args[0], call->count, call->scratch);
    int64_t *integers = DM_NEW_ARRAY(call->scratch, int64_t, call->count);
    for (uint32_t row = 0; row < call->count; row++)
        if (!dm_call_is_null(call, row))
            integers[row] =
                dm_numeric_to_integer(numerics[row], target.greatest, target.name, call->scratch);
    return integers;
}

static DmVector cast_to_integer(const DmCall *call)
{
    IntegerType target = target_of(call->expr);
    DmKind source = call->args[0].type.kind;
    const int64_t *integers = dm_kind_is_float(source) ? round_floats(call, target)
                              : dm_kind_is_numeric(source)
                                  ? round_numerics(call, target)
                                  : dm_ranks(&call->args[0], call->count, call->scratch);
    if (call->expr->type.kind == DM_INT64)
        return dm_call_result(call, integers);
    int32_t *results = DM_ARRAY(call->scratch, int32_t, call->count);
    for (uint32_t row = 0, count = call->count; row < count; row++) {
        if ((integers[row] > target.greatest || integers[row] < -target.greatest - 1) &&
            !dm_call_is_null(call, row))
            dm_raise(DM_OUT_OF_RANGE, "%s out of range", target.name);
        results[row] = (int32_t) integers[row];
    }
    return dm_call_result(call, results);
}

static DmVector cast_to_float(const DmCall *call)
{
    DmKind source = call->args[0].type.kind;
    DmKind kind = call->expr->type.kind;
    const void *values = call->args[0].values;
    uint32_t count = call->count;
    void *results = dm_alloc(call->scratch, (size_t) count * dm_kind_bytes(kind));
    for (uint32_t row = 0; dm_kind_is_integer(source) && row < count; row++) {
        /* By way of a double, a bigint would be rounded twice. */
        int64_t integer = dm_load_integer(source, values, row);
        dm_store_float(kind, results, row, kind == DM_FLOAT32 ? (float) integer : (double) integer);
    }
    for (uint32_t row = 0; dm_kind_is_float(source) && row < count; row++) {
        double value = dm_load_float(source, values, row);
        double result = dm_store_float(kind, results, row, value);
        if (kind == DM_FLOAT32 && !dm_call_is_null(call, row))
            dm_check_float(result, !isinf(value), value != 0);
    }
    return dm_call_result(call, results);
}

static DmVector cast_to_numeric(const DmCall *call)
{
    if (dm_kind_is_numeric(call->args[0].type.kind))
        return call->args[0];
    const int64_t *integers = dm_ranks(&call->args[0], call->count, call->scratch);
    bool are_decimals = true;
    for (uint32_t row = 0; call->args[0].type.kind == DM_INT64 && row < call->count; row++)
        are_decimals &= integers[row] != INT64_MIN && integers[row] != DM_DECIMAL_NAN;
    if (are_decimals)
        return dm_call_decimals(call, integers, 0);
    DmNumeric *numerics = DM_ARRAY(call->scratch, DmNumeric, call->count);
    for (uint32_t row = 0; row < call->count; row++)
        numerics[row] = dm_small(integers[row], 0);
    return dm_call_result(call, numerics);
}

DmVector dm_compute_cast(const DmCall *call)
{
    DmType type = call->expr->type;
    if (call->expr->op == DM_OP_CAST && type.kind == call->args[0].type.kind)
        return dm_vector_conform(&call->args[0], type, call->count, call->scratch);
    if (dm_kind_is_integer(type.kind))
        return cast_to_integer(call);
    return dm_kind_is_float(type.kind) ? cast_to_float(call) : cast_to_numeric(call);
}
