#include "postgres.h"

#include "access/stratnum.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "catalog/key.h"
#include "table/shell_keys.h"
#include "vector/placement.h"

#define NULL_TESTS (SK_SEARCHNULL | SK_SEARCHNOTNULL)

/* On the wire it is followed by the images of its values. */
typedef struct {
    uint32 flags;
    uint32 value_count; /* none of them is NULL */
    Oid built_in_type;  /* of the values, if it is not the operator class's */
    AttrNumber column;  /* of the index */
    StrategyNumber strategy;
} Condition;

typedef struct {
    Condition condition;
    Datum *values;
} Key;

static Oid operand_type(Relation index, const Condition *condition)
{
    return OidIsValid(condition->built_in_type) ? condition->built_in_type
                                                : index->rd_opcintype[condition->column - 1];
}

static Oid stored_type(Relation index, const Condition *condition)
{
    return getBaseType(TupleDescAttr(RelationGetDescr(index), condition->column - 1)->atttypid);
}

/* An index on a regclass compares plain OIDs, which must travel as names. */
static DamsonColumn value_column(Relation index, const Condition *condition)
{
    Oid type = operand_type(index, condition);
    if (IsPolymorphicType(type) || type == OIDOID)
        type = stored_type(index, condition);
    return (DamsonColumn){
        .number = 1, .portable = damson_type_is_portable(type), .codec = damson_codec(type, -1)};
}

static bool can_travel(Relation index, const Condition *condition)
{
    Oid type = stored_type(index, condition);
    if (condition->flags & NULL_TESTS)
        return true;
    return condition->built_in_type < FirstGenbkiObjectId &&
           (condition->strategy == BTEqualStrategyNumber || damson_type_is_portable(type) ||
            type_is_enum(type));
}

static void take_elements(Key *key, Datum argument)
{
    ArrayType *array = DatumGetArrayTypeP(argument);
    ArrayIterator elements = array_create_iterator(array, 0, NULL);
    Datum value;
    bool is_null;
    key->values = palloc(sizeof(Datum) * ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)));
    while (array_iterate(elements, &value, &is_null))
        if (!is_null)
            key->values[key->condition.value_count++] = value;
}

/* Of a row comparison, only what it implies for its first column is kept. */
static Key make_key(Relation index, const ScanKeyData *source)
{
    StrategyNumber strategy = source->sk_strategy;
    if (source->sk_flags & SK_ROW_HEADER) {
        source = (const ScanKeyData *) DatumGetPointer(source->sk_argument);
        strategy = strategy < BTEqualStrategyNumber ? BTLessEqualStrategyNumber
                                                    : BTGreaterEqualStrategyNumber;
    }
    Key key = {.condition = {.flags = source->sk_flags & (SK_SEARCHARRAY | NULL_TESTS),
                             .column = source->sk_attno,
                             .strategy = strategy}};
    if (source->sk_subtype != index->rd_opcintype[source->sk_attno - 1])
        key.condition.built_in_type = source->sk_subtype;
    if (source->sk_flags & SK_ISNULL)
        return key;
    if (source->sk_flags & SK_SEARCHARRAY) {
        take_elements(&key, source->sk_argument);
    } else {
        key.values = unconstify(Datum *, &source->sk_argument);
        key.condition.value_count = 1;
    }
    return key;
}

static void put_key(DamsonCall *call, Relation index, const Key *key)
{
    DamsonColumn column = value_column(index, &key->condition);
    DamsonColumns columns = {1, &column, &column.codec.engine_type};
    dm_put_bytes(&call->request, &key->condition, sizeof key->condition);
    for (uint32 at = 0; at < key->condition.value_count; at++)
        damson_put_image(&call->request, damson_image_of_values(&columns, &key->values[at],
                                                                &(bool){false}, call->arena));
}

static Form_pg_attribute key_attribute(const DamsonCall *call, int part)
{
    return TupleDescAttr(RelationGetDescr(call->table), call->placement->keys[part] - 1);
}

static DmVector key_part(const DamsonCall *call, int part, const DamsonCodec *codec, Datum value,
                         bool is_null)
{
    DmVector vector = damson_vector_of(codec, value, is_null, call->arena);
    return damson_key_vector(codec, key_attribute(call, part)->attcollation, &vector, 1,
                             call->arena);
}

static int segment_of_parts(const DamsonCall *call, const DmVector *parts)
{
    uint64 hash;
    dm_placement_hash(parts, call->placement->key_count, 1, &hash);
    return (int) dm_placement_segment(hash, call->placement->segment_count);
}

int damson_segment_of_row(DamsonCall *call, TupleTableSlot *slot)
{
    DmVector parts[INDEX_MAX_KEYS];
    for (int part = 0; part < call->placement->key_count; part++) {
        Form_pg_attribute attribute = key_attribute(call, part);
        DamsonCodec codec = damson_codec(attribute->atttypid, attribute->atttypmod);
        bool is_null;
        Datum value = slot_getattr(slot, attribute->attnum, &is_null);
        parts[part] = key_part(call, part, &codec, value, is_null);
    }
    return segment_of_parts(call, parts);
}

static bool is_integer(Oid type)
{
    return type == INT2OID || type == INT4OID || type == INT8OID;
}

