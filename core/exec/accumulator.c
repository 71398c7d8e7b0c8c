#include "exec/accumulator.h"

#include <math.h>

#include "base/error.h"
#include "vector/numeric.h"

typedef struct {
    DmNumeric value;
    bool is_in_scratch;
} Rest;

static DmField *field_of(const DmAccumulator *accumulator)
{
    return &accumulator->layout->fields.items[accumulator->field];
}

static DmField *second_field_of(const DmAccumulator *accumulator)
{
    return &accumulator->layout->fields.items[accumulator->second_field];
}

static Rest **rest_of(const DmAccumulator *accumulator, const char *row)
{
    return (Rest **) (row + second_field_of(accumulator)->offset);
}

static bool is_exact_sum(const DmAccumulator *accumulator)
{
    return accumulator->function == DM_SUM && accumulator->result_type.kind == DM_NUMERIC;
}

static bool is_count(DmAggregate function)
{
    return function == DM_COUNT_ROWS || function == DM_COUNT;
}

DmAccumulators dm_accumulators_create(const DmPlan *plan, const DmNode *node, DmLayout *layout)
{
    DmAccumulators accumulators = {0};
    DmAccumulator rows = {.function = DM_COUNT_ROWS, .layout = layout};
    DM_EACH (definition, node->defines) {
        if (is_count(definition->source) && accumulators.first_defined == 0) {
            rows.field = dm_layout_add(layout, DM_TYPE(DM_INT64), plan->arena);
            DM_APPEND(plan->arena, accumulators.all, rows);
            accumulators.first_defined = 1;
        }
    }
    DM_EACH (definition, node->defines) {
        DmAccumulator accumulator = {
            .function = is_count(definition->source) ? DM_COUNT : definition->source,
            .arg = definition->args.count > 0 ? definition->args.items[0] : NULL,
            .result_type = dm_column_type(plan, definition->column),
            .layout = layout,
            .second_field = rows.field,
        };
        DmType held = accumulator.result_type;
        if (is_exact_sum(&accumulator)) {
            held = (DmType){.kind = DM_DECIMAL, .scale = DM_MIN(held.scale, DM_DECIMAL_MAX_SCALE)};
            accumulator.second_field = dm_layout_add(layout, DM_TYPE(DM_INT64), plan->arena);
        }
        accumulator.field = dm_layout_add(layout, held, plan->arena);
        DM_APPEND(plan->arena, accumulators.all, accumulator);
    }
    return accumulators;
}

void dm_accumulator_initialize(const DmAccumulator *accumulator, char *row)
{
    DmField *field = field_of(accumulator);
    field->has_nulls = !is_count(accumulator->function);
    row[field->null_offset] = (char) field->has_nulls;
}

static void count_rows(uint32_t offset, char *const *groups, uint32_t count, bool one_group)
{
    if (one_group) {
        *(int64_t *) (groups[0] + offset) += count;
        return;
    }
    for (uint32_t row = 0; row < count; row++)
        ++*(int64_t *) (groups[row] + offset);
}

/* The sum may be left in `scratch`. */
static void add_to_rest(const DmAccumulator *accumulator, char *group, DmNumeric value,
                        DmArena *arena, DmArena *scratch)
{
    Rest **rest = rest_of(accumulator, group);
    if (!*rest)
        *rest = DM_NEW(arena, Rest);
    (*rest)->value = dm_numeric_add((*rest)->value, value, scratch);
    (*rest)->is_in_scratch = true;
}

/* Once for each batch, so that the sums on the way do not pile up. */
static void keep_rests(const DmAccumulator *accumulator, char *const *groups, uint32_t count,
                       DmArena *arena)
{
    for (uint32_t row = 0; row < count; row++) {
        Rest *rest = *rest_of(accumulator, groups[row]);
        if (rest && rest->is_in_scratch) {
            dm_value_keep(DM_NUMERIC, &rest->value, arena);
            rest->is_in_scratch = false;
        }
    }
}

/* Adds to the 64-bit part, unless the result would leave the range in which all values are plain.
 */
