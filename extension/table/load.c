#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "common/hashfn.h"
#include "lib/ilist.h"
#include "pgstat.h"
#include "storage/predicate.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "catalog/acting.h"
#include "gang/dispatch.h"
#include "table/estimate.h"
#include "table/load.h"
#include "table/parallel_copy.h"
#include "table/pending.h"
#include "table/route.h"
#include "table/store.h"

/* For the loads of one savepoint together, as when a statement fills many partitions. */
#define OPEN_LOADS_BYTES ((uint64) 512 << 20)
#define ROWS_BETWEEN_WEIGHINGS 4096

typedef struct {
    dlist_node link;
    dlist_node bucket_link;
    MemoryContext context; /* holds the load itself */
    Oid relid;
    SubTransactionId savepoint;
    CommandId command;
    DamsonActor actor;
    uint32 received_number; /* nonzero on a segment, where only the coordinator ends a load */
    bool busy;              /* sending may run other queries, which must leave it alone */
    DamsonStore *store;     /* either this or the route */
    DamsonRoute *route;
} Load;

static dlist_head loads = DLIST_STATIC_INIT(loads); /* the newest first */
static dlist_head buckets[1024];                    /* the same, by their table */

static dlist_head *bucket_of(Oid relid)
{
    return &buckets[murmurhash32(relid) % lengthof(buckets)];
}

static Load *bucket_load_at(dlist_iter position)
{
    return dlist_container(Load, bucket_link, position.cur);
}

static Load *load_at(dlist_iter position)
{
    return dlist_container(Load, link, position.cur);
}

static bool is_ours_to_finish(const Load *load)
{
    return load->savepoint == GetCurrentSubTransactionId() && !load->busy &&
           load->received_number == 0;
}

static Load *begin_load(Relation table, const DamsonPlacement *placement, CommandId command)
{
    MemoryContext context =
        AllocSetContextCreate(CurTransactionContext, "Damson load", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(context);
    Load *load = palloc(sizeof *load);
    *load = (Load){.context = context,
                   .relid = RelationGetRelid(table),
                   .savepoint = GetCurrentSubTransactionId(),
                   .command = command,
                   .actor = damson_current_actor()};
    if (placement->segment_count == 0)
        load->store = damson_store_begin(table, placement, command);
    else
        load->route = damson_route_begin(table, placement, command);
    MemoryContextSwitchTo(caller);
    dlist_push_head(&loads, &load->link);
    dlist_push_head(bucket_of(load->relid), &load->bucket_link);
    return load;
}

static void drop_load(Load *load)
{
    dlist_delete(&load->link);
    dlist_delete(&load->bucket_link);
    MemoryContextDelete(load->context);
}

/* Follows the write, so that a serializable reader either has its lock by now or meets the rows. */
static void check_for_readers(Oid relid)
{
    Relation table = table_open(relid, NoLock);
    CheckForSerializableConflictIn(table, NULL, InvalidBlockNumber);
    table_close(table, NoLock);
}

/* Returns how many rows this node stored. */
static uint64 finish_load(Load *load)
{
    uint64 rows = 0;
    MemoryContext caller = MemoryContextSwitchTo(load->context);
    DamsonActing acting = damson_act_again_as(load->actor);
    load->busy = true;
    if (load->store)
        rows = damson_store_finish(load->store);
    else
        damson_route_finish(load->route);
    damson_stop_acting(acting);
    if (IsolationIsSerializable())
        check_for_readers(load->relid);
    MemoryContextSwitchTo(caller);
    drop_load(load);
    return rows;
}

static Load *oldest_since(CommandId command)
{
    dlist_iter position;
    dlist_reverse_foreach (position, &loads)
        if (is_ours_to_finish(load_at(position)) && load_at(position)->command >= command)
            return load_at(position);
    return NULL;
}

static Load *oldest_of(Oid relid)
{
    dlist_iter position;
    dlist_reverse_foreach (position, bucket_of(relid)) {
        Load *load = bucket_load_at(position);
        if (is_ours_to_finish(load) && load->relid == relid)
            return load;
    }
    return NULL;
}

/* Finishing one load may begin or end others, so each is looked for anew. */
void damson_finish_loads_since(CommandId command)
{
    for (Load *load; (load = oldest_since(command));)
        finish_load(load);
}

void damson_finish_loads_of(Oid relid)
{
    for (Load *load; (load = oldest_of(relid));)
        finish_load(load);
}

/* A lone load bounds its own memory. */
static Load *largest_if_crowded(void)
{
    Load *largest = NULL;
    uint64 largest_bytes = 0;
    uint64 total_bytes = 0;
    dlist_iter position;
    dlist_foreach (position, &loads) {
        Load *load = load_at(position);
        if (!is_ours_to_finish(load))
            continue;
        uint64 bytes =
            load->store ? damson_store_bytes(load->store) : damson_route_bytes(load->route);
        total_bytes += bytes;
        if (bytes > largest_bytes) {
            largest = load;
            largest_bytes = bytes;
        }
    }
    return total_bytes > OPEN_LOADS_BYTES && total_bytes > largest_bytes ? largest : NULL;
}

/* A rewrite fills a stand-in, which has no placement and which the segments do not know. */
static DamsonPlacement *placement_for_insert(Relation table)
{
    DamsonPlacement *placement = damson_placement(table);
    Oid rewritten = table->rd_rel->relrewrite;
    if (!OidIsValid(rewritten))
        return placement;
    if (placement->segment_count > 0)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("rewriting distributed table \"%s\" is not supported yet",
                       get_rel_name(rewritten)));
    Relation original = table_open(rewritten, NoLock);
    placement = damson_placement(original);
    placement->segment_count = 0; /* a concurrent refresh of a shell fills a temporary table */
    table_close(original, NoLock);
    return placement;
}

