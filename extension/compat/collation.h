/* collation.h: strings as bytes that sort in a collation's order. */
#ifndef DAMSON_COLLATION_H
#define DAMSON_COLLATION_H

#include "lib/stringinfo.h"

/* Only ICU's do. The C library's strxfrm disagrees with its strcoll in many locales. */
bool damson_collation_has_keys(Oid collation);

/* The key's last byte, and no other, is zero. */
void damson_append_collation_key(StringInfo key, Oid collation, const char *bytes, int length);

#endif
