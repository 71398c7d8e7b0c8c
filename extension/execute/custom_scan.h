/* custom_scan.h: the plan node through which PostgreSQL's executor gets the engine's rows. */
#ifndef DAMSON_CUSTOM_SCAN_H
#define DAMSON_CUSTOM_SCAN_H

#include "nodes/plannodes.h"

#include "translate/program.h"

/* `attributes` says where in the scan tuple each of the program's results goes. A table's scan has
 * one more result, the row id. `fallback_reason` is for EXPLAIN, and may be NULL. With `runs_once`,
 * every rescan and recheck gets the rows of the first run. */
CustomScan *damson_custom_scan_create(const DamsonProgram *program, List *attributes,
                                      const char *fallback_reason, bool runs_once);
bool damson_is_custom_scan(const Plan *plan);

/* At server start. */
void damson_register_custom_scan(void);

#endif
