#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/codec.h"
#include "compat/planner.h"
#include "translate/object_names.h"

/* Where a kind of node keeps the OIDs that the executor uses, as offsets; 0 for none. Operators
 * are not among them, since it runs their functions. */
typedef struct {
    NodeTag tag;
    size_t function;
    size_t types[3];
    size_t collations[2];
} Fields;

#define AT(Node, field) offsetof(Node, field)
#define OPERATOR_FIELDS                                                                            \
    AT(OpExpr, opfuncid), {AT(OpExpr, opresulttype)},                                              \
    {                                                                                              \
        AT(OpExpr, opcollid), AT(OpExpr, inputcollid)                                              \
    }
#define RESULT_FIELDS(Node)                                                                        \
    0, {AT(Node, resulttype)},                                                                     \
    {                                                                                              \
        AT(Node, resultcollid)                                                                     \
    }

static const Fields known_nodes[] = {
    {.tag = T_List},
    {.tag = T_BoolExpr},
    {.tag = T_NullTest},
    {.tag = T_BooleanTest},
    {.tag = T_CaseWhen},
    {.tag = T_TargetEntry},
    {.tag = T_SortGroupClause},
    {.tag = T_WindowClause},
    {.tag = T_RangeTblFunction},
    {.tag = T_RowCompareExpr},
    {.tag = T_XmlExpr},
    {T_Aggref,
     AT(Aggref, aggfnoid),
     {AT(Aggref, aggtype)},
     {AT(Aggref, aggcollid), AT(Aggref, inputcollid)}},
    {T_WindowFunc,
     AT(WindowFunc, winfnoid),
     {AT(WindowFunc, wintype)},
     {AT(WindowFunc, wincollid), AT(WindowFunc, inputcollid)}},
    {T_Const, 0, {AT(Const, consttype)}, {AT(Const, constcollid)}},
    {T_Param, 0, {AT(Param, paramtype)}, {AT(Param, paramcollid)}},
    {T_FuncExpr,
     AT(FuncExpr, funcid),
     {AT(FuncExpr, funcresulttype)},
     {AT(FuncExpr, funccollid), AT(FuncExpr, inputcollid)}},
    {T_OpExpr, OPERATOR_FIELDS},
    {T_DistinctExpr, OPERATOR_FIELDS},
    {T_NullIfExpr, OPERATOR_FIELDS},
    {T_ScalarArrayOpExpr,
     AT(ScalarArrayOpExpr, opfuncid),
     {0},
     {AT(ScalarArrayOpExpr, inputcollid)}},
    {T_RelabelType, RESULT_FIELDS(RelabelType)},
    {T_CoerceViaIO, RESULT_FIELDS(CoerceViaIO)},
    {T_ArrayCoerceExpr, RESULT_FIELDS(ArrayCoerceExpr)},
    {T_CoerceToDomain, RESULT_FIELDS(CoerceToDomain)},
    {T_FieldSelect, RESULT_FIELDS(FieldSelect)},
    {T_CaseExpr, 0, {AT(CaseExpr, casetype)}, {AT(CaseExpr, casecollid)}},
    {T_CaseTestExpr, 0, {AT(CaseTestExpr, typeId)}, {AT(CaseTestExpr, collation)}},
    {T_CoalesceExpr, 0, {AT(CoalesceExpr, coalescetype)}, {AT(CoalesceExpr, coalescecollid)}},
    {T_MinMaxExpr,
     0,
     {AT(MinMaxExpr, minmaxtype)},
     {AT(MinMaxExpr, minmaxcollid), AT(MinMaxExpr, inputcollid)}},
    {T_ArrayExpr,
     0,
     {AT(ArrayExpr, array_typeid), AT(ArrayExpr, element_typeid)},
     {AT(ArrayExpr, array_collid)}},
    {T_FieldStore, 0, {AT(FieldStore, resulttype)}, {0}},
    {T_ConvertRowtypeExpr, 0, {AT(ConvertRowtypeExpr, resulttype)}, {0}},
    {T_RowExpr, 0, {AT(RowExpr, row_typeid)}, {0}},
    {T_SubscriptingRef,
     0,
     {AT(SubscriptingRef, refcontainertype), AT(SubscriptingRef, refelemtype),
      AT(SubscriptingRef, refrestype)},
     {AT(SubscriptingRef, refcollid)}},
};

