#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_statistic.h"
#include "utils/attoptcache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "table/distinct.h"

#define SKETCH_ERROR 0.1 /* three standard errors */
#define SCALING_SHARE                                                                              \
    0.1 /* of the rows; PostgreSQL takes more values than this to grow with them */

typedef struct {
    Oid relid;
    AttrNumber column;
    double distinct;
    double rows;
    double error; /* relative */
} Estimate;

static List *estimates; /* in the transaction's memory */

/* The bytes of opaque values may differ where the values are equal, and between nodes. */
void damson_note_distinct(Oid relid, const DamsonColumns *columns, const DmSketch *sketches,
                          double rows, double stale_rows)
{
    MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
    for (uint32 at = 0; at < columns->count; at++) {
        if (columns->items[at].codec.opaque)
            continue;
        Estimate *estimate = palloc(sizeof *estimate);
        *estimate = (Estimate){.relid = relid,
                               .column = columns->items[at].number,
                               .distinct = rint(dm_sketch_estimate(&sketches[at])),
                               .rows = rows,
                               .error = SKETCH_ERROR + stale_rows / fmax(rows, 1)};
        estimates = lappend(estimates, estimate);
    }
    MemoryContextSwitchTo(caller);
}

/* Where the two agree the sample's figure stays, for it is often exact. So does a higher one, if
 * rows that no sketch has seen could explain it. */
static float4 corrected(const Estimate *estimate, Form_pg_statistic statistic)
{
    double sampled = statistic->stadistinct;
    if (sampled < 0)
        sampled *= -estimate->rows;
    double distinct = fmin(estimate->distinct, estimate->rows * (1 - statistic->stanullfrac));
    if (sampled == 0 || distinct < 1 || fabs(distinct - sampled) <= estimate->error * distinct ||
        (distinct < sampled && estimate->error > SKETCH_ERROR))
        return statistic->stadistinct;
    return (float4) (distinct > SCALING_SHARE * estimate->rows ? -distinct / estimate->rows
                                                               : rint(distinct));
}

/* Only what this ANALYZE wrote, and not what the user has set. */
static void correct(Relation statistics, const Estimate *estimate)
{
    HeapTuple tuple = SearchSysCacheCopy3(STATRELATTINH, ObjectIdGetDatum(estimate->relid),
                                          Int16GetDatum(estimate->column), BoolGetDatum(false));
    if (tuple == NULL ||
        !TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data)))
        return;
    const AttributeOpts *options = get_attribute_options(estimate->relid, estimate->column);
    Form_pg_statistic statistic = (Form_pg_statistic) GETSTRUCT(tuple);
    float4 distinct = corrected(estimate, statistic);
    if ((options && options->n_distinct != 0) || distinct == statistic->stadistinct)
        return;
    statistic->stadistinct = distinct;
    CatalogTupleUpdate(statistics, &tuple->t_self, tuple);
    CommandCounterIncrement();
}

void damson_correct_distinct(void)
{
    if (estimates == NIL)
        return;
    CommandCounterIncrement();
    PushActiveSnapshot(GetTransactionSnapshot());
    Relation statistics = table_open(StatisticRelationId, RowExclusiveLock);
    ListCell *cell;
    foreach (cell, estimates)
        correct(statistics, lfirst(cell));
    table_close(statistics, RowExclusiveLock);
    PopActiveSnapshot();
    damson_forget_distinct();
}

void damson_forget_distinct(void)
{
    estimates = NIL;
}
