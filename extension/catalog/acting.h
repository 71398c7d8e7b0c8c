/* acting.h: runs one role's code in the midst of another's work.
 *
 * It is a security-restricted operation, and what it does to settings ends with it, so the code can
 * neither use the other role's rights nor lay a trap for it. After an error, the abort of the
 * (sub)transaction restores all. */
#ifndef DAMSON_ACTING_H
#define DAMSON_ACTING_H

#include "utils/relcache.h"

/* What to go back to. All zeros if nothing has changed. */
typedef struct {
    Oid role;
    int security;
    int settings_level;
} DamsonActing;

DamsonActing damson_act_as(Oid role);
/* For maintenance, on the search path that PostgreSQL's own would have. */
DamsonActing damson_act_as_owner(Relation table);
void damson_stop_acting(DamsonActing acting);

/* Who began work that a nested statement may have to finish, as when a SECURITY DEFINER function
 * needs the gang that a cursor holds. */
typedef struct {
    Oid role;
    const char *search_path;
} DamsonActor;

/* Allocates in the current memory context. */
DamsonActor damson_current_actor(void);
/* Changes nothing if that is the current role. Ends with damson_stop_acting. */
DamsonActing damson_act_again_as(DamsonActor actor);

#endif
