/* inquiry.h: asks the segments about themselves, on connections apart from the gang.
 *
 * Ownership: the connections and answers go with the memory context that the inquiry began in.
 * Failure:   a segment that fails or is too slow is dropped, and raises nothing. */
#ifndef DAMSON_INQUIRY_H
#define DAMSON_INQUIRY_H

#include "libpq-fe.h"

#define DAMSON_ALL_SEGMENTS (-1)

typedef struct DamsonInquiry DamsonInquiry;

/* `patience_ms` bounds each of the calls below. */
DamsonInquiry *damson_inquiry_begin(const char *database, int patience_ms);
void damson_inquiry_set_patience(DamsonInquiry *inquiry, int patience_ms);

/* Connects to all segments that are not connected, at once. */
void damson_inquiry_connect(DamsonInquiry *inquiry);

/* Runs one statement on one segment, or on DAMSON_ALL_SEGMENTS at once. */
void damson_inquiry_ask(DamsonInquiry *inquiry, int segment, const char *sql);

/* In text form, until the next question. NULL if the segment was dropped, or has joined the
 * cluster since the inquiry connected. */
const PGresult *damson_inquiry_answer(const DamsonInquiry *inquiry, int segment);

/* For a segment that has answered. All new connections try its other hosts first, and so does the
 * next damson_inquiry_connect. */
void damson_inquiry_doubt_host(DamsonInquiry *inquiry, int segment);

/* Why a segment was dropped. */
const char *damson_inquiry_fault(const DamsonInquiry *inquiry, int segment);

#endif
