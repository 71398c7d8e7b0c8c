#include "postgres.h"

#include "catalog/pg_type.h"
#include "commands/event_trigger.h"
#include "fmgr.h"
#include "utils/lsyscache.h"

#include "compat/event_triggers.h"

static needs_fmgr_hook_type next_wants_function;
static fmgr_hook_type next_function_event;
static void (*before_end_trigger)(void);
static PGFunction starting_trigger; /* from the hook to the call, which follows at once */

static bool is_event_trigger(Oid function)
{
    return get_func_rettype(function) == EVENT_TRIGGEROID;
}

static bool wants_function(Oid function)
{
    return (next_wants_function && next_wants_function(function)) || is_event_trigger(function);
}

static Datum call_trigger(PG_FUNCTION_ARGS)
{
    fcinfo->flinfo->fn_addr = starting_trigger;
    const char *event =
        CALLED_AS_EVENT_TRIGGER(fcinfo) ? ((EventTriggerData *) fcinfo->context)->event : "";
    if (strcmp(event, "sql_drop") == 0 || strcmp(event, "ddl_command_end") == 0)
        before_end_trigger();
    return FunctionCallInvoke(fcinfo);
}

static void function_event(FmgrHookEventType event, FmgrInfo *function, Datum *state)
{
    if (next_function_event)
        next_function_event(event, function, state);
    if (event == FHET_START && is_event_trigger(function->fn_oid)) {
        starting_trigger = function->fn_addr;
        function->fn_addr = call_trigger;
    }
}

void damson_call_before_end_triggers(void (*call)(void))
{
    before_end_trigger = call;
    next_wants_function = needs_fmgr_hook;
    needs_fmgr_hook = wants_function;
    next_function_event = fmgr_hook;
    fmgr_hook = function_event;
}