DM_INLINE bool add_narrow(char *group, uint32_t offset, uint32_t null_offset, int64_t value)
{
    const uint64_t bound = UINT64_C(1) << 62;
    uint64_t sum = *(uint64_t *) (group + offset) + (uint64_t) value;
    if (DM_UNLIKELY(((sum + bound) | ((uint64_t) value + bound)) >> 63))
        return false;
    *(uint64_t *) (group + offset) = sum;
    group[null_offset] = 0;
    return true;
}

/* The batch's total, if its values are too small for that to overflow. */
static bool total_of(const int64_t *values, uint32_t count, int64_t *total)
{
    const uint64_t bound = UINT64_C(1) << 50;
    uint64_t sum = 0;
    uint64_t magnitudes = 0;
    for (uint32_t row = 0; row < count; row++) {
        sum += (uint64_t) values[row];
        magnitudes |= (uint64_t) values[row] + bound;
    }
    *total = (int64_t) sum;
    return magnitudes < 2 * bound;
}

/* Returns the first row that needs the slow way. */
static uint32_t sum_narrow(const DmField *field, const DmVector *arg, char *const *groups,
                           uint32_t count, bool one_group)
{
    const int64_t *values = arg->values;
    const uint8_t *nulls = arg->nulls;
    uint32_t offset = field->offset;
    uint32_t null_offset = field->null_offset;
    int64_t total;
    if (one_group && !nulls && total_of(values, count, &total) &&
        add_narrow(groups[0], offset, null_offset, total))
        return count;
    for (uint32_t row = 0; row < count; row++) {
        if (!(nulls && nulls[row]) && !add_narrow(groups[row], offset, null_offset, values[row]))
            return row;
    }
    return count;
}

static DmNumeric numeric_at(const DmVector *arg, uint32_t row, DmArena *scratch)
{
    const DmValue *value = dm_vector_at(arg, row);
    if (arg->type.kind == DM_NUMERIC)
        return value->numeric;
    return arg->type.kind == DM_INT64 ? dm_numeric_from_scaled(value->int64, 0, scratch)
                                      : dm_numeric_from_decimal(value->int64, arg->type.scale);
}

static void empty_narrow_part(const DmAccumulator *accumulator, char *group, DmArena *arena,
                              DmArena *scratch)
{
    const DmField *field = field_of(accumulator);
    int64_t *sum = (int64_t *) (group + field->offset);
    if (!group[field->null_offset])
        add_to_rest(accumulator, group, dm_numeric_from_decimal(*sum, field->type.scale), arena,
                    scratch);
    *sum = 0;
}

static void sum_exactly(const DmAccumulator *accumulator, const DmVector *arg, char *const *groups,
                        uint32_t count, bool one_group, DmArena *arena, DmArena *scratch)
{
    const DmField *field = field_of(accumulator);
    bool is_narrow = arg->type.kind != DM_NUMERIC && arg->type.scale == field->type.scale;
    uint32_t first = is_narrow ? sum_narrow(field, arg, groups, count, one_group) : 0;
    for (uint32_t row = first; row < count; row++) {
        if (dm_vector_is_null(arg, row))
            continue;
        DmNumeric value = numeric_at(arg, row, scratch);
        int64_t decimal;
        uint32_t scale;
        if (dm_numeric_to_decimal(value, &decimal, &scale) && scale == field->type.scale) {
            if (add_narrow(groups[row], field->offset, field->null_offset, decimal))
                continue;
            empty_narrow_part(accumulator, groups[row], arena, scratch);
        }
        add_to_rest(accumulator, groups[row], value, arena, scratch);
    }
    keep_rests(accumulator, groups + first, count - first, arena);
}

/* A real's sum is rounded to a real at each step, which a double holds exactly. */
DM_INLINE double add_floats(DmKind kind, double a, double b)
{
    double sum = kind == DM_FLOAT32 ? (double) ((float) a + (float) b) : a + b;
    if (DM_UNLIKELY(isinf(sum)) && !isinf(a) && !isinf(b))
        dm_raise(DM_OUT_OF_RANGE, "value out of range: overflow");
    return sum;
}

