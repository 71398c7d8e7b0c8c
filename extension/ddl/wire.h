/* wire.h: strings in this folder's requests. pq_getmsgrawstring reads one. */
#ifndef DAMSON_DDL_WIRE_H
#define DAMSON_DDL_WIRE_H

#include "lib/stringinfo.h"

/* Unlike pq_sendstring, this keeps the server's encoding. */
static inline void damson_put_string(StringInfo out, const char *string)
{
    appendBinaryStringInfo(out, string, (int) strlen(string) + 1);
}

#endif
