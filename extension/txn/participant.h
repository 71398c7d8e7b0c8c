/* participant.h: takes a segment's part of a transaction through its states. */
#ifndef DAMSON_PARTICIPANT_H
#define DAMSON_PARTICIPANT_H

#include "lib/stringinfo.h"

void damson_take_part_in_transactions(void);

/* Before COMMIT PREPARED or ROLLBACK PREPARED. */
void damson_begin_finishing(void);

/* For DamsonIsolation. */
void damson_report_request(bool writes, StringInfo news);

#endif