static const Fields *fields_of(const Node *node)
{
    static const Fields none;
    if (damson_is_json_syntax(node))
        return &none;
    for (size_t at = 0; at < lengthof(known_nodes); at++) {
        if (known_nodes[at].tag == nodeTag(node))
            return &known_nodes[at];
    }
    return NULL;
}

static Oid *oid_at(Node *node, size_t offset)
{
    return (Oid *) ((char *) node + offset);
}

/* Only the OIDs that PostgreSQL's source assigns are the same everywhere. */
static bool needs_name(Oid object)
{
    return object >= FirstGenbkiObjectId;
}

static HeapTuple copy_entry(int cache, Oid object)
{
    HeapTuple tuple = SearchSysCacheCopy1(cache, ObjectIdGetDatum(object));
    if (!tuple)
        elog(ERROR, "cache lookup failed for object %u", object);
    return tuple;
}

static Form_pg_type type_entry(Oid type)
{
    return (Form_pg_type) GETSTRUCT(copy_entry(TYPEOID, type));
}

bool damson_is_temporary_type(Oid type)
{
    return needs_name(type) && isAnyTempNamespace(type_entry(type)->typnamespace);
}

bool damson_is_temporary_function(Oid function)
{
    return needs_name(function) && isAnyTempNamespace(get_func_namespace(function));
}

static bool any_needs_name(const List *objects)
{
    ListCell *cell;
    foreach (cell, objects) {
        if (needs_name(lfirst_oid(cell)))
            return true;
    }
    return false;
}

/* These travel as they are. */
static bool has_unnamed_objects(const Node *node)
{
    if (damson_is_json_syntax(node))
        return needs_name(damson_newest_object_of_json(node));
    if (IsA(node, SortGroupClause))
        return needs_name(
            Max(((const SortGroupClause *) node)->eqop, ((const SortGroupClause *) node)->sortop));
    if (IsA(node, RangeTblFunction))
        return any_needs_name(((const RangeTblFunction *) node)->funccoltypes) ||
               any_needs_name(((const RangeTblFunction *) node)->funccolcollations);
    return IsA(node, RowCompareExpr) &&
           (any_needs_name(((const RowCompareExpr *) node)->opnos) ||
            any_needs_name(((const RowCompareExpr *) node)->opfamilies) ||
            any_needs_name(((const RowCompareExpr *) node)->inputcollids));
}

bool damson_has_result_type(const Node *node)
{
    return fields_of(node)->types[0] != 0;
}

bool damson_can_name_objects_of(Node *node)
{
    const Fields *fields = fields_of(node);
    if (!fields || has_unnamed_objects(node))
        return false;
    return fields->types[0] == 0 || !damson_is_temporary_type(*oid_at(node, fields->types[0]));
}

static void put_name(DmBuffer *buffer, Oid schema, const char *name)
{
    dm_put_text(buffer, get_namespace_name(schema));
    dm_put_text(buffer, name);
}

static const char *get_name(DmReader *reader, Oid *schema)
{
    *schema = get_namespace_oid(dm_get_text(reader), false);
    return dm_get_text(reader);
}

static Oid found(Oid object, const char *kind, const char *name)
{
    if (!OidIsValid(object))
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
                errmsg("%s \"%s\" does not exist on a segment", kind, name));
    return object;
}

/* An array goes by its element, since its own name is generated. */
void damson_put_type(DmBuffer *buffer, Oid type)
{
    dm_put_u32(buffer, type);
    if (!needs_name(type))
        return;
    Oid element = get_element_type(type);
    Form_pg_type entry = type_entry(OidIsValid(element) ? element : type);
    dm_put_u32(buffer, OidIsValid(element));
    put_name(buffer, entry->typnamespace, NameStr(entry->typname));
    dm_put_u64(buffer, damson_type_layout(entry->oid, -1));
}

Oid damson_get_type(DmReader *reader)
{
    Oid type = dm_get_u32(reader);
    if (!needs_name(type))
        return type;
    bool is_array = dm_get_u32(reader);
    Oid schema;
    const char *name = get_name(reader, &schema);
    type = found(GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, PointerGetDatum(name),
                                 ObjectIdGetDatum(schema)),
                 "type", name);
    if (dm_get_u64(reader) != damson_type_layout(type, -1))
        damson_refuse_replaced("type", name);
    return is_array ? get_array_type(type) : type;
}