static Load *load_for(Relation table, CommandId command)
{
    SubTransactionId savepoint = GetCurrentSubTransactionId();
    dlist_iter position;
    dlist_foreach (position, bucket_of(RelationGetRelid(table))) {
        Load *load = bucket_load_at(position);
        if (load->relid == RelationGetRelid(table) && load->command == command &&
            load->savepoint == savepoint && load->received_number == 0 && !load->busy)
            return load;
    }
    damson_finish_loads_of(RelationGetRelid(table));
    damson_ignore_pending_rows(table);
    return begin_load(table, placement_for_insert(table), command);
}

void damson_load_rows(Relation table, TupleTableSlot **slots, int count, CommandId command)
{
    static int unweighed_rows;
    Load *load = load_for(table, command);
    load->busy = true;
    for (int at = 0; at < count; at++) {
        if (load->store)
            damson_store_row(load->store, slots[at]);
        else
            damson_route_row(load->route, slots[at]);
    }
    load->busy = false;
    damson_set_pending(table, slots, count);
    damson_tally_rows(table, count);
    if (load->route)
        pgstat_count_heap_insert(table, count); /* which makes autovacuum analyze the table */
    damson_note_loaded_rows(table, slots, count, command);

    unweighed_rows += count;
    if (unweighed_rows >= ROWS_BETWEEN_WEIGHINGS) {
        unweighed_rows = 0;
        for (Load *largest; (largest = largest_if_crowded());)
            finish_load(largest);
    }
}

void damson_load_bundle(Relation table, const DmBundle *bundle, CommandId command)
{
    Load *load = load_for(table, command);
    load->busy = true;
    if (load->store)
        damson_store_bundle(load->store, bundle);
    else
        damson_route_bundle(load->route, bundle);
    load->busy = false;
    damson_tally_rows(table, bundle->rows);
    if (load->route)
        pgstat_count_heap_insert(table, bundle->rows);
}

