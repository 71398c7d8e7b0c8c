/* codec.h: PostgreSQL's values as the engine's, and back. Backend thread only.
 *
 *   boolean                                  DM_BOOL
 *   smallint, integer, date                  DM_INT32
 *   bigint, time, timestamp, timestamptz     DM_INT64
 *   real, double precision                   DM_FLOAT32, DM_FLOAT64
 *   numeric(p, s), 0 <= s <= 18, p <= 18     DM_DECIMAL
 *   other numerics                           DM_NUMERIC
 *   text, varchar, bytea, uuid, bare bpchar  DM_STRING of the bytes
 *   char(n)                                  DM_STRING without trailing blanks; `pad` is n
 *   a domain                                 as its base type
 *   anything else                            DM_STRING of the flattened datum: it is opaque
 *                                            (a varlena's header is left out)
 *
 * This mapping is a stored format. */
#ifndef DAMSON_CODEC_H
#define DAMSON_CODEC_H

#include "catalog/type_shape.h"
#include "vector/vector.h"

typedef struct {
    Oid type; /* never a domain */
    int32 typmod;
    int16 length;
    bool by_value;
    bool opaque; /* the engine can carry it, but not compare or hash it */
    DmType engine_type;
} DamsonCodec;

DamsonCodec damson_codec(Oid type, int32 typmod);

/* Writes dm_kind_bytes() bytes to `value`. Detoasts, and copies whatever it points to into
 * `arena`. May leave garbage in the current memory context. */
void damson_encode(const DamsonCodec *codec, Datum datum, void *value, DmArena *arena);

/* `held` is how the value is held, which for numerics and char(n) need not be the codec's
 * engine_type. The result is palloc'd. */
Datum damson_decode(const DamsonCodec *codec, DmType held, const void *value);

/* Turn `count` values of a type that is not portable into strings that are, and back, whatever
 * the session's settings. The results live in `arena`. */
DmVector damson_export(const DamsonCodec *codec, const DmVector *values, uint32 count,
                       DmArena *arena);
DmVector damson_import(const DamsonCodec *codec, const DmVector *strings, uint32 count,
                       DmArena *arena);

#endif
