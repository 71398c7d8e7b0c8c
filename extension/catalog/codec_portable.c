/* codec_portable.c: values that hold OIDs, in a form that any node can read.
 *
 * Containers are taken apart rather than printed, so no setting plays a part and no domain's
 * constraint runs again. Only what names a catalog object becomes text. Each part comes with its
 * layout, so that no bytes are taken for another type's. */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/multirangetypes.h"
#include "utils/rangetypes.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "base/bytes.h"
#include "catalog/acting.h"
#include "catalog/codec.h"
#include "compat/calls.h"

enum { BOUND_INFINITE = 1, BOUND_INCLUSIVE = 2 };

static void put_value(DmBuffer *out, Oid type, Datum datum);
static Datum get_value(DmReader *in, Oid type);

static void expect(DmReader *in, uint32 number, Oid type)
{
    if (dm_get_u32(in) != number)
        damson_refuse_replaced("type", format_type_be(type));
}

/* Names are looked up directly, as a value's type may be in a schema that its user cannot use. */
static void put_type(DmBuffer *out, Oid type)
{
    HeapTuple tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));
    if (!HeapTupleIsValid(tuple))
        elog(ERROR, "cache lookup failed for type %u", type);
    Form_pg_type form = (Form_pg_type) GETSTRUCT(tuple);
    dm_put_text(out, get_namespace_name(form->typnamespace));
    dm_put_text(out, NameStr(form->typname));
    ReleaseSysCache(tuple);
}

static Oid get_type(DmReader *in)
{
    const char *schema = dm_get_text(in);
    const char *name = dm_get_text(in);
    Oid type = GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(name),
                               ObjectIdGetDatum(get_namespace_oid(schema, false)));
    if (!OidIsValid(type))
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
                errmsg("type \"%s.%s\" does not exist", schema, name));
    return type;
}

static void put_plain(DmBuffer *out, Oid type, Datum datum)
{
    DamsonCodec codec = {.type = type, .engine_type = DM_TYPE(DM_STRING)};
    DmString string;
    get_typlenbyval(type, &codec.length, &codec.by_value);
    damson_encode(&codec, datum, &string, out->arena);
    dm_put_u32(out, string.length);
    dm_put_bytes(out, dm_string_bytes(&string), string.length);
}

static Datum get_plain(DmReader *in, Oid type)
{
    DamsonCodec codec = {.type = type, .engine_type = DM_TYPE(DM_STRING)};
    get_typlenbyval(type, &codec.length, &codec.by_value);
    uint32 length = dm_get_u32(in);
    DmString string = dm_string(dm_get_bytes(in, length), length);
    return damson_decode(&codec, codec.engine_type, &string);
}

/* Not enum_in, which refuses a label that this transaction added. */
static Datum get_enum(DmReader *in, Oid type)
{
    const char *label = dm_get_text(in);
    Oid value = GetSysCacheOid2(ENUMTYPOIDNAME, Anum_pg_enum_oid, ObjectIdGetDatum(type),
                                CStringGetDatum(label));
    if (!OidIsValid(value))
        ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
                errmsg("invalid input value for enum %s: \"%s\"", format_type_be(type), label));
    return ObjectIdGetDatum(value);
}

/* A name without its argument types may be ambiguous. */
static Oid unambiguous(Oid reference_type)
{
    return reference_type == REGPROCOID   ? REGPROCEDUREOID
           : reference_type == REGOPEROID ? REGOPERATOROID
                                          : reference_type;
}

/* Until the caller's nesting level of settings ends. */
static void qualify_names(void)
{
    (void) set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET, PGC_S_SESSION,
                             GUC_ACTION_SAVE, true, 0, false);
}

static void put_reference(DmBuffer *out, Oid type, Datum datum)
{
    Oid output;
    bool is_varlena;
    getTypeOutputInfo(unambiguous(type), &output, &is_varlena);
    int level = NewGUCNestLevel();
    qualify_names();
    dm_put_text(out, OidOutputFunctionCall(output, datum));
    AtEOXact_GUC(true, level);
}

