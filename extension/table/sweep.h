/* sweep.h: removes the stripe files that compaction, a crash or a lost session has left behind. */
#ifndef DAMSON_SWEEP_H
#define DAMSON_SWEEP_H

/* Removes this database's stripe files that no transaction can need, and the folders of dropped
 * databases. Writes no row, so it may run in a lazy VACUUM. */
void damson_sweep(void);

#endif
