/* copy.h: COPY TO for Damson tables, which only a query can read. */
#ifndef DAMSON_COPY_H
#define DAMSON_COPY_H

#include "nodes/plannodes.h"

/* Turns COPY table TO into COPY (SELECT ...) TO, in a new statement. Returns any other as it is. */
PlannedStmt *damson_rewrite_copy(PlannedStmt *statement);

#endif
