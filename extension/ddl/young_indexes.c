#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_index.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "ddl/wire.h"
#include "ddl/young_indexes.h"

void damson_list_young_indexes(StringInfo names)
{
    CommandCounterIncrement();
    Relation catalog = table_open(IndexRelationId, AccessShareLock);
    SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
    for (HeapTuple row; (row = systable_getnext(scan));) {
        Form_pg_index index = (Form_pg_index) GETSTRUCT(row);
        if (!index->indcheckxmin ||
            !TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(row->t_data)))
            continue;
        damson_put_string(names, get_namespace_name(get_rel_namespace(index->indexrelid)));
        damson_put_string(names, get_rel_name(index->indexrelid));
    }
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
}

static void flag(Oid index_id)
{
    HeapTuple row = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(index_id));
    Form_pg_index index = row ? (Form_pg_index) GETSTRUCT(row) : NULL;
    if (index == NULL || index->indcheckxmin)
        return;
    index->indcheckxmin = true;
    Relation catalog = table_open(IndexRelationId, RowExclusiveLock);
    CatalogTupleUpdate(catalog, &row->t_self, row);
    CacheInvalidateRelcacheByRelid(index->indrelid);
    table_close(catalog, RowExclusiveLock);
}

void damson_flag_young_indexes(const char *names, size_t bytes)
{
    for (const char *schema = names; schema < names + bytes;) {
        const char *name = schema + strlen(schema) + 1;
        CommandCounterIncrement();
        flag(get_relname_relid(name, get_namespace_oid(schema, true)));
        CommandCounterIncrement();
        schema = name + strlen(name) + 1;
    }
}