static Datum get_reference(DmReader *in, Oid type)
{
    Oid input;
    Oid parameter;
    char *name = pstrdup(dm_get_text(in));
    if (type == REGOPEROID && strcmp(name, "0") == 0)
        return ObjectIdGetDatum(InvalidOid);
    getTypeInputInfo(unambiguous(type), &input, &parameter);
    /* Having the value takes no privilege on the schema that it names. No user's code runs here. */
    DamsonActing acting = damson_act_as(BOOTSTRAP_SUPERUSERID);
    qualify_names();
    Datum datum = OidInputFunctionCall(input, name, parameter, -1);
    damson_stop_acting(acting);
    return datum;
}

static void put_nullable(DmBuffer *out, Oid type, Datum datum, bool is_null)
{
    dm_put_u32(out, is_null);
    if (!is_null)
        put_value(out, type, datum);
}

static Datum get_nullable(DmReader *in, Oid type, bool *is_null)
{
    *is_null = dm_get_u32(in) != 0;
    return *is_null ? (Datum) 0 : get_value(in, type);
}

/* Only such a value has to name its type. */
static bool is_open(Oid declared)
{
    return declared == RECORDOID || declared == RECORDARRAYOID || declared == ANYARRAYOID;
}

static void put_array(DmBuffer *out, Oid declared, Datum datum)
{
    ArrayType *array = DatumGetArrayTypeP(datum);
    Oid element_type = is_open(declared) ? ARR_ELEMTYPE(array) : get_element_type(declared);
    if (is_open(declared))
        put_type(out, element_type);
    dm_put_u32(out, ARR_NDIM(array));
    for (int at = 0; at < ARR_NDIM(array); at++) {
        dm_put_u32(out, ARR_DIMS(array)[at]);
        dm_put_u32(out, ARR_LBOUND(array)[at]);
    }
    ArrayIterator elements = array_create_iterator(array, 0, NULL);
    Datum element;
    bool is_null;
    while (array_iterate(elements, &element, &is_null))
        put_nullable(out, element_type, element, is_null);
}

static Datum get_array(DmReader *in, Oid declared)
{
    TypeCacheEntry *element =
        lookup_type_cache(is_open(declared) ? get_type(in) : get_element_type(declared), 0);
    int sizes[MAXDIM];
    int lower_bounds[MAXDIM];
    uint32 dimensions = dm_get_u32(in);
    if (dimensions > MAXDIM)
        dm_reader_refuse(in, "too many dimensions");
    for (uint32 at = 0; at < dimensions; at++) {
        sizes[at] = (int) dm_get_u32(in);
        lower_bounds[at] = (int) dm_get_u32(in);
    }
    int count = ArrayGetNItems((int) dimensions, sizes);
    Datum *datums = palloc(count * sizeof *datums);
    bool *nulls = palloc(count * sizeof *nulls);
    for (int at = 0; at < count; at++)
        datums[at] = get_nullable(in, element->type_id, &nulls[at]);
    return PointerGetDatum(construct_md_array(datums, nulls, (int) dimensions, sizes, lower_bounds,
                                              element->type_id, element->typlen, element->typbyval,
                                              element->typalign));
}

static uint32 count_fields(TupleDesc fields)
{
    uint32 count = 0;
    for (int at = 0; at < fields->natts; at++)
        count += !TupleDescAttr(fields, at)->attisdropped;
    return count;
}

/* An anonymous record's fields are known only to the backend that made it. */
static void put_fields(DmBuffer *out, TupleDesc fields)
{
    dm_put_u32(out, count_fields(fields));
    for (int at = 0; at < fields->natts; at++) {
        Form_pg_attribute field = TupleDescAttr(fields, at);
        if (field->attisdropped)
            continue;
        dm_put_text(out, NameStr(field->attname));
        put_type(out, field->atttypid);
        dm_put_u32(out, field->atttypmod);
        bool own_collation = field->attcollation != get_typcollation(field->atttypid);
        put_nullable(out, REGCOLLATIONOID, ObjectIdGetDatum(field->attcollation), !own_collation);
    }
}

