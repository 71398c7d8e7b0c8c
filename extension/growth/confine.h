/* confine.h: keeps users' code from a superuser's rights while a dump of their definitions is
 * restored. PostgreSQL runs such code as it folds an expression, or checks a domain's constant.
 *
 * A function in SQL or a procedural language then runs security-restricted, and not as a superuser.
 * One in C cannot be given another role, so it is refused unless it has no effects. */
#ifndef DAMSON_CONFINE_H
#define DAMSON_CONFINE_H

/* Only on a segment. What `run` does to settings ends with it. */
void damson_run_confined(void (*run)(void *argument), void *argument);

#endif
