#include "base/error.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct Catcher {
    jmp_buf jump;
    DmError *error;
    struct Catcher *outer;
} Catcher;

static _Thread_local Catcher *innermost;
static DmErrorHandler uncaught_handler;

void dm_set_error_handler(DmErrorHandler handler)
{
    uncaught_handler = handler;
}

bool dm_try(void (*work)(void *argument), void *argument, DmError *error)
{
    Catcher catcher = {.error = error, .outer = innermost};
    if (setjmp(catcher.jump) != 0) {
        innermost = catcher.outer;
        return false;
    }
    innermost = &catcher;
    work(argument);
    innermost = catcher.outer;
    return true;
}

DM_PRINTF(3, 0)
static void describe(DmError *error, const char *sqlstate, const char *format, va_list values)
{
    *error = (DmError){0};
    memcpy(error->sqlstate, sqlstate, sizeof error->sqlstate - 1);
    (void) vsnprintf(error->message, sizeof error->message, format, values);
}

void dm_error_set(DmError *error, const char *sqlstate, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    describe(error, sqlstate, format, values);
    va_end(values);
}

void dm_throw(const DmError *error)
{
    if (innermost) {
        *innermost->error = *error;
        longjmp(innermost->jump, 1);
    }
    if (uncaught_handler)
        uncaught_handler(error);
    (void) fprintf(stderr, "uncaught error %s: %s\n", error->sqlstate, error->message);
    abort();
}

void dm_raise(const char *sqlstate, const char *format, ...)
{
    DmError error;
    va_list values;
    va_start(values, format);
    describe(&error, sqlstate, format, values);
    va_end(values);
    dm_throw(&error);
}
