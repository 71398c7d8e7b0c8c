/* type_shape.h: what a type is made of, and what follows for its values on other nodes. Backend
 * thread only. */
#ifndef DAMSON_TYPE_SHAPE_H
#define DAMSON_TYPE_SHAPE_H

typedef enum {
    DAMSON_SHAPE_PLAIN,
    DAMSON_SHAPE_ENUM,
    DAMSON_SHAPE_REFERENCE, /* to a catalog object */
    DAMSON_SHAPE_ARRAY,
    DAMSON_SHAPE_ROW,
    DAMSON_SHAPE_RANGE,
    DAMSON_SHAPE_MULTIRANGE
} DamsonTypeShape;

DamsonTypeShape damson_type_shape(Oid base_type);

/* Whether a type's bytes mean the same on every node. Those of enums, composites and arrays of
 * users' types hold OIDs, and do not. */
bool damson_type_is_portable(Oid type);

/* Whether PostgreSQL's hash of a value is the same on every node: no part of it is an enum or a
 * reference to a catalog object. */
bool damson_type_hashes_alike(Oid type);

/* Whether it is a composite type, or has one in it. */
bool damson_type_has_fields(Oid type);

/* A number that is the same on every node, and differs between types that are laid out differently,
 * leaving aside the parts of containers. Nothing locks a type or a function, so another may have
 * taken its name by the time that a second node looks. That node compares, and refuses. */
uint64 damson_type_layout(Oid type, int32 typmod);
uint32 damson_base_layout(Oid base_type); /* without a modifier */
_Noreturn void damson_refuse_replaced(const char *kind, const char *name);

#endif
