#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_namespace.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/node.h"
#include "ddl/refusals.h"
#include "ddl/renaming.h"

void damson_lock_renamed_schema(Node *tree)
{
    const RenameStmt *rename = (const RenameStmt *) tree;
    if (!IsA(tree, RenameStmt) || rename->renameType != OBJECT_SCHEMA ||
        damson_node_segment_count() == 0)
        return;
    HeapTuple row = SearchSysCacheCopy1(NAMESPACENAME, CStringGetDatum(rename->subname));
    const FormData_pg_namespace *schema = row ? (Form_pg_namespace) GETSTRUCT(row) : NULL;
    if (schema == NULL || !has_privs_of_role(GetUserId(), schema->nspowner))
        return; /* PostgreSQL has the error */
    ListCell *cell;
    foreach (cell, damson_all_tables())
        if (get_rel_namespace(lfirst_oid(cell)) == schema->oid)
            LockRelationOid(lfirst_oid(cell), AccessExclusiveLock);
}
