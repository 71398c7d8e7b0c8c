/* shadow.h: the shadow in one node's catalog, from its creation to its end. These are errands.
 *
 * A shadow is a Damson table with the attribute numbers that the table is going to have. It and its
 * indexes have the same names as the table's, in a schema that nobody may use. The schema goes if
 * the table is dropped. */
#ifndef DAMSON_REWRITE_SHADOW_H
#define DAMSON_REWRITE_SHADOW_H

#include "rewrite/errand.h"

void damson_create_shadow(DamsonErrand *errand);

/* Takes a DamsonCapture, as a uint64. */
void damson_change_capture(DamsonErrand *errand);

/* Takes the index's position in the plan, as a uint64. */
void damson_build_shadow_index(DamsonErrand *errand);

/* Empties the table, by giving its rows to a new table in the shadow's schema. */
void damson_set_rows_aside(DamsonErrand *errand);

/* Gives the table, which may be partitioned, the plan's label. */
void damson_relabel(DamsonErrand *errand);

/* Gives the emptied table the shadow's rows and index files. */
void damson_install_shadow(DamsonErrand *errand);

/* Removes whatever the others and the writers have left, before or after the installation. */
void damson_clean_up_shadow(DamsonErrand *errand);

#endif
