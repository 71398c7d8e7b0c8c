/* shell_keys.h: the keys of a scan of a shell's index: how they travel, and where they can match.
 */
#ifndef DAMSON_SHELL_KEYS_H
#define DAMSON_SHELL_KEYS_H

#include "access/skey.h"
#include "nodes/bitmapset.h"

#include "table/shell_call.h"

/* For a hashed table. */
int damson_segment_of_row(DamsonCall *call, TupleTableSlot *slot);

/* Adds the keys to the call's request, and returns the segments that can have matches. A key that
 * cannot travel is weakened or left out, which sets `needs_recheck`. */
Bitmapset *damson_put_keys(DamsonCall *call, Relation index, const ScanKeyData *keys, int count,
                           bool *needs_recheck);

ScanKey damson_get_keys(DmReader *reader, Relation index, int *count, DmArena *arena);

#endif
