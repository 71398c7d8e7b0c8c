/* copies.h: the queue that keeps the copies of a replicated table identical.
 *
 * Whoever changes or locks rows of the table first takes this lock on the coordinator, and keeps it
 * until its transaction has ended. So every copy gets the same changes in the same order.
 *
 * A writer whose snapshot is older than its turn finds out in the copy that it reads, and rechecks
 * or fails as on a heap. Only what it really changes there is repeated in the others. */
#ifndef DAMSON_COPIES_H
#define DAMSON_COPIES_H

#include "nodes/lockoptions.h"
#include "utils/relcache.h"

/* Every write to a shell calls this. Neither queues unless the table is a replicated shell. */
void damson_queue_to_write(Relation table);

/* Returns false if it would have to wait and is to skip. */
bool damson_queue_to_lock(Relation table, LockTupleMode mode, LockWaitPolicy wait);

#endif
