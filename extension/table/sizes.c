#include "postgres.h"

#include "access/relation.h"
#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "base/bytes.h"
#include "catalog/cluster_lock.h"
#include "catalog/node.h"
#include "catalog/own_function.h"
#include "catalog/placement.h"
#include "gang/ask.h"
#include "table/directory.h"
#include "table/sizes.h"
#include "table/stripe_files.h"

/* Ours has the same arguments, and this name without the "pg". */
typedef struct {
    Oid function;
    const char *name;
    int arg_count;
    Oid arg_types[2];
} SizeFunction;

static const SizeFunction size_functions[] = {
    {F_PG_RELATION_SIZE_REGCLASS, "pg_relation_size", 1, {REGCLASSOID}},
    {F_PG_RELATION_SIZE_REGCLASS_TEXT, "pg_relation_size", 2, {REGCLASSOID, TEXTOID}},
    {F_PG_TABLE_SIZE, "pg_table_size", 1, {REGCLASSOID}},
    {F_PG_INDEXES_SIZE, "pg_indexes_size", 1, {REGCLASSOID}},
    {F_PG_TOTAL_RELATION_SIZE, "pg_total_relation_size", 1, {REGCLASSOID}},
    {F_PG_DATABASE_SIZE_OID, "pg_database_size", 1, {OIDOID}},
    {F_PG_DATABASE_SIZE_NAME, "pg_database_size", 1, {NAMEOID}},
};

/* Also the payload. A built-in function has the same OID on every node. */
typedef struct {
    Oid function;
    NameData schema;
    NameData name;
    NameData fork;
} Question;

PG_FUNCTION_INFO_V1(damson_relation_size_of);
PG_FUNCTION_INFO_V1(damson_table_size_of);
PG_FUNCTION_INFO_V1(damson_indexes_size_of);
PG_FUNCTION_INFO_V1(damson_total_relation_size_of);
PG_FUNCTION_INFO_V1(damson_database_size_of);
PG_FUNCTION_INFO_V1(damson_named_database_size_of);

static const SizeFunction *size_function_called_by(const Node *node)
{
    for (size_t at = 0; IsA(node, FuncExpr) && at < lengthof(size_functions); at++)
        if (size_functions[at].function == ((const FuncExpr *) node)->funcid)
            return &size_functions[at];
    return NULL;
}

static bool redirect(Node *node, void *has_call)
{
    if (!node)
        return false;
    if (IsA(node, Query))
        return query_tree_walker((Query *) node, redirect, has_call, 0);
    const SizeFunction *called = size_function_called_by(node);
    Oid ours = called ? damson_own_function(called->name + strlen("pg"), called->arg_count,
                                            called->arg_types)
                      : InvalidOid;
    if (OidIsValid(ours)) {
        ((FuncExpr *) node)->funcid = ours;
        *(bool *) has_call = true;
    }
    return expression_tree_walker(node, redirect, has_call);
}

void damson_redirect_size_calls(Query *query)
{
    redirect((Node *) query, &(bool){false});
}

bool damson_function_asks_size(Oid function)
{
    HeapTuple tuple = function >= FirstNormalObjectId
                          ? SearchSysCache1(PROCOID, ObjectIdGetDatum(function))
                          : NULL;
    if (!tuple)
        return false;
    bool asks = false, is_null;
    if (((Form_pg_proc) GETSTRUCT(tuple))->prolang == SQLlanguageId) {
        Datum body = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosqlbody, &is_null);
        if (!is_null)
            redirect(stringToNode(TextDatumGetCString(body)), &asks);
        char *source =
            TextDatumGetCString(SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &is_null));
        for (size_t at = 0; at < lengthof(size_functions); at++)
            asks |= strcasestr(source, size_functions[at].name) != NULL;
        pfree(source);
    }
    ReleaseSysCache(tuple);
    return asks;
}

/* False where PostgreSQL's function gives NULL: the object is gone. */
static bool ask_postgres(const Question *question, Oid object, int64 *bytes)
{
    FmgrInfo function;
    LOCAL_FCINFO(call, 2);
    fmgr_info(question->function, &function);
    InitFunctionCallInfoData(*call, &function, function.fn_nargs, InvalidOid, NULL, NULL);
    call->args[0] = (NullableDatum){ObjectIdGetDatum(object), false};
    call->args[1] = (NullableDatum){CStringGetTextDatum(NameStr(question->fork)), false};
    Datum answer = FunctionCallInvoke(call);
    *bytes = call->isnull ? 0 : DatumGetInt64(answer);
    return !call->isnull;
}