/* The first value is taken as it is, so that a lone -0 keeps its sign. */
DM_INLINE void add_plain(DmKind kind, DmKind arg_kind, char *sum, char *is_empty, const void *value)
{
    if (kind == DM_FLOAT32)
        *(float *) sum = *is_empty
                             ? *(const float *) value
                             : (float) add_floats(kind, *(float *) sum, *(const float *) value);
    else if (kind == DM_FLOAT64)
        *(double *) sum = *is_empty ? *(const double *) value
                                    : add_floats(kind, *(double *) sum, *(const double *) value);
    else if (arg_kind == DM_INT32)
        *(uint64_t *) sum += (uint64_t) (int64_t) * (const int32_t *) value;
    else
        *(uint64_t *) sum += *(const uint64_t *) value;
    *is_empty = 0;
}

DM_INLINE void sum_plainly(DmKind kind, DmKind arg_kind, const DmField *field, const DmVector *arg,
                           char *const *groups, uint32_t count)
{
    const char *values = arg->values;
    const uint8_t *nulls = arg->nulls;
    uint32_t offset = field->offset;
    uint32_t null_offset = field->null_offset;
    for (uint32_t row = 0; row < count; row++) {
        char *group = groups[row];
        if (!(nulls && nulls[row]))
            add_plain(kind, arg_kind, group + offset, group + null_offset,
                      values + (size_t) row * dm_kind_bytes(arg_kind));
    }
}

DM_INLINE bool is_better(DmAggregate function, DmKind kind, const void *value, const void *held)
{
    if (function == DM_ANY_VALUE)
        return false;
    int order;
    if (kind == DM_INT32)
        order = (*(const int32_t *) value > *(const int32_t *) held) -
                (*(const int32_t *) value < *(const int32_t *) held);
    else if (kind == DM_INT64)
        order = (*(const int64_t *) value > *(const int64_t *) held) -
                (*(const int64_t *) value < *(const int64_t *) held);
    else
        order = dm_value_compare(kind, value, held);
    /* Of equal values, PostgreSQL keeps the later, which shows in 1.0 and 1.00, or 0 and -0. */
    if (order == 0)
        return kind == DM_NUMERIC || kind == DM_FLOAT32 || kind == DM_FLOAT64;
    return function == DM_MINIMUM ? order < 0 : order > 0;
}

/* Sorted input improves on every row, so a string reuses its predecessor's room if it can. */
static void replace_large(DmKind kind, DmValue *held, const DmValue *value, DmArena *arena)
{
    uint32_t length = value->string.length;
    if (kind == DM_STRING && length > DM_STRING_INLINE_BYTES && length <= held->string.length) {
        char *room = (char *) held->string.pointer;
        held->string = dm_string(memcpy(room, value->string.pointer, length), length);
    } else {
        *held = *value;
        dm_value_keep(kind, held, arena);
    }
}

DM_INLINE void keep_best(const DmAccumulator *accumulator, DmKind kind, const DmVector *arg,
                         char *const *groups, uint32_t count, DmArena *arena)
{
    uint32_t offset = field_of(accumulator)->offset;
    uint32_t null_offset = field_of(accumulator)->null_offset;
    size_t width = dm_kind_bytes(kind);
    for (uint32_t row = 0; row < count; row++) {
        const char *value = (const char *) arg->values + row * width;
        char *group = groups[row];
        if (dm_vector_is_null(arg, row) ||
            !(group[null_offset] || is_better(accumulator->function, kind, value, group + offset)))
            continue;
        if (width == sizeof(DmValue))
            replace_large(kind, (DmValue *) (group + offset), (const DmValue *) value, arena);
        else
            memcpy(group + offset, value, width);
        group[null_offset] = 0;
    }
}

/* Halves add up without overflow, so the loop needs no checks. */
static DmInt128 wide_total_of(const int64_t *values, uint32_t count)
{
    int64_t high = 0;
    uint64_t low = 0;
    for (uint32_t row = 0; row < count; row++) {
        high += values[row] >> 32;
        low += (uint32_t) values[row];
    }
    return (DmInt128) high * (INT64_C(1) << 32) + low;
}

