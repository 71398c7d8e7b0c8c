/* rewrite.h: the kind of job that rewrites a table online. README.md says why it is correct. */
#ifndef DAMSON_REWRITE_REWRITE_H
#define DAMSON_REWRITE_REWRITE_H

/* While the library loads, after damson_table_init, and before the kinds that take any ALTER. */
void damson_rewrite_init(void);

#endif
