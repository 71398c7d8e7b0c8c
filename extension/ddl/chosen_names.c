/* chosen_names.c: each is a schema, a relation, and a constraint or else an empty string. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "catalog/pg_constraint.h"
#include "libpq/pqformat.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/placement.h"
#include "ddl/chosen_names.h"
#include "ddl/partition.h"
#include "ddl/wire.h"

static void put_name(StringInfo out, Oid relation, const char *constraint)
{
    Oid schema = get_rel_namespace(relation);
    if (!OidIsValid(schema) || isAnyTempNamespace(schema))
        return;
    damson_put_string(out, get_namespace_name(schema));
    damson_put_string(out, get_rel_name(relation));
    damson_put_string(out, constraint);
}

/* A heap table's index may have to avoid the name of one that only the coordinator has. */
static bool must_be_alike(Oid relation)
{
    return get_rel_relkind(relation) == RELKIND_SEQUENCE ||
           damson_has_placement(IndexGetRelation(relation, true));
}

void damson_put_chosen_names(StringInfo out, const List *objects)
{
    ListCell *cell;
    foreach (cell, objects) {
        const ObjectAddress *object = lfirst(cell);
        if (object->classId == RelationRelationId && must_be_alike(object->objectId))
            put_name(out, object->objectId, "");
        if (object->classId != ConstraintRelationId)
            continue;
        HeapTuple row = SearchSysCacheCopy1(CONSTROID, ObjectIdGetDatum(object->objectId));
        const FormData_pg_constraint *constraint = row ? (Form_pg_constraint) GETSTRUCT(row) : NULL;
        if (constraint)
            put_name(out, constraint->conrelid, NameStr(constraint->conname));
    }
}

void damson_check_chosen_names(StringInfo in)
{
    CommandCounterIncrement();
    while (in->cursor < in->len) {
        Oid schema = get_namespace_oid(pq_getmsgrawstring(in), true);
        const char *name = pq_getmsgrawstring(in);
        const char *constraint = pq_getmsgrawstring(in);
        Oid found = get_relname_relid(name, schema);
        if (OidIsValid(found) && constraint[0] != '\0')
            found = get_relation_constraint_oid(found, constraint, true);
        if (!OidIsValid(found))
            ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
                    errmsg("a segment chose another name than \"%s\"",
                           constraint[0] != '\0' ? constraint : name),
                    errdetail("A concurrent transaction has freed or taken a similar name."),
                    errhint("Retry the transaction, or give the object a name."));
    }
}
