/* guard.h: keeps other statements from changing a table between the steps of its job. */
#ifndef DAMSON_JOB_GUARD_H
#define DAMSON_JOB_GUARD_H

/* Around each whole statement that changes the catalog on the coordinator. The second raises an
 * error if it has changed a table whose job has begun, other than by dropping it. */
void damson_guard_begin(void);
void damson_guard_end(void);

/* Raises that error before a statement queues for the table's lock. */
void damson_guard_table(Oid table);

#endif
