/* own_function.h: the extension's SQL functions, for planners that make or look for calls. */
#ifndef DAMSON_OWN_FUNCTION_H
#define DAMSON_OWN_FUNCTION_H

/* Checks no privilege. InvalidOid in a database without the extension. */
Oid damson_own_function(const char *name, int arg_count, const Oid *arg_types);

#endif
