#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "catalog/type_shape.h"
#include "compat/calls.h"

DamsonTypeShape damson_type_shape(Oid base_type)
{
    switch (base_type) {
    case ACLITEMOID:
    case REGCLASSOID:
    case REGCOLLATIONOID:
    case REGCONFIGOID:
    case REGDICTIONARYOID:
    case REGNAMESPACEOID:
    case REGOPEROID:
    case REGOPERATOROID:
    case REGPROCOID:
    case REGPROCEDUREOID:
    case REGROLEOID:
    case REGTYPEOID:
        return DAMSON_SHAPE_REFERENCE;
    case RECORDOID:
        return DAMSON_SHAPE_ROW;
    case ANYARRAYOID:
        return DAMSON_SHAPE_ARRAY;
    case INT2VECTOROID:
    case OIDVECTOROID:
        return DAMSON_SHAPE_PLAIN; /* an empty one has a dimension, which an empty array lacks */
    default:
        break;
    }
    switch (get_typtype(base_type)) {
    case TYPTYPE_ENUM:
        return DAMSON_SHAPE_ENUM;
    case TYPTYPE_COMPOSITE:
        return DAMSON_SHAPE_ROW;
    case TYPTYPE_RANGE:
        return DAMSON_SHAPE_RANGE;
    case TYPTYPE_MULTIRANGE:
        return DAMSON_SHAPE_MULTIRANGE;
    default:
        return OidIsValid(get_element_type(base_type)) ? DAMSON_SHAPE_ARRAY : DAMSON_SHAPE_PLAIN;
    }
}

static bool is_built_in(Oid type)
{
    return OidIsValid(type) && type < FirstGenbkiObjectId;
}

bool damson_type_is_portable(Oid type)
{
    type = getBaseType(type);
    switch (damson_type_shape(type)) {
    case DAMSON_SHAPE_PLAIN:
        return true;
    case DAMSON_SHAPE_ARRAY: {
        Oid element = get_element_type(type);
        return is_built_in(element) && damson_type_is_portable(element);
    }
    case DAMSON_SHAPE_RANGE:
    case DAMSON_SHAPE_MULTIRANGE:
        return is_built_in(type);
    default:
        return false;
    }
}

static bool fields_hash_alike(Oid row_type)
{
    TupleDesc fields = lookup_rowtype_tupdesc_copy(row_type, -1);
    for (int at = 0; at < fields->natts; at++) {
        Form_pg_attribute field = TupleDescAttr(fields, at);
        if (!field->attisdropped && !damson_type_hashes_alike(field->atttypid))
            return false;
    }
    return true;
}

bool damson_type_hashes_alike(Oid type)
{
    check_stack_depth();
    type = getBaseType(type);
    switch (damson_type_shape(type)) {
    case DAMSON_SHAPE_PLAIN:
        return true;
    case DAMSON_SHAPE_ARRAY:
        return type != ANYARRAYOID && damson_type_hashes_alike(get_element_type(type));
    case DAMSON_SHAPE_ROW:
        return type != RECORDOID && fields_hash_alike(type);
    case DAMSON_SHAPE_RANGE:
        return damson_type_hashes_alike(get_range_subtype(type));
    case DAMSON_SHAPE_MULTIRANGE:
        return damson_type_hashes_alike(get_multirange_range(type));
    default:
        return false;
    }
}

bool damson_type_has_fields(Oid type)
{
    check_stack_depth();
    type = getBaseType(type);
    switch (damson_type_shape(type)) {
    case DAMSON_SHAPE_ROW:
        return true;
    case DAMSON_SHAPE_ARRAY:
        return type != ANYARRAYOID && damson_type_has_fields(get_element_type(type));
    case DAMSON_SHAPE_RANGE:
        return damson_type_has_fields(get_range_subtype(type));
    case DAMSON_SHAPE_MULTIRANGE:
        return damson_type_has_fields(get_multirange_range(type));
    default:
        return false;
    }
}

/* The OIDs of types begin above the shapes. Only a superuser can make or rename a base type. */
uint32 damson_base_layout(Oid type)
{
    if (is_built_in(type))
        return type;
    DamsonTypeShape shape = damson_type_shape(type);
    if (shape != DAMSON_SHAPE_PLAIN)
        return shape;
    HeapTuple tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));
    if (!HeapTupleIsValid(tuple))
        elog(ERROR, "cache lookup failed for type %u", type);
    uint32 hash = string_hash(NameStr(((Form_pg_type) GETSTRUCT(tuple))->typname), NAMEDATALEN);
    ReleaseSysCache(tuple);
    return hash;
}

/* The modifier, which may be a domain's, decides how the engine holds the values. */
uint64 damson_type_layout(Oid type, int32 typmod)
{
    uint64 layout =
        damson_base_layout(is_built_in(type) ? type : getBaseTypeAndTypmod(type, &typmod));
    return layout << 32 | (uint32) typmod;
}

void damson_refuse_replaced(const char *kind, const char *name)
{
    ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
            errmsg("%s \"%s\" was changed by a concurrent transaction", kind, name),
            errhint("Retry the transaction."));
}
