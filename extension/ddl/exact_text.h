/* exact_text.h: values that one node prints for another to read. */
#ifndef DAMSON_EXACT_TEXT_H
#define DAMSON_EXACT_TEXT_H

/* Has values printed so that they read back the same. Returns the level of settings to leave. */
int damson_print_exactly(void);

char *damson_exact_text(Datum value, Oid type);

#endif
