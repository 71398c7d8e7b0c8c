/* sort_key.c: no key is the start of another, so a container's key can be its parts' in a row. */
#include "postgres.h"

#include <math.h>
#include <sys/socket.h>

#include "access/htup_details.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/fmgroids.h"
#include "utils/inet.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/multirangetypes.h"
#include "utils/rangetypes.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"
#include "utils/varbit.h"

#include "catalog/codec.h"
#include "catalog/enum_ranks.h"
#include "catalog/numeric_datum.h"
#include "catalog/sort_key.h"
#include "compat/calls.h"
#include "compat/collation.h"
#include "vector/numeric.h"

typedef struct {
    StringInfoData bytes;
    Snapshot snapshot;
    DmArena *arena;
} Key;

typedef void Put(Key *key, DamsonKeyer *keyer, Datum value);

struct DamsonKeyer {
    Put *put;
    TypeCacheEntry *type;
    Oid collation; /* if it says more about strings than their bytes do */
    bool is_deterministic;
    DamsonKeyer **parts; /* of a row, by attribute; of any other container, one */
    TupleDesc fields;
    DamsonEnumRanks *ranks; /* read at first use */
};

/* What precedes each part of a container. */
enum { NO_MORE, A_VALUE, A_NULL };

static void put_byte(Key *key, int byte)
{
    appendStringInfoCharMacro(&key->bytes, (char) byte);
}

static void put_unsigned(Key *key, uint64 number, int width)
{
    while (width-- > 0)
        put_byte(key, (int) (number >> 8 * width & 0xFF));
}

static void put_signed(Key *key, int64 number, int width)
{
    put_unsigned(key, (uint64) number ^ UINT64CONST(1) << (8 * width - 1), width);
}

static void put_any_bytes(Key *key, const char *bytes, size_t length)
{
    for (size_t at = 0; at < length; at++) {
        put_byte(key, bytes[at]);
        if (bytes[at] == 0)
            put_byte(key, 1);
    }
    put_unsigned(key, 0, 2);
}

/* These two take the low bytes of a datum that is passed by value. */
static void put_integer(Key *key, DamsonKeyer *keyer, Datum value)
{
    put_signed(key, (int64) value, keyer->type->typlen);
}

static void put_natural(Key *key, DamsonKeyer *keyer, Datum value)
{
    put_unsigned(key, value, keyer->type->typlen);
}

static void put_fixed_bytes(Key *key, DamsonKeyer *keyer, Datum value)
{
    appendBinaryStringInfo(&key->bytes, DatumGetPointer(value), keyer->type->typlen);
}

static void put_float(Key *key, DamsonKeyer *keyer, Datum value)
{
    double number = keyer->type->typlen == 4 ? DatumGetFloat4(value) : DatumGetFloat8(value);
    double magnitude = fabs(number);
    int64 rank;
    memcpy(&rank, &magnitude, sizeof rank);
    put_signed(key, isnan(number) ? PG_INT64_MAX : number < 0 ? -rank : rank, 8);
}

static void put_numeric(Key *key, DamsonKeyer *keyer, Datum value)
{
    static const int places[] = {[DM_MINUS_INFINITY] = -2, [DM_PLUS_INFINITY] = 2, [DM_NAN] = 3};
    DmDigits number = dm_numeric_to_digits(
        damson_numeric_from_datum(PG_DETOAST_DATUM_PACKED(value), key->arena), key->arena);
    uint32 first = 0;
    if (number.class != DM_FINITE) {
        put_signed(key, places[number.class], 1);
        return;
    }
    while (number.count > 0 && number.digits[number.count - 1] == 0)
        number.count--;
    while (first < number.count && number.digits[first] == 0)
        first++;
    int64 sign = number.count == 0 ? 0 : number.negative ? -1 : 1;
    put_signed(key, sign, 1);
    put_signed(key, sign * (number.weight - (int64) first), 3);
    for (uint32 at = first; at < number.count; at++)
        put_signed(key, sign * (number.digits[at] + 1), 2);
    put_signed(key, 0, 2);
}

static void put_string(Key *key, const DamsonKeyer *keyer, const char *bytes, int length)
{
    if (OidIsValid(keyer->collation))
        damson_append_collation_key(&key->bytes, keyer->collation, bytes, length);
    if (!keyer->is_deterministic)
        return;
    appendBinaryStringInfo(&key->bytes, bytes, length);
    put_byte(key, 0);
}