static uint32 kind_of(Oid function)
{
    return (uint32) get_func_prokind(function) << 1 | get_func_retset(function);
}

static void put_function(DmBuffer *buffer, Oid function)
{
    Oid *types;
    int count;
    Oid result = get_func_signature(function, &types, &count);
    put_name(buffer, get_func_namespace(function), get_func_name(function));
    dm_put_u32(buffer, count);
    for (int at = 0; at < count; at++)
        damson_put_type(buffer, types[at]);
    damson_put_type(buffer, result);
    dm_put_u32(buffer, kind_of(function));
}

static Oid get_function(DmReader *reader)
{
    Oid schema;
    Oid types[FUNC_MAX_ARGS];
    const char *name = get_name(reader, &schema);
    uint32 count = dm_get_u32(reader);
    if (count > FUNC_MAX_ARGS)
        dm_reader_refuse(reader, "a function has too many arguments");
    for (uint32 at = 0; at < count; at++)
        types[at] = damson_get_type(reader);
    Oid function = found(GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, PointerGetDatum(name),
                                         PointerGetDatum(buildoidvector(types, (int) count)),
                                         ObjectIdGetDatum(schema)),
                         "function", name);
    if (damson_get_type(reader) != get_func_rettype(function) ||
        dm_get_u32(reader) != kind_of(function))
        damson_refuse_replaced("function", name);
    return function;
}

static void put_collation(DmBuffer *buffer, Oid collation)
{
    Form_pg_collation entry = (Form_pg_collation) GETSTRUCT(copy_entry(COLLOID, collation));
    put_name(buffer, entry->collnamespace, NameStr(entry->collname));
    dm_put_u32(buffer, (uint32) entry->collencoding);
}

static Oid get_collation(DmReader *reader)
{
    Oid schema;
    const char *name = get_name(reader, &schema);
    return found(GetSysCacheOid3(COLLNAMEENCNSP, Anum_pg_collation_oid, PointerGetDatum(name),
                                 Int32GetDatum((int32) dm_get_u32(reader)),
                                 ObjectIdGetDatum(schema)),
                 "collation", name);
}

typedef struct {
    DmBuffer *buffer; /* when writing */
    DmReader *reader; /* when reading */
} Wire;

static void pass_oid(const Wire *wire, Node *node, size_t offset, void (*put)(DmBuffer *, Oid),
                     Oid (*get)(DmReader *))
{
    if (offset == 0 || !needs_name(*oid_at(node, offset)))
        return;
    if (wire->reader)
        *oid_at(node, offset) = get(wire->reader);
    else
        put(wire->buffer, *oid_at(node, offset));
}

static bool pass_names(Node *node, void *wire)
{
    if (!node)
        return false;
    const Fields *fields = fields_of(node);
    if (!fields)
        elog(ERROR, "unexpected node type in a host call: %d", (int) nodeTag(node));
    pass_oid(wire, node, fields->function, put_function, get_function);
    if (IsA(node, ScalarArrayOpExpr)) {
        pass_oid(wire, node, AT(ScalarArrayOpExpr, hashfuncid), put_function, get_function);
        pass_oid(wire, node, AT(ScalarArrayOpExpr, negfuncid), put_function, get_function);
    }
    for (size_t at = 0; at < lengthof(fields->types); at++)
        pass_oid(wire, node, fields->types[at], damson_put_type, damson_get_type);
    for (size_t at = 0; at < lengthof(fields->collations); at++)
        pass_oid(wire, node, fields->collations[at], put_collation, get_collation);
    return expression_tree_walker(node, pass_names, wire);
}

/* The tree goes with the sender's OIDs, followed by their names in the order of a walk. */
void damson_put_expr(DmBuffer *buffer, Node *expr)
{
    dm_put_text(buffer, nodeToString(expr));
    pass_names(expr, &(Wire){.buffer = buffer});
}

Node *damson_get_expr(DmReader *reader)
{
    Node *expr = stringToNode(dm_get_text(reader));
    pass_names(expr, &(Wire){.reader = reader});
    return expr;
}