DM_INLINE int64_t fold_integers(DmAggregate function, const void *values, bool is_narrow,
                                uint32_t count)
{
    const int32_t *narrow = values;
    const int64_t *wide = values;
    int64_t result = is_narrow ? narrow[0] : wide[0];
    int32_t narrow_result = (int32_t) result;
    for (uint32_t row = 1; row < count; row++) {
        if (function == DM_SUM)
            result += narrow[row];
        else if (is_narrow)
            narrow_result = function == DM_MINIMUM ? DM_MIN(narrow_result, narrow[row])
                                                   : DM_MAX(narrow_result, narrow[row]);
        else
            result = function == DM_MINIMUM ? DM_MIN(result, wide[row]) : DM_MAX(result, wide[row]);
    }
    return is_narrow && function != DM_SUM ? narrow_result : result;
}

/* Turns a batch for one group into a single value with the same effect, if a plain loop can. */
static bool fold(const DmAccumulator *accumulator, DmVector *arg, uint32_t count, DmValue *value,
                 DmArena *scratch)
{
    DmAggregate function = accumulator->function;
    bool is_narrow = arg->type.kind == DM_INT32;
    if (function == DM_ANY_VALUE || arg->nulls || !dm_kind_is_integral(arg->type.kind))
        return false;
    if (function == DM_SUM && is_narrow) {
        value->int64 = fold_integers(DM_SUM, arg->values, true, count);
        arg->type.kind = DM_INT64;
    } else if (function == DM_SUM) {
        if (!is_exact_sum(accumulator) || arg->type.kind != DM_INT64)
            return false;
        value->numeric = dm_numeric_from_scaled(wide_total_of(arg->values, count), 0, scratch);
        arg->type.kind = DM_NUMERIC;
    } else if (is_narrow) {
        value->int32 = (int32_t) (function == DM_MINIMUM
                                      ? fold_integers(DM_MINIMUM, arg->values, true, count)
                                      : fold_integers(DM_MAXIMUM, arg->values, true, count));
    } else {
        value->int64 = function == DM_MINIMUM
                           ? fold_integers(DM_MINIMUM, arg->values, false, count)
                           : fold_integers(DM_MAXIMUM, arg->values, false, count);
    }
    *arg = (DmVector){.type = arg->type, .values = value};
    return true;
}

void dm_accumulate(const DmAccumulator *accumulator, const DmVector *arg, char *const *groups,
                   uint32_t count, bool one_group, DmArena *arena, DmArena *scratch)
{
    const DmField *field = field_of(accumulator);
    DmKind kind = field->type.kind;
    DmValue value;
    DmVector folded;
    if (one_group && count > 1 && !is_count(accumulator->function)) {
        folded = *arg;
        count = fold(accumulator, &folded, count, &value, scratch) ? 1 : count;
        arg = &folded;
    }
    if (accumulator->function == DM_COUNT_ROWS) {
        count_rows(field->offset, groups, count, one_group);
    } else if (accumulator->function == DM_COUNT) {
        for (uint32_t row = 0; arg->nulls && row < count; row++)
            *(int64_t *) (groups[row] + field->offset) += arg->nulls[row];
    } else if (is_exact_sum(accumulator)) {
        sum_exactly(accumulator, arg, groups, count, one_group, arena, scratch);
    } else if (accumulator->function == DM_SUM) {
        if (arg->type.kind == DM_INT32)
            sum_plainly(DM_INT64, DM_INT32, field, arg, groups, count);
        else if (kind == DM_FLOAT64)
            sum_plainly(DM_FLOAT64, DM_FLOAT64, field, arg, groups, count);
        else
            sum_plainly(kind, kind, field, arg, groups, count);
    } else if (kind == DM_INT32) {
        keep_best(accumulator, DM_INT32, arg, groups, count, arena);
    } else if (kind == DM_INT64 || kind == DM_DECIMAL) {
        keep_best(accumulator, DM_INT64, arg, groups, count, arena);
    } else {
        DmVector values = dm_vector_conform(arg, field->type, count, scratch);
        keep_best(accumulator, kind, &values, groups, count, arena);
    }
}

