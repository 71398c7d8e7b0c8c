/* distinct.h: corrects ANALYZE's counts of distinct values from the stripes' sketches.
 *
 * A sample misjudges a column with many values that repeat a few times each, as foreign keys do.
 * The sketches have seen every row but the hot ones, and still count those that were deleted. */
#ifndef DAMSON_DISTINCT_H
#define DAMSON_DISTINCT_H

#include "stripe/sketch.h"
#include "table/columns.h"

/* Keeps the estimates until ANALYZE has written the table's statistics. `stale_rows` are the hot
 * and the deleted. */
void damson_note_distinct(Oid relid, const DamsonColumns *columns, const DmSketch *sketches,
                          double rows, double stale_rows);

/* Call one of these before the transaction ends. */
void damson_correct_distinct(void);
void damson_forget_distinct(void);

#endif
