/* checked.h: spares a statement the reading of a table's rows, where a job does that in its stead.
 *
 * An index build then gets no row, and a scan gets one: that is enough to check a new column, which
 * is the same in all. A rewrite is an error. It is a superuser's setting, so it reaches the
 * segments. */
#ifndef DAMSON_CHECKED_H
#define DAMSON_CHECKED_H

#include "utils/relcache.h"

#define DAMSON_NEEDS_REWRITE ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE

void damson_define_checked_setting(void);

/* For a table and its partitions, until the caller's nesting level of settings ends. */
void damson_take_rows_as_checked(Oid table);
bool damson_rows_are_checked(Oid table);

/* Raises DAMSON_NEEDS_REWRITE if this is the new copy of such a table. */
void damson_refuse_checked_rewrite(Relation copy);

#endif