static void put_text(Key *key, DamsonKeyer *keyer, Datum value)
{
    const text *string = DatumGetTextPP(value);
    put_string(key, keyer, VARDATA_ANY(string), VARSIZE_ANY_EXHDR(string));
}

static void put_padded_text(Key *key, DamsonKeyer *keyer, Datum value)
{
    text *string = DatumGetTextPP(value);
    put_string(key, keyer, VARDATA_ANY(string),
               bpchartruelen(VARDATA_ANY(string), VARSIZE_ANY_EXHDR(string)));
}

static void put_name(Key *key, DamsonKeyer *keyer, Datum value)
{
    const char *name = NameStr(*DatumGetName(value));
    put_string(key, keyer, name, (int) strlen(name));
}

static void put_bytea(Key *key, DamsonKeyer *keyer, Datum value)
{
    const bytea *bytes = DatumGetByteaPP(value);
    put_any_bytes(key, VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes));
}

static void put_bits(Key *key, DamsonKeyer *keyer, Datum value)
{
    const VarBit *bits = DatumGetVarBitP(value);
    put_any_bytes(key, (const char *) VARBITS(bits), VARBITBYTES(bits));
    put_unsigned(key, VARBITLEN(bits), 4);
}

static void put_interval(Key *key, DamsonKeyer *keyer, Datum value)
{
    const Interval *interval = DatumGetIntervalP(value);
    DmInt128 days = (int64) interval->month * DAYS_PER_MONTH + interval->day;
    DmInt128 microseconds = days * USECS_PER_DAY + interval->time;
    put_signed(key, (int64) (microseconds >> 64), 2);
    put_unsigned(key, (uint64) microseconds, 8);
}

static void put_zoned_time(Key *key, DamsonKeyer *keyer, Datum value)
{
    const TimeTzADT *time = DatumGetTimeTzADTP(value);
    put_signed(key, time->time + time->zone * USECS_PER_SEC, 8);
    put_signed(key, time->zone, 4);
}

/* The network's bits count first, then how many they are, and then the host's. */
static void put_address(Key *key, DamsonKeyer *keyer, Datum value)
{
    inet *address = DatumGetInetPP(value);
    const unsigned char *bytes = ip_addr(address);
    put_byte(key, ip_family(address));
    for (int bit = 0; bit < ip_bits(address); bit++)
        put_byte(key, A_VALUE + (bytes[bit / 8] >> (7 - bit % 8) & 1));
    put_byte(key, NO_MORE);
    appendBinaryStringInfo(&key->bytes, (const char *) bytes, ip_addrsize(address));
}

static void put_enum(Key *key, DamsonKeyer *keyer, Datum value)
{
    if (!keyer->ranks)
        keyer->ranks =
            damson_enum_ranks(keyer->type->type_id, key->snapshot, GetMemoryChunkContext(keyer));
    put_unsigned(key, damson_enum_rank(keyer->ranks, DatumGetObjectId(value)), 8);
}

/* A scalar document is an array of one, and comes before the true arrays of one. */
static void put_jsonb(Key *key, DamsonKeyer *keyer, Datum value)
{
    JsonbIterator *tokens = JsonbIteratorInit(&DatumGetJsonbP(value)->root);
    JsonbIteratorToken token;
    JsonbValue item;
    while ((token = JsonbIteratorNext(&tokens, &item, false)) != WJB_DONE) {
        if (token == WJB_END_ARRAY || token == WJB_END_OBJECT)
            continue;
        put_byte(key, item.type);
        if (item.type == jbvString)
            put_string(key, keyer, item.val.string.val, item.val.string.len);
        else if (item.type == jbvNumeric)
            put_numeric(key, keyer, NumericGetDatum(item.val.numeric));
        else if (item.type == jbvBool)
            put_byte(key, item.val.boolean);
        else if (item.type == jbvArray)
            put_unsigned(key, 2 * item.val.array.nElems + !item.val.array.rawScalar, 4);
        else if (item.type == jbvObject)
            put_unsigned(key, item.val.object.nPairs, 4);
    }
}

static void put_part(Key *key, DamsonKeyer *part, Datum value, bool is_null)
{
    put_byte(key, is_null ? A_NULL : A_VALUE);
    if (!is_null)
        part->put(key, part, value);
}

