/* dispatch.h: the segment's end of the gang. */
#ifndef DAMSON_DISPATCH_H
#define DAMSON_DISPATCH_H

/* Whether a coordinator's request is running in this backend. */
bool damson_in_dispatch(void);

/* Whether this session is a coordinator's connection, which also sends the few commands that
 * cannot run inside a transaction. */
bool damson_is_gang_connection(void);

void damson_define_dispatch_settings(void);

#endif