static TupleDesc get_fields(DmReader *in)
{
    uint32 count = dm_get_u32(in);
    if (count > MaxTupleAttributeNumber)
        dm_reader_refuse(in, "too many fields");
    TupleDesc fields = CreateTemplateTupleDesc((int) count);
    for (AttrNumber number = 1; number <= fields->natts; number++) {
        const char *name = dm_get_text(in);
        Oid type = get_type(in);
        TupleDescInitEntry(fields, number, name, type, (int32) dm_get_u32(in), 0);
        bool is_usual;
        Datum collation = get_nullable(in, REGCOLLATIONOID, &is_usual);
        if (!is_usual)
            TupleDescInitEntryCollation(fields, number, DatumGetObjectId(collation));
    }
    return BlessTupleDesc(fields);
}

static void put_row(DmBuffer *out, Oid declared, Datum datum)
{
    HeapTupleHeader row = DatumGetHeapTupleHeader(datum);
    Oid type = HeapTupleHeaderGetTypeId(row);
    TupleDesc fields = lookup_rowtype_tupdesc(type, HeapTupleHeaderGetTypMod(row));
    HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(row), .t_data = row};
    Datum *datums = palloc(fields->natts * sizeof *datums);
    bool *nulls = palloc(fields->natts * sizeof *nulls);
    heap_deform_tuple(&tuple, fields, datums, nulls);

    if (is_open(declared))
        put_type(out, type);
    if (is_open(declared) && type == RECORDOID)
        put_fields(out, fields);
    dm_put_u32(out, count_fields(fields));
    for (int at = 0; at < fields->natts; at++)
        if (!TupleDescAttr(fields, at)->attisdropped)
            put_nullable(out, TupleDescAttr(fields, at)->atttypid, datums[at], nulls[at]);
    ReleaseTupleDesc(fields);
}

static Datum get_row(DmReader *in, Oid declared)
{
    Oid type = is_open(declared) ? get_type(in) : declared;
    TupleDesc fields = type == RECORDOID ? get_fields(in) : lookup_rowtype_tupdesc(type, -1);
    expect(in, count_fields(fields), type);
    Datum *datums = palloc0(fields->natts * sizeof *datums);
    bool *nulls = palloc(fields->natts * sizeof *nulls);
    for (int at = 0; at < fields->natts; at++) {
        nulls[at] = true;
        if (!TupleDescAttr(fields, at)->attisdropped)
            datums[at] = get_nullable(in, TupleDescAttr(fields, at)->atttypid, &nulls[at]);
    }
    HeapTuple tuple = heap_form_tuple(fields, datums, nulls);
    ReleaseTupleDesc(fields);
    return HeapTupleGetDatum(tuple);
}

static void put_range(DmBuffer *out, TypeCacheEntry *type, const RangeType *range)
{
    RangeBound bounds[2];
    bool empty;
    range_deserialize(type, range, &bounds[0], &bounds[1], &empty);
    dm_put_u32(out, empty);
    for (int at = 0; at < 2 && !empty; at++) {
        dm_put_u32(out, (bounds[at].infinite ? BOUND_INFINITE : 0) |
                            (bounds[at].inclusive ? BOUND_INCLUSIVE : 0));
        if (!bounds[at].infinite)
            put_value(out, type->rngelemtype->type_id, bounds[at].val);
    }
}

static RangeType *get_range(DmReader *in, TypeCacheEntry *type)
{
    RangeBound bounds[2] = {{.lower = true}, {.lower = false}};
    bool empty = dm_get_u32(in) != 0;
    for (int at = 0; at < 2 && !empty; at++) {
        uint32 flags = dm_get_u32(in);
        bounds[at].infinite = (flags & BOUND_INFINITE) != 0;
        bounds[at].inclusive = (flags & BOUND_INCLUSIVE) != 0;
        if (!bounds[at].infinite)
            bounds[at].val = get_value(in, type->rngelemtype->type_id);
    }
    return empty ? make_empty_range(type)
                 : range_serialize(type, &bounds[0], &bounds[1], false, NULL);
}

static void put_multirange(DmBuffer *out, Oid type, Datum datum)
{
    TypeCacheEntry *range_type = lookup_type_cache(type, TYPECACHE_MULTIRANGE_INFO)->rngtype;
    RangeType **ranges;
    int32 count;
    multirange_deserialize(range_type, DatumGetMultirangeTypeP(datum), &count, &ranges);
    dm_put_u32(out, count);
    for (int32 at = 0; at < count; at++)
        put_range(out, range_type, ranges[at]);
}

