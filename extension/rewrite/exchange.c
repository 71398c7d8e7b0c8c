#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/toast_internals.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/pg_class.h"
#include "commands/tablecmds.h"
#include "utils/syscache.h"

#include "compat/maintenance.h"
#include "rewrite/exchange.h"

static HeapTuple row_of(Oid relid)
{
    HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
    if (!HeapTupleIsValid(row))
        elog(ERROR, "cache lookup failed for relation %u", relid);
    return row;
}

static Oid toast_of(Oid relid)
{
    return ((Form_pg_class) GETSTRUCT(row_of(relid)))->reltoastrelid;
}

static void give_files(Relation catalog, HeapTuple row, const FormData_pg_class *from)
{
    Form_pg_class to = (Form_pg_class) GETSTRUCT(row);
    to->relfilenode = from->relfilenode;
    to->reltablespace = from->reltablespace;
    to->reltoastrelid = from->reltoastrelid;
    to->relfrozenxid = from->relfrozenxid;
    to->relminmxid = from->relminmxid;
    to->relpages = from->relpages;
    to->reltuples = from->reltuples;
    to->relallvisible = from->relallvisible;
    CatalogTupleUpdate(catalog, &row->t_self, row);
    damson_forget_files(to->oid);
}

static void exchange_files(Oid a, Oid b)
{
    Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
    HeapTuple a_before = row_of(a);
    HeapTuple b_before = row_of(b);
    give_files(catalog, row_of(a), (Form_pg_class) GETSTRUCT(b_before));
    give_files(catalog, row_of(b), (Form_pg_class) GETSTRUCT(a_before));
    table_close(catalog, RowExclusiveLock);
    CommandCounterIncrement();
}

void damson_exchange_indexes(Oid a, Oid b)
{
    exchange_files(a, b);
}

static void name_toast_after(Oid toast, Oid relid)
{
    RenameRelationInternal(toast, psprintf("pg_toast_%u", relid), true, false);
    RenameRelationInternal(toast_get_valid_index(toast, AccessExclusiveLock),
                           psprintf("pg_toast_%u_index", relid), true, true);
    CommandCounterIncrement();
}

/* Its old name must be free for the other one. */
static void release_toast(Oid relid)
{
    Oid toast = toast_of(relid);
    if (!OidIsValid(toast))
        return;
    deleteDependencyRecordsFor(RelationRelationId, toast, false);
    name_toast_after(toast, toast);
}

static void adopt_toast(Oid relid)
{
    Oid toast = toast_of(relid);
    if (!OidIsValid(toast))
        return;
    recordDependencyOn(&(ObjectAddress){RelationRelationId, toast, 0},
                       &(ObjectAddress){RelationRelationId, relid, 0}, DEPENDENCY_INTERNAL);
    name_toast_after(toast, relid);
}

void damson_exchange_tables(Oid a, Oid b)
{
    release_toast(a);
    release_toast(b);
    exchange_files(a, b);
    adopt_toast(a);
    adopt_toast(b);
}
