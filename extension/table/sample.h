/* sample.h: draws rows from a table's stripes and heap fork on this node, for ANALYZE.
 *
 * A sample is the node's row count as a uint64, then likewise the rows that the sketches are wrong
 * about (the hot and the deleted), a DmSketch for each column, and exported batches. */
#ifndef DAMSON_SAMPLE_H
#define DAMSON_SAMPLE_H

#include "lib/stringinfo.h"
#include "utils/relcache.h"

#include "base/bytes.h"

/* Appends a sample of `share` of the rows that the active snapshot sees, in their stored order. */
void damson_draw_sample(Relation table, double share, DmBuffer *sample);

/* A DamsonRequestHandler. The payload is the share, as a double, and the table's name. */
void damson_answer_sample(const char *payload, size_t payload_bytes, StringInfo reply);

#endif
