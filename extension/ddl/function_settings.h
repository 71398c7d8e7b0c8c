/* function_settings.h: the SET clauses of CREATE FUNCTION and ALTER FUNCTION. */
#ifndef DAMSON_FUNCTION_SETTINGS_H
#define DAMSON_FUNCTION_SETTINGS_H

#include "nodes/pg_list.h"

/* On the coordinator: the value of each clause FROM CURRENT. Most settings do not travel. */
List *damson_current_function_settings(Node *tree);

/* On a segment: writes those into the statement, and refuses a clause that cannot work there. */
void damson_use_function_settings(Node *tree, const List *values);

/* That refusal alone. A restored function would also get the role from a superuser's session. */
void damson_refuse_function_roles(Node *tree);

#endif
