/* reports.h: a segment's errors and notices, as this session's own. */
#ifndef DAMSON_REPORTS_H
#define DAMSON_REPORTS_H

#include "libpq-fe.h"

bool damson_has_severity(const PGresult *report, const char *severity);
const char *damson_primary_message(const PGresult *report);
_Noreturn void damson_raise_report(const PGresult *failure, int segment);

/* Giving a notice can raise an error, as when the client's encoding lacks one of its characters.
 * That must happen neither inside libpq nor during an abort, so notices are held, and given or
 * dropped later. Only giving raises errors. */
void damson_hold_notice(const PGresult *notice);
void damson_give_notices(void);
void damson_drop_notices(void);

#endif
