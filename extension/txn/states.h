/* states.h: the two state machines of a commit. README.md says what happens in each state. */
#ifndef DAMSON_STATES_H
#define DAMSON_STATES_H

typedef enum {
    DAMSON_ILLEGAL_STATE,
    /* The coordinator's. */
    DAMSON_ACTIVE,
    DAMSON_PREPARING,
    DAMSON_PREPARED,
    DAMSON_COMMITTING,
    DAMSON_ROLLING_BACK,
    DAMSON_DELEGATING,
    DAMSON_DELEGATED,
    /* A segment's. */
    DAMSON_PART_IDLE,
    DAMSON_PART_WRITING,
    DAMSON_PART_PREPARING,
    DAMSON_PART_PREPARED,
    DAMSON_PART_FINISHING,
    DAMSON_PART_FINISHED,
    DAMSON_PART_COMMITTING,
    DAMSON_PART_COMMITTED,
    DAMSON_STATE_COUNT
} DamsonState;

typedef enum {
    DAMSON_ON_WRITE,
    DAMSON_ON_TWO_PHASES,
    DAMSON_ON_ONE_PHASE,
    DAMSON_ON_SUCCESS, /* of a PREPARE, or of a delegated commit */
    DAMSON_ON_REFUSAL,
    DAMSON_ON_VERDICT, /* COMMIT PREPARED or ROLLBACK PREPARED has arrived */
    DAMSON_ON_COMMIT,  /* of this node's own transaction, like the next */
    DAMSON_ON_ABORT,
    DAMSON_ON_DONE,
    DAMSON_EVENT_COUNT
} DamsonEvent;

const char *damson_state_name(DamsonState state);

/* Raises an error if the event is illegal in that state. */
DamsonState damson_next_state(DamsonState state, DamsonEvent event);

/* Only the library that the tests load has fault points. */
#ifdef DAMSON_FAULTS
void damson_fault_point(DamsonState state);
#else
#define damson_fault_point(state) ((void) 0)
#endif

#endif