static void put_array(Key *key, DamsonKeyer *keyer, Datum value)
{
    ArrayType *array = DatumGetArrayTypeP(value);
    const TypeCacheEntry *type = keyer->parts[0]->type;
    ArrayMetaState layout = {.element_type = ARR_ELEMTYPE(array),
                             .typlen = type->typlen,
                             .typbyval = type->typbyval,
                             .typalign = type->typalign};
    ArrayIterator elements = array_create_iterator(array, 0, &layout);
    Datum element;
    bool is_null;
    while (array_iterate(elements, &element, &is_null))
        put_part(key, keyer->parts[0], element, is_null);
    put_byte(key, NO_MORE);
    put_byte(key, ARR_NDIM(array));
    for (int at = 0; at < ARR_NDIM(array); at++)
        put_signed(key, ARR_DIMS(array)[at], 4);
    for (int at = 0; at < ARR_NDIM(array); at++)
        put_signed(key, ARR_LBOUND(array)[at], 4);
}

static void put_row(Key *key, DamsonKeyer *keyer, Datum value)
{
    HeapTupleHeader row = DatumGetHeapTupleHeader(value);
    HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(row), .t_data = row};
    Datum *values = palloc(keyer->fields->natts * sizeof *values);
    bool *nulls = palloc(keyer->fields->natts * sizeof *nulls);
    heap_deform_tuple(&tuple, keyer->fields, values, nulls);
    for (int at = 0; at < keyer->fields->natts; at++) {
        if (keyer->parts[at])
            put_part(key, keyer->parts[at], values[at], nulls[at]);
    }
}

static void put_range(Key *key, DamsonKeyer *keyer, Datum value)
{
    RangeBound bounds[2];
    bool is_empty;
    range_deserialize(keyer->type, DatumGetRangeTypeP(value), &bounds[0], &bounds[1], &is_empty);
    put_byte(key, !is_empty);
    for (int at = 0; at < 2 && !is_empty; at++) {
        put_byte(key, bounds[at].infinite != bounds[at].lower);
        if (bounds[at].infinite)
            continue;
        keyer->parts[0]->put(key, keyer->parts[0], bounds[at].val);
        put_byte(key, bounds[at].inclusive != bounds[at].lower);
    }
}

static void put_multirange(Key *key, DamsonKeyer *keyer, Datum value)
{
    RangeType **ranges;
    int32 count;
    multirange_deserialize(keyer->type->rngtype, DatumGetMultirangeTypeP(value), &count, &ranges);
    for (int32 at = 0; at < count; at++)
        put_part(key, keyer->parts[0], RangeTypePGetDatum(ranges[at]), false);
    put_byte(key, NO_MORE);
}

/* Each stands for a comparison function, so a type with its own operator class matches none. */
static const struct {
    Oid comparison;
    Put *put;
} puts_by_comparison[] = {
    {F_BTINT2CMP, put_integer},
    {F_BTINT4CMP, put_integer},
    {F_BTINT8CMP, put_integer},
    {F_DATE_CMP, put_integer},
    {F_TIME_CMP, put_integer},
    {F_TIMESTAMP_CMP, put_integer},
    {F_TIMESTAMPTZ_CMP, put_integer},
    {F_CASH_CMP, put_integer},
    {F_BTBOOLCMP, put_natural},
    {F_BTCHARCMP, put_natural},
    {F_BTOIDCMP, put_natural},
    {F_PG_LSN_CMP, put_natural},
    {F_UUID_CMP, put_fixed_bytes},
    {F_MACADDR_CMP, put_fixed_bytes},
    {F_MACADDR8_CMP, put_fixed_bytes},
    {F_BTFLOAT4CMP, put_float},
    {F_BTFLOAT8CMP, put_float},
    {F_NUMERIC_CMP, put_numeric},
    {F_BTTEXTCMP, put_text},
    {F_BPCHARCMP, put_padded_text},
    {F_BTNAMECMP, put_name},
    {F_BYTEACMP, put_bytea},
    {F_BITCMP, put_bits},
    {F_VARBITCMP, put_bits},
    {F_INTERVAL_CMP, put_interval},
    {F_TIMETZ_CMP, put_zoned_time},
    {F_NETWORK_CMP, put_address},
    {F_ENUM_CMP, put_enum},
    {F_JSONB_CMP, put_jsonb},
    {F_BTARRAYCMP, put_array},
    {F_BTRECORDCMP, put_row},
    {F_RANGE_CMP, put_range},
    {F_MULTIRANGE_CMP, put_multirange},
};

