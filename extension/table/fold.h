/* fold.h: replaces a block's many settled marks by one, since every scan reads every mark.
 *
 * The new mark is frozen. It says only what every snapshot already sees, so it is true whether or
 * not its transaction commits, and writers need not be kept out. */
#ifndef DAMSON_FOLD_H
#define DAMSON_FOLD_H

#include "table/directory.h"

/* The caller holds ShareUpdateExclusiveLock. Blocks with a mark that is not settled are left. */
void damson_fold_marks(Relation table, const DamsonEntry *stripe);

#endif
