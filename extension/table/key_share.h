/* key_share.h: carries FOR KEY SHARE locks from a cold row to the hot versions that follow it.
 *
 * Such a lock does not conflict with an update that leaves the key alone, and must then hold for
 * the new version too. The heap has no call that locks a version which is not visible yet, or that
 * locks for another transaction, so these write the tuple's xmax themselves. */
#ifndef DAMSON_KEY_SHARE_H
#define DAMSON_KEY_SHARE_H

#include "access/tableam.h"

/* For a version that has just been inserted. `locks` are the DamsonMarks on the one before. */
void damson_inherit_key_shares(Relation table, ItemPointer tid, List *locks);

/* Locks the version that `updater` wrote at `tid`, and all later ones. Never waits: the result is
 * TM_BeingModified if `blocker` has to end first. */
TM_Result damson_share_key_from(Relation table, ItemPointerData tid, TransactionId updater,
                                TransactionId *blocker);

#endif
