/* statistics.c: what the optimizer knows about stored columns: from ANALYZE, else from stripes. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/parallel.h"
#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_statistic.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/codec.h"
#include "catalog/placement.h"
#include "table/figures.h"
#include "translate/translator.h"

/* Any plan will do for fewer rows, and asking the segments would cost more than it saves. */
#define LEAST_ROWS_FOR_FIGURES 10000

static HeapTuple find_statistics(Oid table, AttrNumber attribute)
{
    return SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(table), Int16GetDatum(attribute),
                           BoolGetDatum(get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE));
}

static bool orders_table(Oid table, AttrNumber attribute)
{
    if (!damson_is_table(table))
        return false;
    Relation relation = table_open(table, NoLock);
    const DamsonPlacement *placement = damson_placement(relation);
    table_close(relation, NoLock);
    return placement->order_count > 0 && placement->order[0] == attribute;
}

void damson_describe_column(DamsonTranslator *t, const DamsonRows *scan, AttrNumber attribute,
                            DmColumn column)
{
    const RangeTblEntry *table = scan->table;
    DmColumnInfo *info = &t->plan->columns.items[column];
    double rows = scan->node->rows;
    HeapTuple tuple = find_statistics(table->relid, attribute);
    info->is_sorted = dm_kind_is_integral(info->type.kind) && orders_table(table->relid, attribute);
    /* An estimate from the sample would say something about rows that a policy hides. */
    if (!table->securityQuals && !t->is_behind_barrier)
        DM_APPEND(t->plan->arena, t->sampled,
                  (DamsonSampledColumn){.table = table->relid,
                                        .attribute = attribute,
                                        .column = column,
                                        .table_rows = rows,
                                        .needs_figures = !tuple && rows >= LEAST_ROWS_FOR_FIGURES &&
                                                         damson_is_table(table->relid)});
    if (!tuple)
        return;
    const FormData_pg_statistic *figures = (Form_pg_statistic) GETSTRUCT(tuple);
    info->distinct =
        figures->stadistinct < 0 ? Max(1, -figures->stadistinct * rows) : figures->stadistinct;
    if (info->type.kind == DM_STRING && figures->stawidth > DM_STRING_INLINE_BYTES)
        info->width_bytes += figures->stawidth;
    ReleaseSysCache(tuple);
}

static DmColumnSample sample_of_points(const DamsonColumnFigures *figures, DmArena *arena)
{
    uint32 count = figures->point_count;
    double *shares = DM_ARRAY(arena, double, count);
    int32 *narrow = DM_ARRAY(arena, int32, count);
    for (uint32 at = 0; at < count; at++) {
        shares[at] = 1.0 / count;
        narrow[at] = (int32) figures->points[at];
    }
    const void *values = figures->type.kind == DM_INT32 ? (void *) narrow : figures->points;
    return (DmColumnSample){
        .values = {.type = figures->type, .values = values}, .shares = shares, .count = count};
}

static void describe_from_stripes(DamsonTranslator *t, Oid table)
{
    DM_LIST(DamsonSampledColumn *) columns = {0};
    DM_EACH (column, t->sampled) {
        if (column->needs_figures && column->table == table)
            DM_APPEND(t->plan->arena, columns, column);
    }
    DamsonColumnFigures *figures = palloc0(sizeof *figures * columns.count);
    for (uint32 at = 0; at < columns.count; at++) {
        figures[at].attribute = columns.items[at]->attribute;
        figures[at].type = dm_column_type(t->plan, columns.items[at]->column);
    }
    Relation relation = table_open(table, NoLock);
    double covered_rows = (double) damson_read_figures(relation, figures, columns.count);
    table_close(relation, NoLock);
    for (uint32 at = 0; at < columns.count; at++) {
        DamsonSampledColumn *column = columns.items[at];
        column->needs_figures = false;
        if (covered_rows < column->table_rows / 2)
            continue; /* most rows are hot */
        t->plan->columns.items[column->column].distinct =
            Min(dm_sketch_estimate(&figures[at].sketch), column->table_rows);
        column->from_stripes = sample_of_points(&figures[at], t->plan->arena);
    }
}

