/* confine.h: keeps users' code from a superuser's rights while a dump of their definitions is
 * restored. PostgreSQL runs such code as it folds an expression, or checks a domain's constant.
 *
 * A function in SQL or a procedural language then runs security-restricted, and not as a superuser.
 * One in C cannot be given another role, so it is refused unless it has no effects. None may change
 * a setting, under which the rest of the dump would be read. */
#ifndef DAMSON_CONFINE_H
#define DAMSON_CONFINE_H

#include "nodes/nodes.h"

/* For the rest of the session: a materialized view is parsed before any hook sees its statement. */
void damson_confine_users_code(void);

/* Before each utility statement. */
void damson_refuse_confined_setting(const Node *statement);

#endif
