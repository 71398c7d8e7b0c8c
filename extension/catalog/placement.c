/* placement.c: a table's placement, from its options to its security label and back.
 *
 * The label is a stored format: a text array of the options, written out in full, after a version.
 *   {version=1,distribution=hashed,"distributed_by=a, b",order_by=day,segments=3}
 * The count of segments comes last, and only if the rows are not on this node. */
#include "postgres.h"

#include "access/reloptions.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "commands/defrem.h"
#include "commands/seclabel.h"
#include "parser/parse_relation.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/typcache.h"
#include "utils/varlena.h"

#include "catalog/codec.h"
#include "catalog/node.h"
#include "catalog/placement.h"
#include "compat/calls.h"
#include "compat/columns.h"

#define LABEL_VERSION "1"
#define COUNT_PREFIX ",segments="

typedef enum { OPTION_DISTRIBUTION, OPTION_KEYS, OPTION_ORDER, OPTION_COUNT } Option;

static const char *const option_names[] = {"distribution", "distributed_by", "order_by"};
static const char *const distribution_names[] = {
    [DAMSON_HASHED] = "hashed", [DAMSON_REPLICATED] = "replicated", [DAMSON_RANDOM] = "random"};

typedef struct {
    Oid relid;
    bool is_complete; /* else it has only the count of segments */
    DamsonPlacement placement;
} CacheEntry;

static HTAB *cache;
static CacheEntry *last_used;
static uint64 invalidation_count;

bool damson_is_table(Oid relid)
{
    HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
    if (!HeapTupleIsValid(tuple))
        return false;
    Form_pg_class row = (Form_pg_class) GETSTRUCT(tuple);
    Oid method = RELKIND_HAS_TABLE_AM(row->relkind) ? row->relam : InvalidOid;
    ReleaseSysCache(tuple);
    return OidIsValid(method) && method != HEAP_TABLE_AM_OID &&
           method == get_am_oid(DAMSON_NAME, true);
}

static int find_name(const char *const *names, int count, const char *name)
{
    for (int i = 0; i < count; i++)
        if (strcmp(names[i], name) == 0)
            return i;
    return -1;
}

bool damson_is_placement_option(const char *name)
{
    return find_name(option_names, OPTION_COUNT, name) >= 0;
}

/* NULL if it can be one. Otherwise a sentence. */
static const char *why_not_key(Form_pg_attribute column)
{
    Oid type = column->atttypid;
    if (!OidIsValid(lookup_type_cache(type, TYPECACHE_HASH_EXTENDED_PROC)->hash_extended_proc))
        return psprintf("Type %s has no hash function.", format_type_be(type));
    if (damson_type_has_fields(type))
        return "A composite value gets another hash when its type gains or loses a field.";
    if (OidIsValid(column->attcollation) && !get_collation_isdeterministic(column->attcollation))
        return "Its collation is nondeterministic.";
    return NULL;
}

static void check_key_column(Form_pg_attribute column)
{
    const char *reason = why_not_key(column);
    if (reason)
        ereport(
            ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
            errmsg("column \"%s\" cannot be part of a distribution key", NameStr(column->attname)),
            errdetail("%s", reason),
            errhint("Choose another column, or use distribution = 'random'."));
}

static void check_order_column(Form_pg_attribute column)
{
    if (!OidIsValid(lookup_type_cache(column->atttypid, TYPECACHE_LT_OPR)->lt_opr))
        ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
                errmsg("column \"%s\" cannot be part of order_by", NameStr(column->attname)),
                errdetail("Type %s has no ordering.", format_type_be(column->atttypid)));
}

static int parse_columns(Relation table, Option option, const char *value,
                         void (*check)(Form_pg_attribute), AttrNumber *columns)
{
    List *names;
    if (!SplitIdentifierString(pstrdup(value), ',', &names) || names == NIL)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("invalid value for option \"%s\": \"%s\"", option_names[option], value),
                errhint("Give column names, separated by commas."));
    if (list_length(names) > INDEX_MAX_KEYS)
        ereport(
            ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
            errmsg("cannot use more than %d columns in %s", INDEX_MAX_KEYS, option_names[option]));

    int count = 0;
    ListCell *cell;
    foreach (cell, names) {
        const char *name = lfirst(cell);
        AttrNumber column = (AttrNumber) attnameAttNum(table, name, false);
        if (column == InvalidAttrNumber)
            ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
                    errmsg("column \"%s\" named in %s does not exist", name, option_names[option]));
        for (int i = 0; i < count; i++)
            if (columns[i] == column)
                ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
                        errmsg("column \"%s\" appears twice in %s", name, option_names[option]));
        if (damson_is_virtual(TupleDescAttr(RelationGetDescr(table), column - 1)))
            ereport(
                ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
                errmsg("virtual column \"%s\" cannot be part of %s", name, option_names[option]),
                errhint("Declare it STORED."));
        check(TupleDescAttr(RelationGetDescr(table), column - 1));
        columns[count++] = column;
    }
    return count;
}

const char *damson_distribution_name(DamsonDistribution distribution)
{
    return distribution_names[distribution];
}

