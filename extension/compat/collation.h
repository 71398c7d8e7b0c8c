/* collation.h: what a collation says about strings, whichever library provides it. */
#ifndef DAMSON_COLLATION_H
#define DAMSON_COLLATION_H

#include "lib/stringinfo.h"

/* Whether text sorts under the collation as its bytes do. */
bool damson_collation_is_byte_order(Oid collation);

/* Whether a regular expression's classes have the ASCII characters that they have under "C". */
bool damson_collation_has_posix_classes(Oid collation);

/* Only ICU's do. The C library's strxfrm disagrees with its strcoll in many locales. */
bool damson_collation_has_keys(Oid collation);

/* The key's last byte, and no other, is zero. */
void damson_append_collation_key(StringInfo key, Oid collation, const char *bytes, int length);

#endif
