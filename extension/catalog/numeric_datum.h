/* numeric_datum.h: PostgreSQL's numeric datums, read and written digit by digit.
 *
 * PostgreSQL keeps this layout private, but cannot change it: it is what heap pages hold.
 * Input is detoasted, with a header of either size. Datums are palloc'd. */
#ifndef DAMSON_NUMERIC_DATUM_H
#define DAMSON_NUMERIC_DATUM_H

#include "vector/type.h"

#include "base/arena.h"

int64 damson_decimal_from_datum(const struct varlena *datum, uint32 scale);
DmNumeric damson_numeric_from_datum(const struct varlena *datum, DmArena *arena);

Datum damson_decimal_to_datum(int64 decimal, uint32 scale);
Datum damson_numeric_to_datum(DmNumeric value);

#endif
