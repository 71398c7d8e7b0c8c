/* keeper.h: a process on each segment that does nothing but lend its xmin to the commit map. A
 * replication slot would do the same, but tools that manage standbys drop the slots they find. */
#ifndef DAMSON_KEEPER_H
#define DAMSON_KEEPER_H

PGDLLEXPORT void damson_keeper_main(Datum unused);

/* Also for the monitor of a server that has become a segment since it started. */
_Noreturn void damson_act_as_keeper(void);

#endif
