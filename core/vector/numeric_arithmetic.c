/* numeric_arithmetic.c: arithmetic over vectors of decimals and numerics.
 *
 * A batch is first tried as 64-bit integers. If the magnitudes that the kernel saw do not prove the
 * result exact, it is done again, row by row, on DmNumerics. */
#include "vector/numeric_layout.h"
#include "vector/operators.h"

/* No less than any magnitude that went into `bits`; at least DM_DECIMAL_NAN if a NaN did. */
static DmUint128 bound_of(uint64_t bits)
{
    return (DmUint128) bits + 1;
}

static const int64_t *multiply_add(const int64_t *values, DmInt128 factor, DmInt128 addend,
                                   uint32_t count, DmArena *arena)
{
    if (!dm_is_decimal(factor) || !dm_is_decimal(addend))
        return NULL;
    int64_t *results = DM_ARRAY(arena, int64_t, count);
    uint64_t bits =
        dm_kernels()->multiply_add(values, (int64_t) factor, (int64_t) addend, count, results);
    /* Not even a factor of 0 may hide a NaN. */
    DmUint128 bound = bound_of(bits) * DM_MAX(dm_magnitude(factor), 1) + dm_magnitude(addend);
    return bound < DM_DECIMAL_NAN ? results : NULL;
}

const int64_t *dm_rescale(const DmVector *decimals, uint32_t scale, uint32_t count, DmArena *arena)
{
    if (scale == decimals->type.scale)
        return decimals->values;
    return multiply_add(decimals->values, dm_powers_of_ten[scale - decimals->type.scale], 0, count,
                        arena);
}

static uint32_t scale_of(const DmVector *vector)
{
    return vector->type.kind == DM_DECIMAL ? vector->type.scale : 0;
}

/* Rescales both operands within the one loop. `side` is the constant's. */
static const int64_t *calculate_with_constant(const DmCall *call, uint32_t side, uint32_t scale)
{
    const DmVector *variable = &call->args[!side];
    DmInt128 constant = *(const int64_t *) call->args[side].values;
    if (call->expr->op == DM_OP_MULTIPLY)
        return multiply_add(variable->values, constant, 0, call->count, call->scratch);
    DmInt128 factor = dm_powers_of_ten[scale - scale_of(variable)];
    DmInt128 addend = constant * dm_powers_of_ten[scale - scale_of(&call->args[side])];
    if (call->expr->op == DM_OP_SUBTRACT && side == 0)
        factor = -factor;
    if (call->expr->op == DM_OP_SUBTRACT && side == 1)
        addend = -addend;
    return multiply_add(variable->values, factor, addend, call->count, call->scratch);
}

static const int64_t *calculate_pairs(const DmCall *call, uint32_t scale)
{
    const int64_t *a = call->args[0].values;
    const int64_t *b = call->args[1].values;
    int64_t *results = DM_ARRAY(call->scratch, int64_t, call->count);
    if (call->expr->op == DM_OP_MULTIPLY) {
        DmMagnitudes seen = dm_kernels()->multiply(a, b, call->count, results);
        return bound_of(seen.a) * bound_of(seen.b) < DM_DECIMAL_NAN ? results : NULL;
    }
    if (scale > 0) {
        a = dm_rescale(&call->args[0], scale, call->count, call->scratch);
        b = dm_rescale(&call->args[1], scale, call->count, call->scratch);
    }
    if (!a || !b)
        return NULL;
    DmArithmeticKernel kernel =
        call->expr->op == DM_OP_ADD ? dm_kernels()->add : dm_kernels()->subtract;
    DmMagnitudes seen = kernel(a, b, call->count, results);
    return bound_of(seen.a) + bound_of(seen.b) < DM_DECIMAL_NAN ? results : NULL;
}

bool dm_calculate_scaled(const DmCall *call, DmVector *result)
{
    DmOp op = call->expr->op;
    uint32_t a_scale = scale_of(&call->args[0]);
    uint32_t b_scale = scale_of(&call->args[1]);
    uint32_t scale = op == DM_OP_MULTIPLY ? a_scale + b_scale : DM_MAX(a_scale, b_scale);
    const int64_t *values;
    if (op == DM_OP_NEGATE)
        values = multiply_add(call->args[0].values, -1, 0, call->count, call->scratch);
    else if ((op != DM_OP_ADD && op != DM_OP_SUBTRACT && op != DM_OP_MULTIPLY) ||
             scale > DM_DECIMAL_MAX_SCALE)
        values = NULL;
    else if (dm_is_constant(dm_arg(call->expr, 0)) || dm_is_constant(dm_arg(call->expr, 1)))
        values = calculate_with_constant(call, dm_is_constant(dm_arg(call->expr, 1)), scale);
    else
        values = calculate_pairs(call, scale);
    *result = dm_call_decimals(call, values, scale);
    return values != NULL;
}

static DmNumeric calculate_row(const DmCall *call, const DmNumeric *a, const DmNumeric *b,
                               uint32_t row)
{
    switch (call->expr->op) {
    case DM_OP_ADD:
        return dm_numeric_add(a[row], b[row], call->scratch);
    case DM_OP_SUBTRACT:
        return dm_numeric_subtract(a[row], b[row], call->scratch);
    case DM_OP_MULTIPLY:
        return dm_numeric_multiply(a[row], b[row], call->scratch);
    case DM_OP_DIVIDE:
        return dm_numeric_divide(a[row], b[row], call->scratch);
    case DM_OP_MODULO:
        return dm_numeric_modulo(a[row], b[row], call->scratch);
    case DM_OP_NEGATE:
        return dm_numeric_negate(a[row], call->scratch);
    case DM_OP_ABS:
        return dm_numeric_abs(a[row], call->scratch);
    default:
        return dm_numeric_round(a[row], ((const int32_t *) call->args[1].values)[row],
                                call->scratch);
    }
}

static bool calculate_as_decimals(DmCall call, DmVector *result)
{
    DmOp op = call.expr->op;
    if (op == DM_OP_DIVIDE || op == DM_OP_MODULO || op == DM_OP_ABS || op == DM_OP_ROUND)
        return false;
    for (uint32_t i = 0; i < call.expr->args.count; i++) {
        call.args[i] = dm_vector_narrow(&call.args[i], call.count, call.scratch);
        if (call.args[i].type.kind != DM_DECIMAL)
            return false;
    }
    return dm_calculate_scaled(&call, result);
}

DmVector dm_compute_numeric(const DmCall *call)
{
    DmVector result;
    if (calculate_as_decimals(*call, &result))
        return result;
    const DmNumeric *a = dm_as_numerics(&call->args[0], call->count, call->scratch);
    const DmNumeric *b = dm_kind_is_numeric(call->args[1].type.kind)
                             ? dm_as_numerics(&call->args[1], call->count, call->scratch)
                             : a;
    DmNumeric *values = DM_ARRAY(call->scratch, DmNumeric, call->count);
    for (uint32_t row = 0; row < call->count; row++)
        values[row] = dm_call_is_null(call, row) ? dm_small(0, 0) : calculate_row(call, a, b, row);
    result = dm_call_result(call, values);
    return dm_vector_narrow(&result, call->count, call->scratch);
}
