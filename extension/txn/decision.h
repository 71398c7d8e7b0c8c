/* decision.h: the coordinator's record of the distributed transactions that committed. */
#ifndef DAMSON_DECISION_H
#define DAMSON_DECISION_H

#include "nodes/pg_list.h"
#include "storage/itemptr.h"

#define DAMSON_PREPARED_NAME_BYTES NAMEDATALEN

typedef struct {
    char name[DAMSON_PREPARED_NAME_BYTES];
    ItemPointerData row;
} DamsonDecision;

typedef enum {
    DAMSON_OUTCOME_OPEN, /* still running, or not this coordinator's */
    DAMSON_OUTCOME_COMMITTED,
    DAMSON_OUTCOME_ABORTED
} DamsonOutcome;

/* Names the current transaction and writes its row, which becomes true if it commits. Also deletes
 * the rows that were retired. A name needs no quoting. */
void damson_record_decision(char name[DAMSON_PREPARED_NAME_BYTES]);

/* Says that no segment needs the last recorded row any more. Never raises. */
void damson_retire_decision(void);

/* The same for a list of DamsonDecision in TopMemoryContext, which it takes over. */
void damson_retire_decisions(List *decisions);

/* The committed rows, as palloc'd DamsonDecision. */
List *damson_read_decisions(void);

DamsonOutcome damson_outcome(const char *name);

#endif
