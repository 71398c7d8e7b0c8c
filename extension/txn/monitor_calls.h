/* monitor_calls.h: how the coordinator's sessions rouse its monitor. Nothing here raises. */
#ifndef DAMSON_MONITOR_CALLS_H
#define DAMSON_MONITOR_CALLS_H

void damson_reserve_monitor_calls(void);

/* For a statement that needs a database to itself. For a while, the monitor then keeps no
 * connection for as long as such a statement waits. */
void damson_hurry_monitor(void);
bool damson_monitor_is_hurried(void);

typedef enum { DAMSON_NO_CALL, DAMSON_CALL_SOON, DAMSON_CALL_NOW } DamsonMonitorCall;

void damson_call_monitor(DamsonMonitorCall call);

/* For the monitor. Returns the most urgent call since the last time. */
DamsonMonitorCall damson_take_monitor_call(void);

#endif
