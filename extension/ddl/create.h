/* create.h: the creation of tables. */
#ifndef DAMSON_CREATE_H
#define DAMSON_CREATE_H

#include "nodes/parsenodes.h"

/* The target of CREATE TABLE AS, SELECT INTO or CREATE MATERIALIZED VIEW, also under EXPLAIN. */
IntoClause *damson_creation_target(Node *tree);

/* Moves them out of a list of DefElem. */
List *damson_take_placement_options(List **options);

/* A partition inherits the order and the distribution separately. */
List *damson_with_inherited(List *own, List *inherited);

/* If the statement creates a Damson table, checks it, and takes out the placement options, which
 * PostgreSQL would reject. With `expects_heap`, the session's default access method is not used. */
List *damson_begin_creation(Node *tree, bool expects_heap);
void damson_finish_creation(Oid relid, List *placement_options);

/* A CREATE TABLE statement for the table's columns. */
char *damson_table_definition(Oid relid, List *placement_options);

#endif
