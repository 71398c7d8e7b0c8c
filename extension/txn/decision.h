/* decision.h: the coordinator's record of the distributed transactions that committed. */
#ifndef DAMSON_DECISION_H
#define DAMSON_DECISION_H

void damson_reserve_decisions(void);

/* Writes the current transaction's row, which becomes true if it commits. Also deletes rows that
 * no segment needs. */
void damson_record_decision(const NameData *name);

/* Says that no segment needs the last recorded row any more. Never raises. */
void damson_retire_decision(void);

/* Says that no segment holds a committed transaction prepared that is below this xid or of another
 * run. */
void damson_set_settled_below(uint64 xid);

/* For a transaction that has finished, and that a segment holds prepared. */
bool damson_was_committed(const char *name);

#endif
