#include "postgres.h"

#include "txn/states.h"

/* A blank cell is illegal. Every state in which an error can be raised has a way out on abort. */
static const struct {
    const char *name;
    DamsonState next[DAMSON_EVENT_COUNT];
} states[DAMSON_STATE_COUNT] = {
    [DAMSON_ACTIVE] = {"active",
                       {[DAMSON_ON_TWO_PHASES] = DAMSON_PREPARING,
                        [DAMSON_ON_ONE_PHASE] = DAMSON_DELEGATING,
                        [DAMSON_ON_COMMIT] = DAMSON_ACTIVE,
                        [DAMSON_ON_ABORT] = DAMSON_ACTIVE}},
    [DAMSON_PREPARING] =
        {"preparing",
         {[DAMSON_ON_SUCCESS] = DAMSON_PREPARED, [DAMSON_ON_ABORT] = DAMSON_ROLLING_BACK}},
    [DAMSON_PREPARED] =
        {"prepared",
         {[DAMSON_ON_COMMIT] = DAMSON_COMMITTING, [DAMSON_ON_ABORT] = DAMSON_ROLLING_BACK}},
    [DAMSON_COMMITTING] = {"committing", {[DAMSON_ON_DONE] = DAMSON_ACTIVE}},
    [DAMSON_ROLLING_BACK] = {"rolling back", {[DAMSON_ON_DONE] = DAMSON_ACTIVE}},
    /* In these two an abort comes only as the session ends. */
    [DAMSON_DELEGATING] = {"delegating",
                           {[DAMSON_ON_SUCCESS] = DAMSON_DELEGATED,
                            [DAMSON_ON_REFUSAL] = DAMSON_ACTIVE,
                            [DAMSON_ON_ABORT] = DAMSON_ACTIVE}},
    [DAMSON_DELEGATED] = {"delegated",
                          {[DAMSON_ON_COMMIT] = DAMSON_ACTIVE, [DAMSON_ON_ABORT] = DAMSON_ACTIVE}},

    /* A write that failed in a savepoint leaves an idle part that has to enlist. */
    [DAMSON_PART_IDLE] = {"idle",
                          {[DAMSON_ON_WRITE] = DAMSON_PART_WRITING,
                           [DAMSON_ON_TWO_PHASES] = DAMSON_PART_PREPARING,
                           [DAMSON_ON_ONE_PHASE] = DAMSON_PART_COMMITTING,
                           [DAMSON_ON_VERDICT] = DAMSON_PART_FINISHING,
                           [DAMSON_ON_COMMIT] = DAMSON_PART_IDLE,
                           [DAMSON_ON_ABORT] = DAMSON_PART_IDLE}},
    [DAMSON_PART_WRITING] = {"writing",
                             {[DAMSON_ON_WRITE] = DAMSON_PART_WRITING,
                              [DAMSON_ON_TWO_PHASES] = DAMSON_PART_PREPARING,
                              [DAMSON_ON_ONE_PHASE] = DAMSON_PART_COMMITTING,
                              [DAMSON_ON_ABORT] = DAMSON_PART_IDLE}},
    [DAMSON_PART_PREPARING] =
        {"preparing",
         {[DAMSON_ON_SUCCESS] = DAMSON_PART_PREPARED, [DAMSON_ON_ABORT] = DAMSON_PART_IDLE}},
    [DAMSON_PART_PREPARED] = {"prepared", {[DAMSON_ON_DONE] = DAMSON_PART_IDLE}},
    [DAMSON_PART_FINISHING] =
        {"finishing",
         {[DAMSON_ON_COMMIT] = DAMSON_PART_FINISHED, [DAMSON_ON_ABORT] = DAMSON_PART_IDLE}},
    [DAMSON_PART_FINISHED] = {"finished", {[DAMSON_ON_DONE] = DAMSON_PART_IDLE}},
    [DAMSON_PART_COMMITTING] =
        {"committing",
         {[DAMSON_ON_COMMIT] = DAMSON_PART_COMMITTED, [DAMSON_ON_ABORT] = DAMSON_PART_IDLE}},
    [DAMSON_PART_COMMITTED] = {"committed", {[DAMSON_ON_DONE] = DAMSON_PART_IDLE}},
};

const char *damson_state_name(DamsonState state)
{
    return states[state].name;
}

DamsonState damson_next_state(DamsonState state, DamsonEvent event)
{
    if (states[state].next[event] == DAMSON_ILLEGAL_STATE)
        elog(ERROR, "event %d is illegal in a transaction that is %s", event, states[state].name);
    return states[state].next[event];
}