static DamsonDistribution parse_distribution(const char *value)
{
    int found = find_name(distribution_names, lengthof(distribution_names), value);
    if (found < 0)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("invalid value for option \"distribution\": \"%s\"", value),
                errdetail("Valid values are \"hashed\", \"replicated\" and \"random\"."));
    return (DamsonDistribution) found;
}

static void collect_options(List *options, const char *values[OPTION_COUNT])
{
    ListCell *cell;
    foreach (cell, options) {
        DefElem *option = lfirst_node(DefElem, cell);
        int found = find_name(option_names, OPTION_COUNT, option->defname);
        if (found < 0)
            ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                    errmsg("unrecognized parameter \"%s\"", option->defname));
        if (values[found])
            ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                    errmsg("parameter \"%s\" specified more than once", option->defname));
        values[found] = defGetString(option);
    }
}

static void choose_from_primary_key(Relation table, DamsonPlacement *placement)
{
    HeapTuple row =
        SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(RelationGetPrimaryKeyIndex(table, false)));
    if (!HeapTupleIsValid(row))
        return;
    Form_pg_index index = (Form_pg_index) GETSTRUCT(row);
    /* The last column of a key WITHOUT OVERLAPS is not compared for equality. */
    for (int i = 0; i < index->indnkeyatts - index->indisexclusion; i++) {
        Form_pg_attribute column =
            TupleDescAttr(RelationGetDescr(table), index->indkey.values[i] - 1);
        if (!why_not_key(column))
            placement->keys[placement->key_count++] = column->attnum;
    }
}

static void choose_default_key(Relation table, bool must_hash, DamsonPlacement *placement)
{
    choose_from_primary_key(table, placement);
    if (placement->key_count > 0)
        return;
    for (int i = 0; i < RelationGetNumberOfAttributes(table); i++) {
        Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);
        if (!column->attisdropped && !damson_is_virtual(column) && !why_not_key(column)) {
            placement->keys[placement->key_count++] = column->attnum;
            return;
        }
    }
    if (must_hash)
        ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
                errmsg("table \"%s\" has no column that can be a distribution key",
                       RelationGetRelationName(table)),
                errhint("Use distribution = 'random'."));
    placement->distribution = DAMSON_RANDOM;
}

/* The stand-in of a rewrite takes the place of its table. */
static int count_for_new(Relation table)
{
    if (RelationUsesLocalBuffers(table) || table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
        return 0;
    return OidIsValid(table->rd_rel->relrewrite)
               ? damson_stored_segment_count(table->rd_rel->relrewrite)
               : damson_node_default_count();
}

DamsonPlacement *damson_placement_from_options(Relation table, List *options)
{
    const char *values[OPTION_COUNT] = {0};
    collect_options(options, values);

    DamsonPlacement *placement = palloc0(sizeof *placement);
    placement->segment_count = count_for_new(table);
    if (values[OPTION_DISTRIBUTION])
        placement->distribution = parse_distribution(values[OPTION_DISTRIBUTION]);
    if (values[OPTION_KEYS] && placement->distribution != DAMSON_HASHED)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("distributed_by cannot be used with distribution = '%s'",
                       values[OPTION_DISTRIBUTION]));
    if (values[OPTION_KEYS])
        placement->key_count = parse_columns(table, OPTION_KEYS, values[OPTION_KEYS],
                                             check_key_column, placement->keys);
    else if (placement->distribution == DAMSON_HASHED)
        choose_default_key(table, values[OPTION_DISTRIBUTION] != NULL, placement);
    if (values[OPTION_ORDER])
        placement->order_count = parse_columns(table, OPTION_ORDER, values[OPTION_ORDER],
                                               check_order_column, placement->order);
    return placement;
}

/* Where the label's count starts, or NULL. */
static const char *find_count(const char *label, int *count)
{
    const char *last = strrchr(label, ',');
    int end = 0;
    if (last && sscanf(last, COUNT_PREFIX "%3d}%n", count, &end) == 1 && end > 0 && !last[end] &&
        *count > 0 && *count <= DAMSON_MAX_SEGMENTS)
        return last;
    *count = 0;
    return NULL;
}

static int count_in(const char *label)
{
    int count;
    find_count(label, &count);
    return count;
}

char *damson_label_with_count(const char *label, int segment_count)
{
    const char *end = find_count(label, &(int){0});
    if (end == NULL && ((end = strrchr(label, '}')) == NULL || end[1]))
        return pstrdup(label);
    int length = (int) (end - label);
    return segment_count > 0 ? psprintf("%.*s" COUNT_PREFIX "%d}", length, label, segment_count)
                             : psprintf("%.*s}", length, label);
}

List *damson_label_options(const char *label)
{
    Datum array = OidInputFunctionCall(F_ARRAY_IN, damson_label_with_count(label, 0), TEXTOID, -1);
    return list_delete_first(untransformRelOptions(array));
}

