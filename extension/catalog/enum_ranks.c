#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "catalog/pg_enum.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "catalog/enum_ranks.h"

typedef struct {
    Oid value; /* first, for oid_cmp */
    float4 sort_order;
    uint64 rank;
} Label;

struct DamsonEnumRanks {
    Label *labels; /* by value */
    size_t count;
};

/* Without a snapshot, those that exist now. */
static DamsonEnumRanks read_labels(Oid type, Snapshot snapshot)
{
    size_t room = 16;
    DamsonEnumRanks found = {.labels = palloc(room * sizeof(Label))};
    ScanKeyData key;
    HeapTuple tuple;
    ScanKeyInit(&key, Anum_pg_enum_enumtypid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(type));
    Relation catalog = table_open(EnumRelationId, AccessShareLock);
    SysScanDesc scan = systable_beginscan(catalog, EnumTypIdLabelIndexId, true, snapshot, 1, &key);
    while ((tuple = systable_getnext(scan))) {
        const FormData_pg_enum *label = (Form_pg_enum) GETSTRUCT(tuple);
        if (found.count == room)
            found.labels = repalloc(found.labels, (room *= 2) * sizeof(Label));
        found.labels[found.count++] = (Label){label->oid, label->enumsortorder, 0};
    }
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
    return found;
}

static int compare_sort_orders(const void *a, const void *b)
{
    float4 first = ((const Label *) a)->sort_order;
    float4 second = ((const Label *) b)->sort_order;
    return (first > second) - (first < second);
}

static const Label *find_label(const DamsonEnumRanks *ranks, Oid value)
{
    return bsearch(&value, ranks->labels, ranks->count, sizeof(Label), oid_cmp);
}

/* No row holds a label that is newer than the snapshot, but the query's text may name one. */
DamsonEnumRanks *damson_enum_ranks(Oid type, Snapshot snapshot, MemoryContext memory)
{
    DamsonEnumRanks seen = read_labels(type, snapshot);
    qsort(seen.labels, seen.count, sizeof(Label), oid_cmp);
    MemoryContext caller = MemoryContextSwitchTo(memory);
    DamsonEnumRanks *ranks = palloc(sizeof *ranks);
    *ranks = read_labels(type, NULL);
    MemoryContextSwitchTo(caller);

    uint64 rank = 0;
    qsort(ranks->labels, ranks->count, sizeof(Label), compare_sort_orders);
    for (Label *label = ranks->labels; label < ranks->labels + ranks->count; label++)
        label->rank = rank = (find_label(&seen, label->value) ? rank | PG_UINT32_MAX : rank) + 1;
    qsort(ranks->labels, ranks->count, sizeof(Label), oid_cmp);
    return ranks;
}

uint64 damson_enum_rank(const DamsonEnumRanks *ranks, Oid value)
{
    const Label *label = find_label(ranks, value);
    if (!label)
        ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
                errmsg("invalid internal value for enum: %u", value));
    return label->rank;
}
