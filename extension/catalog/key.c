#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/typcache.h"

#include "catalog/key.h"

static DmVector without_blanks(const DmVector *values, uint32 count, DmArena *arena)
{
    DmString *trimmed = DM_ARRAY(arena, DmString, count);
    for (uint32 row = 0; row < count; row++) {
        const DmString *string = dm_vector_at(values, row);
        const char *bytes = dm_string_bytes(string);
        trimmed[row] = dm_string(bytes, bpchartruelen((char *) bytes, (int) string->length));
    }
    return (DmVector){.type = values->type, .values = trimmed, .nulls = values->nulls};
}

static DmVector names_as_text(const DamsonCodec *codec, const DmVector *values, uint32 count,
                              DmArena *arena)
{
    DmString *texts = DM_NEW_ARRAY(arena, DmString, count);
    for (uint32 row = 0; row < count; row++) {
        if (dm_vector_is_null(values, row))
            continue;
        Name name = DatumGetName(damson_decode(codec, values->type, dm_vector_at(values, row)));
        texts[row] = dm_string(dm_copy_text(arena, NameStr(*name)), strlen(NameStr(*name)));
    }
    return (DmVector){.type = DM_TYPE(DM_STRING), .values = texts, .nulls = values->nulls};
}

static void hash_opaque(const DamsonCodec *codec, Oid collation, const DmVector *values,
                        uint32 count, int64 *hashes)
{
    TypeCacheEntry *type = lookup_type_cache(codec->type, TYPECACHE_HASH_EXTENDED_PROC_FINFO);
    if (!OidIsValid(type->hash_extended_proc))
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
                errmsg("could not identify an extended hash function for type %s",
                       format_type_be(codec->type)));
    for (uint32 row = 0; row < count; row++) {
        if (dm_vector_is_null(values, row))
            continue;
        Datum datum = damson_decode(codec, values->type, dm_vector_at(values, row));
        hashes[row] = DatumGetInt64(
            FunctionCall2Coll(&type->hash_extended_proc_finfo, collation, datum, Int64GetDatum(0)));
    }
}

DmVector damson_key_vector(const DamsonCodec *codec, Oid collation, const DmVector *values,
                           uint32 count, DmArena *arena)
{
    if (codec->type == BPCHAROID && values->type.pad == 0)
        return without_blanks(values, count, arena);
    if (codec->type == NAMEOID)
        return names_as_text(codec, values, count, arena);
    if (!codec->opaque)
        return *values;

    int64 *hashes = DM_NEW_ARRAY(arena, int64, count);
    if (damson_type_hashes_alike(codec->type))
        hash_opaque(codec, collation, values, count, hashes);
    return (DmVector){.type = DM_TYPE(DM_INT64), .values = hashes, .nulls = values->nulls};
}
