/* maintenance.h: VACUUM, ANALYZE and a relation's files. */
#ifndef DAMSON_MAINTENANCE_H
#define DAMSON_MAINTENANCE_H

#include "access/genam.h"
#include "access/tableam.h"
#include "commands/vacuum.h"

/* Runs VACUUM on one table, in transactions of its own. PortalContext must be set. */
void damson_run_lazy_vacuum(Oid relid, VacuumParams *parameters);

/* Whether the table is so near wraparound that VACUUM leaves its indexes alone. */
bool damson_vacuum_is_urgent(Relation table);

/* Since 16 a B-tree needs its table to free pages. */
void damson_name_vacuumed_table(IndexVacuumInfo *info, Relation table);

/* How ANALYZE names the next block to the access method. The macro is false if there is none. */
#if PG_VERSION_NUM >= 170000
#define DAMSON_NEXT_BLOCK_PARAMETERS ReadStream *stream
#define DAMSON_TAKE_NEXT_BLOCK()                                                                   \
    BlockNumberIsValid(read_stream_next_block(stream, &(BufferAccessStrategy){NULL}))
#else
#define DAMSON_NEXT_BLOCK_PARAMETERS BlockNumber block, BufferAccessStrategy strategy
#define DAMSON_TAKE_NEXT_BLOCK() true
#endif

/* Call when a relation has been given another's files. */
void damson_forget_files(Oid relid);

#endif