static bool set_collation(DamsonKeyer *keyer, Oid collation, bool needs_order)
{
    if (!OidIsValid(collation))
        return false; /* PostgreSQL has an error for that */
    keyer->is_deterministic = get_collation_isdeterministic(collation);
    if (needs_order ? damson_collation_is_byte_order(collation) : keyer->is_deterministic)
        return true;
    keyer->collation = collation;
    return damson_collation_has_keys(collation);
}

static bool set_only_part(DamsonKeyer *keyer, Oid type, Oid collation, bool needs_order)
{
    keyer->parts = palloc(sizeof(DamsonKeyer *));
    keyer->parts[0] = damson_keyer(type, -1, collation, needs_order);
    return keyer->parts[0] != NULL;
}

static bool set_fields(DamsonKeyer *keyer, int32 typmod, bool needs_order)
{
    if (keyer->type->type_id == RECORDOID && typmod < 0)
        return false;
    keyer->fields = lookup_rowtype_tupdesc_copy(keyer->type->type_id, typmod);
    keyer->parts = palloc0(sizeof(DamsonKeyer *) * keyer->fields->natts);
    for (int at = 0; at < keyer->fields->natts; at++) {
        const FormData_pg_attribute *field = TupleDescAttr(keyer->fields, at);
        if (field->attisdropped)
            continue;
        keyer->parts[at] =
            damson_keyer(field->atttypid, field->atttypmod, field->attcollation, needs_order);
        if (!keyer->parts[at])
            return false;
    }
    return true;
}

static bool set_bounds(DamsonKeyer *keyer, bool needs_order)
{
    const TypeCacheEntry *range = keyer->type;
    return set_only_part(keyer, range->rngelemtype->type_id, range->rng_collation, needs_order) &&
           keyer->parts[0]->type->cmp_proc == range->rng_cmp_proc_finfo.fn_oid;
}

static bool complete(DamsonKeyer *keyer, int32 typmod, Oid collation, bool needs_order)
{
    Put *put = keyer->put;
    if (put == put_text || put == put_padded_text || put == put_name)
        return set_collation(keyer, collation, needs_order);
    if (put == put_jsonb)
        return set_collation(keyer, DEFAULT_COLLATION_OID, needs_order);
    if (put == put_array)
        return set_only_part(keyer, keyer->type->typelem, collation, needs_order);
    if (put == put_row)
        return set_fields(keyer, typmod, needs_order);
    if (put == put_range)
        return set_bounds(keyer, needs_order);
    if (put == put_multirange)
        return set_only_part(keyer, keyer->type->rngtype->type_id, InvalidOid, needs_order);
    /* A regclass compares as an OID, which is another on each node. */
    return put == put_enum || (put && damson_type_is_portable(keyer->type->type_id));
}

DamsonKeyer *damson_keyer(Oid type, int32 typmod, Oid collation, bool needs_order)
{
    check_stack_depth();
    DamsonKeyer *keyer = palloc0(sizeof *keyer);
    keyer->type = lookup_type_cache(getBaseType(type), TYPECACHE_CMP_PROC | TYPECACHE_RANGE_INFO |
                                                           TYPECACHE_MULTIRANGE_INFO);
    for (size_t at = 0; at < lengthof(puts_by_comparison); at++) {
        if (puts_by_comparison[at].comparison == keyer->type->cmp_proc)
            keyer->put = puts_by_comparison[at].put;
    }
    return complete(keyer, typmod, collation, needs_order) ? keyer : NULL;
}

DmString damson_sort_key(DamsonKeyer *keyer, Datum value, Snapshot snapshot, DmArena *arena)
{
    Key key = {.snapshot = snapshot, .arena = arena};
    initStringInfo(&key.bytes);
    keyer->put(&key, keyer, value);
    const char *bytes = key.bytes.len > DM_STRING_INLINE_BYTES
                            ? dm_copy(arena, key.bytes.data, key.bytes.len)
                            : key.bytes.data;
    return dm_string(bytes, key.bytes.len);
}
