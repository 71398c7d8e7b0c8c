/* shell_twins.h: finds, in this copy of a replicated table, the row that was changed in another.
 *
 * TIDs differ between the copies, so the row is found by its values. Among identical rows any will
 * do. An index is used for as long as it is selective; after that one scan serves the whole
 * command.
 */
#ifndef DAMSON_SHELL_TWINS_H
#define DAMSON_SHELL_TWINS_H

#include "table/shell_wire.h"

/* Returns false if the row has been changed already. */
typedef bool (*DamsonTwinChange)(void *state, const ItemPointerData *tid);

/* Offers the rows with this image that the active snapshot sees, until one is changed. Returns
 * whether one was. Leaves garbage in the current memory context. */
bool damson_find_twin(Relation table, const DamsonColumns *columns, DamsonImage image,
                      DamsonTwinChange change, void *state);

#endif
