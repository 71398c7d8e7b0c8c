/* event_triggers.h: a call between a statement's work and the event triggers that follow it.
 *
 * PostgreSQL has no hook there. Its hook for a function's start does not show the event, so this
 * puts a function of its own before the trigger's. */
#ifndef DAMSON_COMPAT_EVENT_TRIGGERS_H
#define DAMSON_COMPAT_EVENT_TRIGGERS_H

/* At the server's start. `call` comes before each trigger on sql_drop or ddl_command_end, under the
 * role and settings of the trigger's function. */
void damson_call_before_end_triggers(void (*call)(void));

#endif
