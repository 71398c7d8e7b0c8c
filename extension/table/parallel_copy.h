/* parallel_copy.h: COPY FROM on worker threads.
 *
 * PostgreSQL runs the statement: privileges, options, the header, statement triggers and the first
 * lines. Once the input has turned out to be large, the workers take the rest of it. A field that
 * they decline goes to its type's input function. At a line that they cannot take, which is an
 * error or an end marker unless it is huge, PostgreSQL gets the rest of the input back. So every
 * error about the input is PostgreSQL's own, and they come in its order. */
#ifndef DAMSON_PARALLEL_COPY_H
#define DAMSON_PARALLEL_COPY_H

#include "executor/tuptable.h"
#include "utils/relcache.h"

/* Calls run(call), which executes a COPY FROM. Returns how many rows PostgreSQL has not counted. */
uint64 damson_run_copy_from(void (*run)(void *call), void *call);

/* Tells of rows that have gone into a load, from a COPY or not. */
void damson_note_loaded_rows(Relation table, TupleTableSlot **slots, int count, CommandId command);

#endif