void damson_describe_unanalyzed(DamsonTranslator *t)
{
    if (!t->has_choices || !ActiveSnapshotSet() || IsParallelWorker())
        return;
    DM_EACH (column, t->sampled) {
        if (column->needs_figures)
            describe_from_stripes(t, column->table);
    }
}

typedef struct {
    DamsonCodec codec;
    DmArena *arena;
    char *values;
    uint8_t *nulls;
    double *shares;
    uint32_t count;
    double covered;
} SampleBuilder;

static void add_point(SampleBuilder *builder, Datum value, double share)
{
    size_t width = dm_kind_bytes(builder->codec.engine_type.kind);
    damson_encode(&builder->codec, value, builder->values + builder->count * width, builder->arena);
    builder->shares[builder->count++] = share;
    builder->covered += share;
}

static void build_sample(SampleBuilder *builder, HeapTuple statistics, DmColumnSample *sample)
{
    AttStatsSlot frequent;
    AttStatsSlot bounds;
    get_attstatsslot(&frequent, statistics, STATISTIC_KIND_MCV, InvalidOid,
                     ATTSTATSSLOT_VALUES | ATTSTATSSLOT_NUMBERS);
    get_attstatsslot(&bounds, statistics, STATISTIC_KIND_HISTOGRAM, InvalidOid,
                     ATTSTATSSLOT_VALUES);
    int frequent_count = Min(frequent.nvalues, DM_BATCH_ROWS / 2 - 1);
    int bound_count = Min(bounds.nvalues, DM_BATCH_ROWS / 2);
    size_t room = 1 + frequent_count + bound_count;
    builder->values = (char *) DM_NEW_ARRAY(builder->arena, DmValue, room);
    builder->nulls = DM_NEW_ARRAY(builder->arena, uint8_t, room);
    builder->shares = DM_NEW_ARRAY(builder->arena, double, room);

    builder->nulls[builder->count] = 1;
    builder->covered = ((Form_pg_statistic) GETSTRUCT(statistics))->stanullfrac;
    builder->shares[builder->count++] = builder->covered;
    for (int at = 0; at < frequent_count; at++)
        add_point(builder, frequent.values[at], frequent.numbers[at]);
    sample->frequent_count = builder->count;
    double rest = Max(0, 1 - builder->covered);
    for (int64 at = 0; at < bound_count; at++)
        add_point(builder, bounds.values[at * bounds.nvalues / bound_count], rest / bound_count);
    free_attstatsslot(&frequent);
    free_attstatsslot(&bounds);
}

bool damson_sample_column(void *translator, DmColumn column, DmColumnSample *sample)
{
    const DamsonTranslator *t = translator;
    const DamsonSampledColumn *stored = NULL;
    DM_EACH (candidate, t->sampled) {
        if (candidate->column == column)
            stored = candidate;
    }
    if (stored && stored->from_stripes.count > 0) {
        *sample = stored->from_stripes;
        return true;
    }
    HeapTuple statistics = stored ? find_statistics(stored->table, stored->attribute) : NULL;
    if (!statistics)
        return false;
    Oid type;
    int32 typmod;
    Oid collation;
    get_atttypetypmodcoll(stored->table, stored->attribute, &type, &typmod, &collation);
    SampleBuilder builder = {.codec = damson_codec(type, typmod), .arena = t->plan->arena};
    if (!builder.codec.opaque)
        build_sample(&builder, statistics, sample);
    ReleaseSysCache(statistics);
    sample->values = (DmVector){
        .type = dm_column_type(t->plan, column), .values = builder.values, .nulls = builder.nulls};
    sample->shares = builder.shares;
    sample->count = builder.count;
    return builder.covered > 0.5; /* else it says too little, as for very wide values */
}
