/* move.h: seals hot rows and compacts stripes, by moving rows into a new stripe.
 *
 * A step is an ordinary transaction that deletes rows and inserts them again, so each snapshot sees
 * each row once, and a crash or an error undoes the step.
 *
 * 1. A step holds ExclusiveLock, which keeps out whoever changes or locks rows. A writer at READ
 *    COMMITTED takes its snapshot after its lock, so it never meets a row's old place.
 * 2. The old place is marked as moved, not just deleted. A writer whose snapshot is older than the
 *    step therefore gets 40001, and does not skip the row.
 * 3. Only rows whose insertion is settled (survey.h) move, and a stripe goes only once all its
 *    deletions are. A distributed snapshot may hide a transaction that has committed here, but it
 *    cannot hide the step, which would otherwise show that transaction's work. */
#ifndef DAMSON_MOVE_H
#define DAMSON_MOVE_H

#include "table/survey.h"

/* Takes the lock of invariant 1, or gives up. Writers wait behind it for at most 100 ms. The caller
 * holds ShareUpdateExclusiveLock. */
bool damson_lock_for_move(Relation table);

/* Does a bounded part of the moves, and strikes it from them. Returns how many rows it moved. */
uint64 damson_move_step(Relation table, DamsonMoves *moves);

#endif
