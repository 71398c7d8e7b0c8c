/* tasks.h: the indexes and constraints that a job has to bring into line with a table's rows. */
#ifndef DAMSON_TASKS_H
#define DAMSON_TASKS_H

#include "utils/relcache.h"

#include "jobs/job.h"

/* Stored. */
typedef enum {
    DAMSON_TASK_INDEX,
    DAMSON_TASK_CHECK,
    DAMSON_TASK_NOT_NULL,
    DAMSON_TASK_PARENT_INDEX,  /* of a partitioned table, which has no rows */
    DAMSON_TASK_ADOPTED_INDEX, /* an older one, which a new parent index has attached */
} DamsonTaskKind;

typedef struct {
    DamsonTaskKind kind;
    Oid table;
    Oid object;       /* the index, or the constraint that holds new rows to the rule meanwhile */
    bool was_valid;   /* an index, before the job made it invalid */
    const char *name; /* of the index, constraint or column, for errors */
    const char *definition; /* an index's from " ON " on, or a constraint's expression */
    List *walks; /* a StringInfo for each node that holds rows, or NIL before the first batch */
    bool is_loaded, is_done;
} DamsonTask;

bool damson_task_reads_rows(const DamsonTask *task);
bool damson_tasks_build_index(const List *tasks);

/* They are the job's progress. */
List *damson_read_tasks(DamsonJob *job);
void damson_write_tasks(DamsonJob *job, const List *tasks);

/* What a table and its partitions have, to learn what a statement has added. */
typedef struct DamsonInventory DamsonInventory;
DamsonInventory *damson_take_inventory(Oid table);

/* A task for each addition whose truth depends on the rows. Sets `are_separable` to whether a job
 * can do them all before the statement runs. */
List *damson_tasks_since(const DamsonInventory *before, bool *are_separable);

Node *damson_check_expression(Relation table, const char *name);

/* Whether every table in the tree that has rows is a Damson table. */
bool damson_has_only_damson_rows(Oid table);

#endif
