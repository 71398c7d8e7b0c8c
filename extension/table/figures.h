/* figures.h: what a table's stripes say about its columns, for planning before any ANALYZE.
 *
 * It reads footers and sketches only, on every node that has a share. Results are palloc'd. */
#ifndef DAMSON_FIGURES_H
#define DAMSON_FIGURES_H

#include "lib/stringinfo.h"
#include "utils/relcache.h"

#include "stripe/sketch.h"

typedef struct {
    AttrNumber attribute; /* the caller sets these two, and zeroes the rest */
    DmType type;
    DmSketch sketch;
    /* Of an integral column: values spread as the rows are, if each row group fills its range. */
    int64 *points;
    uint32 point_count; /* at most DM_BATCH_ROWS */
} DamsonColumnFigures;

/* Returns how many rows the figures cover. Needs an active snapshot. */
uint64 damson_read_figures(Relation table, DamsonColumnFigures *columns, uint32 count);

/* A DamsonRequestHandler. */
void damson_answer_figures(const char *payload, size_t payload_bytes, StringInfo reply);

#endif
