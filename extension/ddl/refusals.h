/* refusals.h: what cannot be done to a Damson table yet. */
#ifndef DAMSON_REFUSALS_H
#define DAMSON_REFUSALS_H

#include "nodes/parsenodes.h"
#include "utils/relcache.h"

#define DAMSON_ONLINE_HINT "Run it outside a transaction block, where it rewrites the table online."
#define DAMSON_HEAP_HINT "Use a heap table where this must be enforced."

/* `feature` is a singular noun. `hint` may be NULL. */
_Noreturn void damson_refuse(const char *feature, const char *hint);

/* For what only a cluster without segments can do. */
void damson_refuse_with_segments(const char *feature, const char *hint);

/* For a Damson table or its index, however it got there. Temporary ones follow temp_tablespaces. */
void damson_check_tablespace(Relation relation);

/* Raises if it is a Damson table, a parent of such, or an index of either. */
void damson_refuse_move(Oid relid);

/* Raises unless a Damson table can have such an index. */
void damson_check_index_kind(const char *method, bool is_exclusion);

/* Before a statement runs. */
void damson_refuse_unsupported(Node *tree);

/* The Damson table that a REINDEX names, itself or through an index; else InvalidOid. */
Oid damson_reindexed_table(const ReindexStmt *tree);

/* After a statement ran. A publication would silently leave out a Damson table's rows. */
void damson_refuse_published(Node *tree);
void damson_refuse_if_published(Oid relid);

/* After a statement ran. The segments would check their rows without the heap tables' rows. */
void damson_refuse_domain_check(Node *tree);

/* The OIDs of this database's Damson tables. Takes no lock on them. */
List *damson_all_tables(void);

#endif
