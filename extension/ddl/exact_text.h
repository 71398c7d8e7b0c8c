/* exact_text.h: values that one node prints for another to read. */
#ifndef DAMSON_EXACT_TEXT_H
#define DAMSON_EXACT_TEXT_H

#include "nodes/nodes.h"

/* Has values printed so that they read back the same. Returns the level of settings to leave. */
int damson_print_exactly(void);

char *damson_exact_text(Datum value, Oid type);

/* A copy to print. PostgreSQL prints the implicit casts of fields and arguments as explicit ones,
 * which cut a value that is too long instead of failing. */
Node *damson_without_cutting_casts(Node *expression);

#endif
