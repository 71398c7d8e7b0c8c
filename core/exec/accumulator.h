/* accumulator.h: the aggregate functions, as fields in a group's row.
 *
 * A sum of numerics keeps a 64-bit part at the scale that its argument usually has, and a pointer
 * to the *rest*: whatever had another scale, was special or overflowed. A count keeps only the
 * NULLs that it met, and subtracts them from the group's rows.
 *
 * Threads: one at a time for each group. */
#ifndef DM_ACCUMULATOR_H
#define DM_ACCUMULATOR_H

#include "exec/rows.h"
#include "plan/plan.h"

typedef struct {
    DmAggregate function;
    const DmExpr *arg;
    DmType result_type;
    DmLayout *layout;
    uint32_t field;
    uint32_t second_field; /* a numeric sum's rest, or the rows that a count subtracts from */
} DmAccumulator;

/* The accumulators of a node: one for each definition, after a count of rows if any is needed. */
typedef struct {
    DM_LIST(DmAccumulator) all;
    uint32_t first_defined;
} DmAccumulators;

/* Adds their fields to `layout`. */
DmAccumulators dm_accumulators_create(const DmPlan *plan, const DmNode *node, DmLayout *layout);

/* For a zeroed row, once the layout is finished. */
void dm_accumulator_initialize(const DmAccumulator *accumulator, char *row);

/* `arena` is for what the groups keep. `one_group` says that all of `groups` are the same. */
void dm_accumulate(const DmAccumulator *accumulator, const DmVector *arg, char *const *groups,
                   uint32_t count, bool one_group, DmArena *arena, DmArena *scratch);

/* `into` may afterwards point to what `from` does. */
void dm_accumulator_combine(const DmAccumulator *accumulator, char *into, const char *from,
                            DmArena *arena);

DmVector dm_accumulator_results(const DmAccumulator *accumulator, char *const *groups,
                                uint32_t count, DmArena *scratch);

/* What the groups have taken in so far, in a form that the second adds to other groups. */
DmVector dm_accumulator_states(const DmAccumulator *accumulator, char *const *groups,
                               uint32_t count, DmArena *scratch);
void dm_accumulate_states(const DmAccumulator *accumulator, const DmVector *states,
                          char *const *groups, uint32_t count, DmArena *arena, DmArena *scratch);
DmType dm_accumulator_state_type(const DmAccumulator *accumulator);

#endif