/* Like a heap's dead rows, replaced stripes count for as long as a snapshot may need them. */
static int64 stripe_bytes(const Question *question, Relation relation)
{
    if (question->function == F_PG_INDEXES_SIZE || strcmp(NameStr(question->fork), "main") != 0 ||
        !damson_is_table(RelationGetRelid(relation)) ||
        !RELKIND_HAS_STORAGE(relation->rd_rel->relkind) || damson_table_segment_count(relation) > 0)
        return 0;
    uint32 count;
    DamsonEntry *entries = damson_directory_list(relation, NULL, &count);
    int64 bytes = 0;
    for (uint32 at = 0; at < count; at++)
        bytes += (int64) entries[at].bytes;
    pfree(entries);
    return bytes;
}

static int64 ask_segments(const Question *question, int segment_count)
{
    if (segment_count == 0)
        return 0;
    DamsonRequest request = {.kind = DAMSON_REQUEST_SIZE,
                             .payload = (const char *) question,
                             .payload_bytes = sizeof *question};
    DmReader *replies = damson_ask_segments(segment_count, request, "size on a segment");
    int64 total = 0;
    for (int segment = 0; segment < segment_count; segment++)
        total += (int64) dm_get_u64(&replies[segment]);
    return total;
}

static bool measure_relation(Question *question, Oid relid, int64 *bytes)
{
    Relation relation = try_relation_open(relid, AccessShareLock);
    if (!relation)
        return false;
    ask_postgres(question, relid, bytes);
    *bytes += stripe_bytes(question, relation);
    Oid table = relation->rd_index ? relation->rd_index->indrelid : relid;
    if (damson_is_table(table) && RELKIND_HAS_STORAGE(relation->rd_rel->relkind)) {
        namestrcpy(&question->schema, get_namespace_name(RelationGetNamespace(relation)));
        namestrcpy(&question->name, RelationGetRelationName(relation));
        *bytes += ask_segments(question, table == relid ? damson_table_segment_count(relation)
                                                        : damson_stored_segment_count(table));
    }
    relation_close(relation, AccessShareLock);
    return true;
}

static bool measure_database(Question *question, Oid database, int64 *bytes)
{
    const char *name = get_database_name(database);
    if (!ask_postgres(question, database, bytes) || !name)
        return false;
    namestrcpy(&question->name, name);
    *bytes += damson_stripe_folder_bytes(database);
    *bytes += ask_segments(question, damson_keep_segments());
    return true;
}

/* An index that a job is building or dropping may be missing here. */
void damson_answer_size(const char *payload, size_t payload_bytes, StringInfo reply)
{
    DmReader reader = {payload, payload_bytes, "request for a size"};
    Question question;
    memcpy(&question, dm_get_bytes(&reader, sizeof question), sizeof question);
    const char *name = NameStr(question.name);
    int64 bytes = 0;
    if (question.function != F_PG_DATABASE_SIZE_OID)
        measure_relation(&question,
                         get_relname_relid(name, get_namespace_oid(NameStr(question.schema), true)),
                         &bytes);
    else if (OidIsValid(get_database_oid(name, true)))
        measure_database(&question, get_database_oid(name, false), &bytes);
    appendBinaryStringInfo(reply, (const char *) &bytes, sizeof bytes);
}

static Datum answer(FunctionCallInfo fcinfo, Oid function, Oid object)
{
    if (!DatumGetBool(DirectFunctionCall2(has_function_privilege_id, ObjectIdGetDatum(function),
                                          CStringGetTextDatum("EXECUTE"))))
        aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, get_func_name(function));
    Question question = {.function = function};
    namestrcpy(&question.fork, PG_NARGS() > 1 ? text_to_cstring(PG_GETARG_TEXT_PP(1)) : "main");
    int64 bytes;
    if (!(function == F_PG_DATABASE_SIZE_OID ? measure_database : measure_relation)(&question,
                                                                                    object, &bytes))
        PG_RETURN_NULL();
    PG_RETURN_INT64(bytes);
}

Datum damson_relation_size_of(PG_FUNCTION_ARGS)
{
    return answer(fcinfo, F_PG_RELATION_SIZE_REGCLASS_TEXT, PG_GETARG_OID(0));
}

Datum damson_table_size_of(PG_FUNCTION_ARGS)
{
    return answer(fcinfo, F_PG_TABLE_SIZE, PG_GETARG_OID(0));
}

Datum damson_indexes_size_of(PG_FUNCTION_ARGS)
{
    return answer(fcinfo, F_PG_INDEXES_SIZE, PG_GETARG_OID(0));
}

Datum damson_total_relation_size_of(PG_FUNCTION_ARGS)
{
    return answer(fcinfo, F_PG_TOTAL_RELATION_SIZE, PG_GETARG_OID(0));
}

Datum damson_database_size_of(PG_FUNCTION_ARGS)
{
    return answer(fcinfo, F_PG_DATABASE_SIZE_OID, PG_GETARG_OID(0));
}

Datum damson_named_database_size_of(PG_FUNCTION_ARGS)
{
    return answer(fcinfo, F_PG_DATABASE_SIZE_OID,
                  get_database_oid(NameStr(*PG_GETARG_NAME(0)), false));
}