void dm_accumulator_combine(const DmAccumulator *accumulator, char *into, const char *from,
                            DmArena *arena)
{
    const DmField *field = field_of(accumulator);
    DmKind kind = field->type.kind;
    const char *value = from + field->offset;
    if (is_exact_sum(accumulator) && *rest_of(accumulator, from))
        add_to_rest(accumulator, into, (*rest_of(accumulator, from))->value, arena, arena);
    if (from[field->null_offset])
        return;
    if (is_exact_sum(accumulator)) {
        int64_t sum = *(const int64_t *) value;
        if (!add_narrow(into, field->offset, field->null_offset, sum))
            add_to_rest(accumulator, into, dm_numeric_from_decimal(sum, field->type.scale), arena,
                        arena);
    } else if (accumulator->function == DM_SUM || is_count(accumulator->function)) {
        add_plain(kind, kind, into + field->offset, into + field->null_offset, value);
    } else if (into[field->null_offset] ||
               is_better(accumulator->function, kind, value, into + field->offset)) {
        memcpy(into + field->offset, value, dm_kind_bytes(kind));
        into[field->null_offset] = 0;
    }
}

static DmVector add_rests(const DmAccumulator *accumulator, const DmVector *narrow,
                          char *const *groups, uint32_t count, DmArena *scratch)
{
    DmNumeric *sums = DM_NEW_ARRAY(scratch, DmNumeric, count);
    uint8_t *nulls = DM_ARRAY(scratch, uint8_t, count);
    for (uint32_t row = 0; row < count; row++) {
        const Rest *rest = *rest_of(accumulator, groups[row]);
        if (!narrow->nulls[row])
            sums[row] = numeric_at(narrow, row, scratch);
        if (rest)
            sums[row] = dm_numeric_add(sums[row], rest->value, scratch);
        nulls[row] = narrow->nulls[row] && !rest;
    }
    return (DmVector){.type = accumulator->result_type, .values = sums, .nulls = nulls};
}

DmVector dm_accumulator_results(const DmAccumulator *accumulator, char *const *groups,
                                uint32_t count, DmArena *scratch)
{
    DmVector results = dm_rows_load(field_of(accumulator), groups, count, scratch);
    if (accumulator->function == DM_COUNT) {
        int64_t *counts = (int64_t *) results.values;
        uint32_t rows_offset = second_field_of(accumulator)->offset;
        for (uint32_t row = 0; row < count; row++)
            counts[row] = *(const int64_t *) (groups[row] + rows_offset) - counts[row];
    }
    for (uint32_t row = 0; is_exact_sum(accumulator) && row < count; row++) {
        if (*rest_of(accumulator, groups[row])) {
            results = add_rests(accumulator, &results, groups, count, scratch);
            break;
        }
    }
    if (results.nulls && !memchr(results.nulls, 1, count))
        results.nulls = NULL;
    return results;
}

DmType dm_accumulator_state_type(const DmAccumulator *accumulator)
{
    return is_count(accumulator->function) ? DM_TYPE(DM_INT64) : accumulator->result_type;
}

DmVector dm_accumulator_states(const DmAccumulator *accumulator, char *const *groups,
                               uint32_t count, DmArena *scratch)
{
    return is_count(accumulator->function)
               ? dm_rows_load(field_of(accumulator), groups, count, scratch)
               : dm_accumulator_results(accumulator, groups, count, scratch);
}

void dm_accumulate_states(const DmAccumulator *accumulator, const DmVector *states,
                          char *const *groups, uint32_t count, DmArena *arena, DmArena *scratch)
{
    if (is_count(accumulator->function))
        sum_plainly(DM_INT64, DM_INT64, field_of(accumulator), states, groups, count);
    else
        dm_accumulate(accumulator, states, groups, count, false, arena, scratch);
}
