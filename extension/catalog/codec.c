#include "postgres.h"

#include "access/tupmacs.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "mb/pg_wchar.h"
#include "utils/lsyscache.h"

#include "catalog/codec.h"
#include "catalog/numeric_datum.h"
#include "compat/calls.h"

#define DECIMAL_MAX_PRECISION 18

static DmType numeric_type(int32 typmod)
{
    if (typmod < (int32) VARHDRSZ)
        return DM_TYPE(DM_NUMERIC);
    int precision = ((typmod - VARHDRSZ) >> 16) & 0xFFFF;
    int scale = (typmod - VARHDRSZ) & 0x7FF; /* a negative one reads as 1,024 or more */
    if (scale > DM_DECIMAL_MAX_SCALE)
        return DM_TYPE(DM_NUMERIC);
    return (DmType){.kind = precision <= DECIMAL_MAX_PRECISION ? DM_DECIMAL : DM_NUMERIC,
                    .scale = (uint8) scale};
}

/* False if the type is opaque. */
static bool find_engine_type(Oid type, int32 typmod, DmType *found)
{
    *found = DM_TYPE(DM_STRING);
    switch (type) {
    case BOOLOID:
        found->kind = DM_BOOL;
        return true;
    case INT2OID:
    case INT4OID:
    case DATEOID:
        found->kind = DM_INT32;
        return true;
    case INT8OID:
    case TIMEOID:
    case TIMESTAMPOID:
    case TIMESTAMPTZOID:
        found->kind = DM_INT64;
        return true;
    case FLOAT4OID:
        found->kind = DM_FLOAT32;
        return true;
    case FLOAT8OID:
        found->kind = DM_FLOAT64;
        return true;
    case NUMERICOID:
        *found = numeric_type(typmod);
        return true;
    case BPCHAROID:
        found->pad = typmod > (int32) VARHDRSZ ? typmod - VARHDRSZ : 0;
        return true;
    case TEXTOID:
    case VARCHAROID:
    case BYTEAOID:
    case UUIDOID:
        return true;
    default:
        return false;
    }
}

DamsonCodec damson_codec(Oid type, int32 typmod)
{
    DamsonCodec codec = {.typmod = typmod};
    codec.type = getBaseTypeAndTypmod(type, &codec.typmod);
    get_typlenbyval(codec.type, &codec.length, &codec.by_value);
    codec.opaque = !find_engine_type(codec.type, codec.typmod, &codec.engine_type);
    return codec;
}

/* A short header stays. Containers need no more than this: PostgreSQL takes the toast pointers out
 * of an array, a range or a row when it makes a datum of it. */
static inline const struct varlena *flatten(Datum datum)
{
    struct varlena *value = (struct varlena *) DatumGetPointer(datum);
    if (VARATT_IS_COMPRESSED(value) || VARATT_IS_EXTERNAL(value))
        return pg_detoast_datum_packed(value);
    return value;
}

static inline DmString kept_string(const char *bytes, size_t length, DmArena *arena)
{
    if (length > DM_STRING_INLINE_BYTES)
        bytes = dm_copy(arena, bytes, length);
    return dm_string(bytes, (uint32) length);
}

static DmString encode_bytes(const DamsonCodec *codec, Datum datum, DmArena *arena)
{
    if (codec->length == -1) {
        const struct varlena *value = flatten(datum);
        const char *bytes = VARDATA_ANY(value);
        size_t length = VARSIZE_ANY_EXHDR(value);
        /* In no server encoding is a blank's byte part of another character. */
        while (codec->engine_type.pad > 0 && length > 0 && bytes[length - 1] == ' ')
            length--;
        return kept_string(bytes, length, arena);
    }
    if (codec->by_value)
        return dm_string((const char *) &datum, codec->length); /* little-endian */
    const char *bytes = DatumGetPointer(datum);
    return kept_string(bytes, codec->length > 0 ? (size_t) codec->length : strlen(bytes), arena);
}

void damson_encode(const DamsonCodec *codec, Datum datum, void *value, DmArena *arena)
{
    switch ((DmKind) codec->engine_type.kind) {
    case DM_BOOL:
        *(uint8 *) value = DatumGetBool(datum);
        break;
    case DM_INT32:
        *(int32 *) value = codec->length == 2 ? DatumGetInt16(datum) : DatumGetInt32(datum);
        break;
    case DM_INT64:
        *(int64 *) value = DatumGetInt64(datum);
        break;
    case DM_FLOAT32:
        *(float4 *) value = DatumGetFloat4(datum);
        break;
    case DM_FLOAT64:
        *(float8 *) value = DatumGetFloat8(datum);
        break;
    case DM_DECIMAL:
        *(int64 *) value = damson_decimal_from_datum(flatten(datum), codec->engine_type.scale);
        break;
    case DM_NUMERIC:
        *(DmNumeric *) value = damson_numeric_from_datum(flatten(datum), arena);
        break;
    case DM_STRING:
        *(DmString *) value = encode_bytes(codec, datum, arena);
        break;
    case DM_KIND_COUNT:
        pg_unreachable();
    }
}

static Datum decode_varlena(const char *bytes, uint32 length, uint32 pad)
{
    size_t blanks = 0;
    if (pad > 0) {
        uint32 characters = pg_mbstrlen_with_len(bytes, (int) length);
        blanks = pad > characters ? pad - characters : 0;
    }
    struct varlena *value = palloc(VARHDRSZ + length + blanks);
    SET_VARSIZE(value, VARHDRSZ + length + blanks);
    memcpy(VARDATA(value), bytes, length);
    memset(VARDATA(value) + length, ' ', blanks);
    return PointerGetDatum(value);
}

static Datum decode_bytes(const DamsonCodec *codec, DmType held, const DmString *string)
{
    const char *bytes = dm_string_bytes(string);
    if (codec->length == -1)
        return decode_varlena(bytes, string->length, codec->type == BPCHAROID ? held.pad : 0);
    if (codec->length < 0)
        return CStringGetDatum(pnstrdup(bytes, string->length));

    if (string->length != (uint32) codec->length)
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("value of %u bytes cannot be of type %u", string->length, codec->type));
    if (!codec->by_value)
        return PointerGetDatum(memcpy(palloc(codec->length), bytes, codec->length));
    Datum aligned = 0;
    memcpy(&aligned, bytes, codec->length);
    return fetch_att(&aligned, true, codec->length);
}

Datum damson_decode(const DamsonCodec *codec, DmType held, const void *value)
{
    switch ((DmKind) held.kind) {
    case DM_BOOL:
        return BoolGetDatum(*(const uint8 *) value);
    case DM_INT32:
        return Int32GetDatum(*(const int32 *) value);
    case DM_INT64:
        return Int64GetDatum(*(const int64 *) value);
    case DM_FLOAT32:
        return Float4GetDatum(*(const float4 *) value);
    case DM_FLOAT64:
        return Float8GetDatum(*(const float8 *) value);
    case DM_DECIMAL:
        return damson_decimal_to_datum(*(const int64 *) value, held.scale);
    case DM_NUMERIC:
        return damson_numeric_to_datum(*(const DmNumeric *) value);
    case DM_STRING:
        return decode_bytes(codec, held, value);
    case DM_KIND_COUNT:
        break;
    }
    pg_unreachable();
}
