#include "postgres.h"

#include "access/nbtree.h"
#include "access/sysattr.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "nodes/nodeFuncs.h"
#include "utils/rel.h"

#include "table/local.h"
#include "table/pending.h"
#include "table/store.h"

#define PENDING_BLOCK MaxBlockNumber

/* A running INSERT whose rows can do without a TID. */
typedef struct {
    CommandId command;
    uint32 hot_rows_left; /* in case the planner has expected too few */
    Oid table_that_waits;
} Insert;

/* A statement that is nested deeper takes the last one's place, whose rows then go to the heap. */
static Insert inserts[8];
static int insert_count;

static bool has_system_column(Node *node, void *unused)
{
    if (node && IsA(node, Var))
        return ((Var *) node)->varattno < 0 && ((Var *) node)->varattno != TableOidAttributeNumber;
    return expression_tree_walker(node, has_system_column, NULL);
}

/* An UPDATE inserts the rows that change partition. */
static bool may_insert(const ModifyTable *plan)
{
    return plan->operation == CMD_UPDATE ? plan->rootRelation > 0 : plan->operation != CMD_DELETE;
}

/* Its rows would come with the same command id, and it may want their TIDs or keys. */
static bool inserts_in_with(const PlannedStmt *statement)
{
    ListCell *cell;
    foreach (cell, statement->subplans) {
        const Plan *plan = lfirst(cell);
        if (plan && IsA(plan, ModifyTable) && may_insert((const ModifyTable *) plan))
            return true;
    }
    return false;
}

void damson_expect_rows(const PlannedStmt *statement)
{
    if (statement->commandType != CMD_INSERT || !IsA(statement->planTree, ModifyTable))
        return;
    const ModifyTable *plan = (const ModifyTable *) statement->planTree;
    if (has_system_column((Node *) plan->returningLists, NULL) || inserts_in_with(statement))
        return;
    bool are_many = outerPlan(plan)->plan_rows >= DAMSON_STRIPE_MIN_ROWS;
    insert_count = Min(insert_count + 1, (int) lengthof(inserts));
    inserts[insert_count - 1] = (Insert){.command = GetCurrentCommandId(false),
                                         .hot_rows_left = are_many ? 0 : DAMSON_STRIPE_MIN_ROWS};
}

void damson_forget_expected_rows(CommandId command)
{
    while (insert_count > 0 && inserts[insert_count - 1].command >= command)
        insert_count--;
}

/* An AFTER trigger fetches its row by TID, as do the checks of foreign and deferrable keys. An
 * exclusion constraint looks for the row's own entry. */
static bool rows_can_wait(Relation table)
{
    if (table->trigdesc && table->trigdesc->trig_insert_after_row)
        return false;
    bool can_wait = true;
    List *indexes = table->rd_rel->relhasindex ? RelationGetIndexList(table) : NIL;
    ListCell *cell;
    foreach (cell, indexes) {
        Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);
        can_wait &= index->rd_rel->relam == BTREE_AM_OID && !index->rd_index->indisexclusion &&
                    index->rd_index->indimmediate;
        index_close(index, RowExclusiveLock);
    }
    list_free(indexes);
    return can_wait;
}

bool damson_row_should_wait(Relation table, CommandId command, bool in_bulk)
{
    if (in_bulk)
        return rows_can_wait(table);
    for (int at = insert_count - 1; at >= 0; at--) {
        Insert *insert = &inserts[at];
        if (insert->command != command)
            continue;
        if (insert->hot_rows_left > 0) {
            /* Each row that a shell stores at once is a round trip. */
            insert->hot_rows_left = damson_is_shell(table) ? 0 : insert->hot_rows_left - 1;
            return false;
        }
        if (insert->table_that_waits != RelationGetRelid(table) && rows_can_wait(table))
            insert->table_that_waits = RelationGetRelid(table);
        return insert->table_that_waits == RelationGetRelid(table);
    }
    return false;
}

static bool insert_unless_pending(Relation index, Datum *values, bool *nulls, ItemPointer tid,
                                  Relation table, IndexUniqueCheck check, bool unchanged,
                                  struct IndexInfo *info)
{
    return ItemPointerGetBlockNumberNoCheck(tid) == PENDING_BLOCK ||
           btinsert(index, values, nulls, tid, table, check, unchanged, info);
}

/* Each index has a copy of its method's functions, which an invalidation leaves alone while the
 * index is open. */
void damson_ignore_pending_rows(Relation table)
{
    List *indexes = RelationGetIndexList(table);
    ListCell *cell;
    foreach (cell, indexes) {
        Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);
        if (index->rd_indam->aminsert == btinsert)
            index->rd_indam->aminsert = insert_unless_pending;
        index_close(index, NoLock);
    }
    list_free(indexes);
}

void damson_set_pending(Relation table, TupleTableSlot **slots, int count)
{
    for (int at = 0; at < count; at++) {
        slots[at]->tts_tableOid = RelationGetRelid(table);
        ItemPointerSet(&slots[at]->tts_tid, PENDING_BLOCK, FirstOffsetNumber);
    }
}
