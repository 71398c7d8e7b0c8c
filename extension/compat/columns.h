/* columns.h: what newer versions can say about a table's columns and keys. */
#ifndef DAMSON_COMPAT_COLUMNS_H
#define DAMSON_COMPAT_COLUMNS_H

#include "nodes/parsenodes.h"
#include "utils/relcache.h"

/* A virtual column is computed when it is read. In a stored row it is NULL. */
bool damson_is_virtual(const FormData_pg_attribute *column);

/* InvalidAttrNumber stands for any column. The table is locked. */
bool damson_has_virtual_column(Oid table, AttrNumber number);

/* `generated` is a column's GENERATED ALWAYS AS clause, or NULL. */
bool damson_makes_virtual(const Constraint *generated);

/* An expression over the table's columns, with the virtual ones written out. */
Node *damson_over_stored_columns(Node *expr, Relation table);

/* Under a NOT VALID constraint, old rows may still have NULLs. */
bool damson_is_never_null(Relation table, int at);

/* The name of a column's NOT NULL constraint. NULL where those have none. */
const char *damson_not_null_name(Oid table, AttrNumber number);

/* Whether it is for an exclusion constraint, or for a key WITHOUT OVERLAPS. */
bool damson_index_excludes(const IndexStmt *index);

/* Negative if the column goes by the default. */
int damson_statistics_target(Relation table, int at);

#endif
