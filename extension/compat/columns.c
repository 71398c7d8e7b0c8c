#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_constraint.h"
#include "rewrite/rewriteHandler.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "compat/columns.h"

bool damson_is_virtual(const FormData_pg_attribute *column)
{
    return column->attgenerated && column->attgenerated != ATTRIBUTE_GENERATED_STORED;
}

bool damson_has_virtual_column(Oid table, AttrNumber number)
{
    Relation relation = table_open(table, NoLock);
    TupleDesc columns = RelationGetDescr(relation);
    bool found = number > 0 && damson_is_virtual(TupleDescAttr(columns, number - 1));
    for (int at = 0; number == InvalidAttrNumber && at < columns->natts; at++)
        found |= damson_is_virtual(TupleDescAttr(columns, at));
    table_close(relation, NoLock);
    return found;
}

bool damson_makes_virtual(const Constraint *generated)
{
#if PG_VERSION_NUM >= 180000
    return generated && generated->generated_kind == ATTRIBUTE_GENERATED_VIRTUAL;
#else
    return false;
#endif
}

Node *damson_over_stored_columns(Node *expr, Relation table)
{
#if PG_VERSION_NUM >= 180000
    return expand_generated_columns_in_expr(expr, table, 1);
#else
    return expr;
#endif
}

bool damson_is_never_null(Relation table, int at)
{
#if PG_VERSION_NUM >= 180000
    return TupleDescCompactAttr(RelationGetDescr(table), at)->attnullability == ATTNULLABLE_VALID;
#else
    return TupleDescAttr(RelationGetDescr(table), at)->attnotnull;
#endif
}

const char *damson_not_null_name(Oid table, AttrNumber number)
{
#if PG_VERSION_NUM >= 180000
    HeapTuple row = findNotNullConstraintAttnum(table, number);
    return row ? NameStr(((Form_pg_constraint) GETSTRUCT(row))->conname) : NULL;
#else
    return NULL;
#endif
}

bool damson_index_excludes(const IndexStmt *index)
{
#if PG_VERSION_NUM >= 180000
    if (index->iswithoutoverlaps)
        return true;
#endif
    return index->excludeOpNames != NIL;
}

int damson_statistics_target(Relation table, int at)
{
#if PG_VERSION_NUM >= 170000
    HeapTuple row = SearchSysCacheCopyAttNum(RelationGetRelid(table), (int16) (at + 1));
    bool is_null;
    if (!row)
        return 0; /* it was dropped */
    Datum target = SysCacheGetAttr(ATTNUM, row, Anum_pg_attribute_attstattarget, &is_null);
    return is_null ? -1 : DatumGetInt16(target);
#else
    return TupleDescAttr(RelationGetDescr(table), at)->attstattarget;
#endif
}
