/* guests.h: on a segment, the sessions of the coordinator's current run. A coordinator that was
 * cut off or replaced may never close them, and they hold locks. Invariant 21. */
#ifndef DAMSON_GUESTS_H
#define DAMSON_GUESTS_H

void damson_reserve_guests(void);

/* Both are called under the commit map's lock, which orders them with a change of run. The first
 * adds this backend, and the second ends all others. */
void damson_admit_guest(void);
void damson_dismiss_guests(void);

#endif
