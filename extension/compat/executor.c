#include "postgres.h"

#include "executor/executor.h"
#include "parser/parse_relation.h"

#include "compat/executor.h"

#define FIRST_BUCKETS 1024

void damson_set_only_table(EState *executor, Oid table, Bitmapset *assigned)
{
    RangeTblEntry *entry = makeNode(RangeTblEntry);
    entry->rtekind = RTE_RELATION;
    entry->relid = table;
#if PG_VERSION_NUM >= 160000
    List *checks = NIL;
    addRTEPermissionInfo(&checks, entry)->insertedCols = assigned;
#else
    entry->insertedCols = assigned;
#endif
#if PG_VERSION_NUM >= 180000
    ExecInitRangeTable(executor, list_make1(entry), checks, bms_make_singleton(1));
#elif PG_VERSION_NUM >= 160000
    ExecInitRangeTable(executor, list_make1(entry), checks);
#else
    ExecInitRangeTable(executor, list_make1(entry));
#endif
}

TupleHashTable damson_row_hash_table(TupleDesc columns, Oid *operators, Oid *collations,
                                     MemoryContext scratch)
{
    MemoryContext memory = CurrentMemoryContext;
    AttrNumber *numbers = palloc(sizeof *numbers * columns->natts);
    Oid *equalities;
    FmgrInfo *hashes;
    for (int at = 0; at < columns->natts; at++)
        numbers[at] = (AttrNumber) (at + 1);
    execTuplesHashPrepare(columns->natts, operators, &equalities, &hashes);
#if PG_VERSION_NUM >= 180000
    return BuildTupleHashTable(NULL, columns, NULL, columns->natts, numbers, equalities, hashes,
                               collations, FIRST_BUCKETS, 0, memory, memory, scratch, false);
#else
    return BuildTupleHashTable(NULL, columns, columns->natts, numbers, equalities, hashes,
                               collations, FIRST_BUCKETS, 0, memory, scratch, false);
#endif
}
