/* copy_format.h: describes a running COPY FROM to the core's loader. */
#ifndef DAMSON_COPY_FORMAT_H
#define DAMSON_COPY_FORMAT_H

#include "compat/copy_input.h"
#include "load/lines.h"
#include "table/columns.h"

/* Whether nothing but parsing and NOT NULL stands between a line and its stored row. */
bool damson_copy_needs_no_executor(CopyFromState state);

/* The results live in `arena`. `row` is one that the COPY has made, with its defaults. */
DmLineFormat damson_line_format(CopyFromState state, const DamsonColumns *columns,
                                TupleTableSlot *row, DmArena *arena);
DmPacking damson_packing(Relation table, const DamsonColumns *columns, DmArena *arena);

#endif