/* Whether the rows that match have, in this column, the hash of one of the key's values. */
static bool fixes_hash(Relation index, const Condition *condition, Form_pg_attribute attribute)
{
    int at = condition->column - 1;
    Oid collation = index->rd_indcollation[at];
    if (index->rd_index->indkey.values[at] != attribute->attnum)
        return false;
    if (condition->flags & NULL_TESTS)
        return condition->flags & SK_SEARCHNULL;
    return condition->strategy == BTEqualStrategyNumber &&
           (!OidIsValid(condition->built_in_type) || is_integer(condition->built_in_type)) &&
           (!OidIsValid(collation) || get_collation_isdeterministic(collation)) &&
           index->rd_opfamily[at] ==
               lookup_type_cache(attribute->atttypid, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
}

typedef struct {
    const DamsonCall *call;
    const Key *keys[INDEX_MAX_KEYS]; /* for each part of the distribution key */
    DmVector parts[INDEX_MAX_KEYS];
    int tries_left;
    Bitmapset *segments;
} Search;

static void try_combinations(Search *search, int part)
{
    const DamsonCall *call = search->call;
    if (part >= call->placement->key_count) {
        search->segments = bms_add_member(search->segments, segment_of_parts(call, search->parts));
        search->tries_left--;
        return;
    }
    const Key *key = search->keys[part];
    Oid type = key->condition.built_in_type;
    DamsonCodec codec = damson_codec(
        OidIsValid(type) ? type : getBaseType(key_attribute(call, part)->atttypid), -1);
    bool is_null = key->condition.value_count == 0;
    for (uint32 at = 0; at < Max(key->condition.value_count, 1) && search->tries_left > 0; at++) {
        search->parts[part] = key_part(call, part, &codec, is_null ? 0 : key->values[at], is_null);
        try_combinations(search, part + 1);
    }
}

static Bitmapset *possible_segments(const DamsonCall *call, Relation index, const Key *keys,
                                    int count)
{
    const DamsonPlacement *placement = call->placement;
    Search search = {.call = call, .tries_left = 8 * placement->segment_count};
    if (placement->distribution == DAMSON_REPLICATED)
        return bms_make_singleton(damson_own_copy(placement));
    bool is_fixed = placement->distribution == DAMSON_HASHED;
    for (int part = 0; is_fixed && part < placement->key_count; part++) {
        for (int at = 0; at < count && !search.keys[part]; at++)
            if (fixes_hash(index, &keys[at].condition, key_attribute(call, part)))
                search.keys[part] = &keys[at];
        is_fixed = search.keys[part] != NULL;
    }
    if (is_fixed)
        try_combinations(&search, 0);
    return is_fixed && search.tries_left > 0 ? search.segments
                                             : bms_add_range(NULL, 0, placement->segment_count - 1);
}

Bitmapset *damson_put_keys(DamsonCall *call, Relation index, const ScanKeyData *keys, int count,
                           bool *needs_recheck)
{
    Key *kept = palloc(sizeof(Key) * count);
    int kept_count = 0;
    *needs_recheck = false;
    for (int at = 0; at < count; at++) {
        Key key = make_key(index, &keys[at]);
        if (key.condition.value_count == 0 && !(key.condition.flags & NULL_TESTS))
            return NULL;
        bool travels = can_travel(index, &key.condition);
        if (travels)
            kept[kept_count++] = key;
        *needs_recheck |= !travels || (keys[at].sk_flags & SK_ROW_HEADER);
    }
    dm_put_u64(&call->request, kept_count);
    for (int at = 0; at < kept_count; at++)
        put_key(call, index, &kept[at]);
    return possible_segments(call, index, kept, kept_count);
}

static Datum get_argument(DmReader *reader, Relation index, const Condition *condition,
                          DmArena *arena)
{
    DamsonColumn column = value_column(index, condition);
    DamsonColumns columns = {1, &column, &column.codec.engine_type};
    Datum *values = palloc(sizeof(Datum) * condition->value_count);
    for (uint32 at = 0; at < condition->value_count; at++) {
        DamsonImage image = damson_get_image(reader);
        DmReader batch = {image.data, image.bytes, reader->subject};
        DmVector vector;
        damson_import_batch(&columns, &batch, &vector, arena);
        values[at] = damson_decode(&column.codec, vector.type, vector.values);
    }
    if (!(condition->flags & SK_SEARCHARRAY))
        return values[0];
    int16 length;
    bool by_value;
    char alignment;
    get_typlenbyvalalign(column.codec.type, &length, &by_value, &alignment);
    return PointerGetDatum(construct_array(values, (int) condition->value_count, column.codec.type,
                                           length, by_value, alignment));
}

static void get_key(DmReader *reader, Relation index, ScanKey key, DmArena *arena)
{
    const Condition *condition = dm_get_bytes(reader, sizeof *condition);
    int at = condition->column - 1;
    if (at < 0 || at >= IndexRelationGetNumberOfKeyAttributes(index))
        dm_reader_refuse(reader, "the index lacks a column");
    if (condition->flags & NULL_TESTS) {
        ScanKeyEntryInitialize(key, (int) condition->flags | SK_ISNULL, condition->column,
                               InvalidStrategy, InvalidOid, InvalidOid, InvalidOid, 0);
        return;
    }
    Oid type = operand_type(index, condition);
    Oid comparison = get_opfamily_member(index->rd_opfamily[at], index->rd_opcintype[at], type,
                                         (int16) condition->strategy);
    if (!OidIsValid(comparison) || condition->value_count == 0)
        dm_reader_refuse(reader, "the index lacks an operator");
    ScanKeyEntryInitialize(key, (int) condition->flags, condition->column, condition->strategy,
                           type, index->rd_indcollation[at], get_opcode(comparison),
                           get_argument(reader, index, condition, arena));
}

ScanKey damson_get_keys(DmReader *reader, Relation index, int *count, DmArena *arena)
{
    *count = (int) dm_get_u64(reader);
    ScanKey keys = palloc(sizeof(ScanKeyData) * *count);
    for (int at = 0; at < *count; at++)
        get_key(reader, index, &keys[at], arena);
    return keys;
}
