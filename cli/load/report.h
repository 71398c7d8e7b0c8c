/* report.h: what a load says on standard error: its progress on a terminal, notes and failures. */
#ifndef LOAD_REPORT_H
#define LOAD_REPORT_H

#include "load/reader/bytes.h"
#include "util.h"

/* `total_bytes` is 0 if it is not known. */
void progress_begin(const char *activity, uint64_t total_bytes);
void progress_add(uint64_t bytes);

/* Erases the bar until there is more progress. Call before anything else is printed. */
void progress_hide(void);

PRINTF_LIKE void report_note(const char *template, ...);

/* Ends the process, and with it the transaction. */
PRINTF_LIKE _Noreturn void fail_load(const char *template, ...);
_Noreturn void fail_in_file(const char *file, const Problem *problem);

/* "FILE, line N" */
char *describe_place(const char *file, uint64_t line);

#endif
