/* check.h: gathers the facts that damson.check() compares. */
#ifndef DAMSON_CHECK_H
#define DAMSON_CHECK_H

void damson_check_init(void);

#endif