static Datum get_multirange(DmReader *in, Oid type)
{
    TypeCacheEntry *range_type = lookup_type_cache(type, TYPECACHE_MULTIRANGE_INFO)->rngtype;
    uint32 count = dm_get_u32(in);
    RangeType **ranges = palloc(count * sizeof(RangeType *));
    for (uint32 at = 0; at < count; at++)
        ranges[at] = get_range(in, range_type);
    return PointerGetDatum(make_multirange(type, range_type, (int32) count, ranges));
}

static void put_value(DmBuffer *out, Oid type, Datum datum)
{
    check_stack_depth();
    type = getBaseType(type);
    dm_put_u32(out, damson_base_layout(type));
    switch (damson_type_shape(type)) {
    case DAMSON_SHAPE_PLAIN:
        put_plain(out, type, datum);
        break;
    case DAMSON_SHAPE_ENUM:
        dm_put_text(out, DatumGetCString(DirectFunctionCall1(enum_out, datum)));
        break;
    case DAMSON_SHAPE_REFERENCE:
        put_reference(out, type, datum);
        break;
    case DAMSON_SHAPE_ARRAY:
        put_array(out, type, datum);
        break;
    case DAMSON_SHAPE_ROW:
        put_row(out, type, datum);
        break;
    case DAMSON_SHAPE_RANGE:
        put_range(out, lookup_type_cache(type, TYPECACHE_RANGE_INFO), DatumGetRangeTypeP(datum));
        break;
    case DAMSON_SHAPE_MULTIRANGE:
        put_multirange(out, type, datum);
        break;
    }
}

static Datum get_value(DmReader *in, Oid type)
{
    check_stack_depth();
    type = getBaseType(type);
    expect(in, damson_base_layout(type), type);
    switch (damson_type_shape(type)) {
    case DAMSON_SHAPE_PLAIN:
        return get_plain(in, type);
    case DAMSON_SHAPE_ENUM:
        return get_enum(in, type);
    case DAMSON_SHAPE_REFERENCE:
        return get_reference(in, type);
    case DAMSON_SHAPE_ARRAY:
        return get_array(in, type);
    case DAMSON_SHAPE_ROW:
        return get_row(in, type);
    case DAMSON_SHAPE_RANGE:
        return PointerGetDatum(get_range(in, lookup_type_cache(type, TYPECACHE_RANGE_INFO)));
    case DAMSON_SHAPE_MULTIRANGE:
        return get_multirange(in, type);
    }
    pg_unreachable();
}

static DmString export_one(const DamsonCodec *codec, const DmString *value, DmArena *arena)
{
    DmBuffer out = {.arena = arena};
    put_value(&out, codec->type, damson_decode(codec, codec->engine_type, value));
    return dm_string(out.data, (uint32) out.length);
}

static DmString import_one(const DamsonCodec *codec, const DmString *string, DmArena *arena)
{
    DmReader in = {dm_string_bytes(string), string->length, "value from another node"};
    DmString value;
    damson_encode(codec, get_value(&in, codec->type), &value, arena);
    return value;
}

static DmVector convert(DmString (*convert_one)(const DamsonCodec *, const DmString *, DmArena *),
                        const DamsonCodec *codec, const DmVector *input, uint32 count,
                        DmArena *arena)
{
    MemoryContext scratch =
        AllocSetContextCreate(CurrentMemoryContext, "damson conversion", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(scratch);
    DmString *output = DM_NEW_ARRAY(arena, DmString, count);
    for (uint32 row = 0; row < count; row++) {
        if (!dm_vector_is_null(input, row))
            output[row] = convert_one(codec, dm_vector_at(input, row), arena);
        MemoryContextReset(scratch);
    }
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(scratch);
    return (DmVector){.type = input->type,
                      .values = output,
                      .nulls = input->nulls ? dm_copy(arena, input->nulls, count) : NULL};
}

DmVector damson_export(const DamsonCodec *codec, const DmVector *values, uint32 count,
                       DmArena *arena)
{
    return convert(export_one, codec, values, count, arena);
}

DmVector damson_import(const DamsonCodec *codec, const DmVector *strings, uint32 count,
                       DmArena *arena)
{
    return convert(import_one, codec, strings, count, arena);
}