static Load *received_load(Relation table, uint32 number)
{
    dlist_iter position;
    dlist_foreach (position, &loads)
        if (load_at(position)->received_number == number)
            return load_at(position);
    Load *load = begin_load(table, damson_placement(table), damson_request_command());
    load->received_number = number;
    return load;
}

void damson_receive_rows(const char *payload, size_t payload_bytes, StringInfo reply)
{
    DmReader reader = {payload, payload_bytes, "rows from the coordinator"};
    const DamsonRowsHeader *header = dm_get_bytes(&reader, sizeof *header);
    Relation table = damson_open_table(&reader, RowExclusiveLock);
    Load *load = received_load(table, header->load_number);
    if (load->store == NULL || load->relid != RelationGetRelid(table) ||
        load->savepoint != GetCurrentSubTransactionId())
        dm_reader_refuse(&reader, "they do not continue their load");
    table_close(table, NoLock);

    damson_store_batches(load->store, &reader);
    if (header->is_last) {
        uint64 rows = finish_load(load);
        appendBinaryStringInfo(reply, (const char *) &rows, sizeof rows);
    }
}

/* ON CONFLICT reads its target. */
static bool only_inserts(const PlannedStmt *plan)
{
    return plan->commandType == CMD_INSERT && IsA(plan->planTree, ModifyTable) &&
           ((const ModifyTable *) plan->planTree)->onConflictAction == ONCONFLICT_NONE &&
           !plan->hasModifyingCTE;
}

static bool reads_table(const PlannedStmt *plan, Oid relid)
{
    ListCell *cell;
    foreach (cell, plan->rtable) {
        RangeTblEntry *entry = lfirst_node(RangeTblEntry, cell);
        if (entry->rtekind != RTE_RELATION ||
            (only_inserts(plan) &&
             list_member_int(plan->resultRelations, foreach_current_index(cell) + 1)))
            continue;
        if (entry->relid == relid ||
            (entry->inh && list_member_oid(find_all_inheritors(entry->relid, NoLock, NULL), relid)))
            return true;
    }
    return false;
}

static Load *first_load_read_by(const QueryDesc *query)
{
    dlist_iter position;
    dlist_foreach (position, &loads) {
        Load *load = load_at(position);
        if (load->received_number == 0 && load->command < query->snapshot->curcid &&
            reads_table(query->plannedstmt, load->relid))
            return load;
    }
    return NULL;
}

void damson_finish_loads_read_by(const QueryDesc *query)
{
    for (Load *load; query->snapshot && (load = first_load_read_by(query));) {
        if (!is_ours_to_finish(load))
            ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                    errmsg("reading Damson table \"%s\" here, while an outer statement inserts "
                           "into it, is not supported yet",
                           get_rel_name(load->relid)),
                    errhint("Read it outside the exception block, or from a STABLE function."));
        finish_load(load);
    }
}

static void finish_all_since(SubTransactionId savepoint)
{
    damson_finish_loads_since(FirstCommandId);
    dlist_iter position;
    dlist_foreach (position, &loads)
        if (load_at(position)->savepoint >= savepoint)
            elog(ERROR, "a load into table %u was left unfinished", load_at(position)->relid);
}

static void drop_all_since(SubTransactionId savepoint)
{
    dlist_mutable_iter position;
    dlist_foreach_modify (position, &loads) {
        Load *load = dlist_container(Load, link, position.cur);
        if (load->savepoint >= savepoint)
            drop_load(load);
    }
}

void damson_loads_end_transaction(XactEvent event)
{
    if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
        finish_all_since(TopSubTransactionId);
    else if (event == XACT_EVENT_ABORT)
        drop_all_since(TopSubTransactionId);
}

void damson_loads_end_savepoint(SubXactEvent event, SubTransactionId savepoint)
{
    if (event == SUBXACT_EVENT_PRE_COMMIT_SUB)
        finish_all_since(savepoint);
    else if (event == SUBXACT_EVENT_ABORT_SUB)
        drop_all_since(savepoint);
}
