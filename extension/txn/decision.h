/* decision.h: the coordinator's record of the distributed transactions that committed. */
#ifndef DAMSON_DECISION_H
#define DAMSON_DECISION_H

/* Writes the current transaction's row, which becomes true if it commits. Also deletes rows that
 * no segment needs. */
void damson_record_decision(const NameData *name);

/* Says that no segment needs the last recorded row any more. Never raises. */
void damson_retire_decision(void);

/* For a transaction that has finished, and that a segment holds prepared. */
bool damson_was_committed(const char *name);

#endif
