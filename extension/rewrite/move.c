/* move.c: the procedure damson._move, by which a cluster's tables follow it as it grows or shrinks.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "catalog/node.h"
#include "compat/calls.h"
#include "ddl/emptied.h"
#include "jobs/kinds.h"
#include "jobs/names.h"
#include "jobs/queue.h"

PG_FUNCTION_INFO_V1(damson_move_table);

/* It commits, and a procedure that called it would not be told. */
static void check_caller(FunctionCallInfo fcinfo)
{
    PreventCommandIfReadOnly("damson._move");
    if (castNode(CallContext, fcinfo->context)->atomic || SPI_inside_nonatomic_context() ||
        damson_node_segment_id() >= 0)
        ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
                errmsg("damson._move must be called on the coordinator, outside any transaction "
                       "block or function"));
    if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
        ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
                errmsg("damson._move needs a table and a number of segments"));
}

Datum damson_move_table(PG_FUNCTION_ARGS)
{
    check_caller(fcinfo);
    Oid table = PG_GETARG_OID(0);
    if (get_rel_name(table) == NULL)
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
                errmsg("relation with OID %u does not exist", table));
    if (!object_ownercheck(RelationRelationId, table, GetUserId()))
        aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, get_rel_name(table));
    const char *sql = psprintf("ALTER TABLE %s SET (" DAMSON_COUNT_OPTION " = %d)",
                               damson_qualified_name(table), PG_GETARG_INT32(1));
    Node *statement = damson_parse_statement(sql);
    const DamsonJobKind *kind =
        damson_job_target(statement) == table ? damson_choose_job_kind(statement, table) : NULL;
    if (kind == NULL)
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                errmsg("\"%s\" is not a permanent Damson table", get_rel_name(table)));
    damson_run_as_job(kind, table, sql);
    PG_RETURN_VOID();
}