DamsonPlacement *damson_placement_from_label(Relation table, const char *label)
{
    const char *prefix = "{version=" LABEL_VERSION ",";
    if (strncmp(label, prefix, strlen(prefix)) != 0)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("invalid placement label for table \"%s\"", RelationGetRelationName(table)),
                errdetail("This release reads labels that start with \"%s\".", prefix));
    DamsonPlacement *placement = damson_placement_from_options(table, damson_label_options(label));
    placement->segment_count = count_in(label);
    return placement;
}

static Datum format_columns(Relation table, Option option, const AttrNumber *columns, int count)
{
    StringInfoData entry;
    initStringInfo(&entry);
    appendStringInfo(&entry, "%s=", option_names[option]);
    for (int i = 0; i < count; i++)
        appendStringInfo(&entry, "%s%s", i > 0 ? ", " : "",
                         quote_identifier(NameStr(*attnumAttName(table, columns[i]))));
    return CStringGetTextDatum(entry.data);
}

char *damson_placement_label(Relation table, const DamsonPlacement *placement)
{
    Datum entries[1 + OPTION_COUNT];
    int count = 0;
    entries[count++] = CStringGetTextDatum("version=" LABEL_VERSION);
    entries[count++] = CStringGetTextDatum(psprintf("%s=%s", option_names[OPTION_DISTRIBUTION],
                                                    distribution_names[placement->distribution]));
    if (placement->key_count > 0)
        entries[count++] =
            format_columns(table, OPTION_KEYS, placement->keys, placement->key_count);
    if (placement->order_count > 0)
        entries[count++] =
            format_columns(table, OPTION_ORDER, placement->order, placement->order_count);
    ArrayType *array = construct_array(entries, count, TEXTOID, -1, false, TYPALIGN_INT);
    return damson_label_with_count(OidOutputFunctionCall(F_ARRAY_OUT, PointerGetDatum(array)),
                                   placement->segment_count);
}

void damson_store_placement(Relation table, const DamsonPlacement *placement)
{
    ObjectAddress address = {RelationRelationId, RelationGetRelid(table), 0};
    SetSecurityLabel(&address, DAMSON_NAME, damson_placement_label(table, placement));
    CacheInvalidateRelcache(table);
    CommandCounterIncrement();
}

static void forget_placement(Datum unused, Oid relid)
{
    invalidation_count++;
    last_used = NULL;
    if (OidIsValid(relid)) {
        hash_search(cache, &relid, HASH_REMOVE, NULL);
        return;
    }
    HASH_SEQ_STATUS scan;
    hash_seq_init(&scan, cache);
    for (CacheEntry *entry; (entry = hash_seq_search(&scan));)
        hash_search(cache, &entry->relid, HASH_REMOVE, NULL);
}

static void create_cache(void)
{
    HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(CacheEntry)};
    cache = hash_create("Damson placements", 64, &control, HASH_ELEM | HASH_BLOBS);
    CacheRegisterRelcacheCallback(forget_placement, (Datum) 0);
}

static CacheEntry *find_entry(Oid relid)
{
    if (cache == NULL)
        create_cache();
    if (last_used == NULL || last_used->relid != relid)
        last_used = hash_search(cache, &relid, HASH_FIND, NULL);
    return last_used;
}

static void remember(CacheEntry entry, uint64 invalidations_before)
{
    if (invalidation_count == invalidations_before)
        *(CacheEntry *) hash_search(cache, &entry.relid, HASH_ENTER, NULL) = entry;
}

/* A table has none only while it is being created. */
static char *label_of(Oid relid)
{
    return GetSecurityLabel(&(ObjectAddress){RelationRelationId, relid, 0}, DAMSON_NAME);
}

DamsonPlacement *damson_placement(Relation table)
{
    Oid relid = RelationGetRelid(table);
    const CacheEntry *entry = find_entry(relid);
    if (entry && entry->is_complete)
        return memcpy(palloc(sizeof entry->placement), &entry->placement, sizeof entry->placement);

    uint64 invalidations_before = invalidation_count;
    const char *label = label_of(relid);
    DamsonPlacement *placement = label ? damson_placement_from_label(table, label)
                                       : damson_placement_from_options(table, NIL);
    remember((CacheEntry){relid, true, *placement}, invalidations_before);
    return placement;
}

int damson_table_segment_count(Relation table)
{
    Oid relid = RelationGetRelid(table);
    if (damson_node_segment_id() >= 0)
        return 0;
    const CacheEntry *entry = find_entry(relid);
    if (entry)
        return entry->placement.segment_count;

    uint64 invalidations_before = invalidation_count;
    const char *label = label_of(relid);
    int count = label ? count_in(label) : count_for_new(table);
    remember((CacheEntry){relid, .placement.segment_count = count}, invalidations_before);
    return count;
}

int damson_stored_segment_count(Oid relid)
{
    const char *label = label_of(relid);
    return label ? count_in(label) : 0;
}

bool damson_is_distributed(Oid relid)
{
    Relation table = table_open(relid, NoLock);
    bool is_distributed = damson_table_segment_count(table) > 0;
    table_close(table, NoLock);
    return is_distributed;
}
