/* room.h: how much memory an operator may fill with rows before it spills.
 *
 * Each worker *claims* what it holds for the operator, and what those rows will need later, such as
 * a join's directory. The operator's *room* is two thirds of what everything else leaves of the
 * memory limit, so that the operators above it always find some. It is never less than an equal
 * share of a quarter of the limit.
 *
 * Threads: a DmLocal's claim and arenas belong to whoever may use that DmLocal. */
#ifndef DM_ROOM_H
#define DM_ROOM_H

#include "exec/operator.h"

/* While compiling, once for each operator that may claim. */
void dm_add_claimant(DmSite site);

/* Replaces the local's claim. Releasing the operator ends it. */
void dm_claim(DmOperator *op, DmLocal *local, uint64_t bytes);

uint64_t dm_room_bytes(const DmOperator *op);

/* Claims, and says whether the operator has outgrown its room and this worker holds enough of it to
 * be worth writing out. */
bool dm_must_spill(DmOperator *op, DmWorker *worker, uint64_t bytes);

/* For the `begin` of a phase that reads spilled rows back: claims all the room, and returns the
 * share of each of `task_count` tasks that run at once. */
uint64_t dm_claim_for_tasks(DmOperator *op, uint32_t task_count);

/* An empty arena that can be released by itself. Releasing the operator takes it back. */
DmArena *dm_borrow_arena(DmOperator *op, DmWorker *worker);
void dm_return_arena(DmOperator *op, DmWorker *worker, DmArena *arena);

/* For counting and releasing operators. */
uint64_t dm_borrowed_bytes(const DmLocal *local);
void dm_give_up_room(DmOperator *op, DmLocal *local);

/* The seed of the operator's hashes. Rows that share a partition at one depth spread at the next.
 */
uint64_t dm_hash_seed(const DmOperator *op, uint32_t depth);

#endif
