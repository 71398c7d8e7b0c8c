/* error.h: how the core fails.
 *
 * dm_raise jumps to the calling thread's innermost dm_try. Nothing is unwound, so code that may
 * raise keeps its memory in arenas, holds no lock, and has handed its descriptors to an owner.
 * A thread outside any dm_try goes to the process's handler, which in PostgreSQL is ereport.
 * The reverse must never happen: no ereport may jump across a dm_try. */
#ifndef DM_ERROR_H
#define DM_ERROR_H

#include "base/base.h"

/* SQLSTATEs. An error that PostgreSQL also has keeps its state and its words. */
#define DM_NOT_SUPPORTED "0A000"
#define DM_CARDINALITY_VIOLATION "21000"
#define DM_OUT_OF_RANGE "22003"
#define DM_DATETIME_OVERFLOW "22008"
#define DM_SUBSTRING_ERROR "22011"
#define DM_DIVISION_BY_ZERO "22012"
#define DM_CONNECTION_FAILURE "08006"
#define DM_PROTOCOL_VIOLATION "08P01"
#define DM_INSUFFICIENT_RESOURCES "53000"
#define DM_OUT_OF_MEMORY "53200"
#define DM_LIMIT_EXCEEDED "54000"
#define DM_CANCELED "57014"
#define DM_IO_ERROR "58030"
#define DM_PEER_LOST "58M01" /* usually the echo of another node's error, which says more */
#define DM_INTERNAL_ERROR "XX000"
#define DM_DATA_CORRUPTED "XX001"

typedef struct {
    char sqlstate[6];
    char message[400];
    char detail[200]; /* empty if there is none, as is the hint */
    char hint[200];
} DmError;

/* Must not return. */
typedef void (*DmErrorHandler)(const DmError *error);

/* Call once, before any thread starts. Without a handler an uncaught error aborts. */
void dm_set_error_handler(DmErrorHandler handler);

/* Runs work(argument). If that raises, fills `error` and returns false. */
DM_MUST_USE bool dm_try(void (*work)(void *argument), void *argument, DmError *error);

/* For errors that need a detail or a hint, and for code that reports rather than raises. */
DM_PRINTF(3, 4) void dm_error_set(DmError *error, const char *sqlstate, const char *format, ...);

_Noreturn void dm_throw(const DmError *error);
DM_PRINTF(2, 3) _Noreturn void dm_raise(const char *sqlstate, const char *format, ...);

#endif
