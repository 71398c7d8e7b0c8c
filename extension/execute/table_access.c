#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "utils/memutils.h"

#include "execute/hot_rows.h"
#include "execute/table_access.h"
#include "plan/bind.h"
#include "table/tid.h"
#include "table/visible.h"

static Oid table_of(const DamsonTableAccess *access, const DmNode *node)
{
    return list_nth_oid(access->program->tables, (int) node->source);
}

static const uint64 *copy_deleted(DmArena *arena, const DamsonVisibleStripe *stripe)
{
    if (!stripe->deleted)
        return NULL;
    size_t words = (stripe->file.rows + 63) / 64;
    return memcpy(DM_NEW_ARRAY(arena, uint64, words + 1), stripe->deleted, words * sizeof(uint64));
}

static DmTableFiles list_rows(const DamsonTableAccess *access, Oid table_id, int32 segment)
{
    DmArena *arena = access->plan->arena;
    Relation table = table_open(table_id, AccessShareLock);
    uint32 count;
    const DamsonVisibleStripe *stripes = damson_visible_rows(table, access->snapshot, &count);
    DmStripeFile *files = DM_ARRAY(arena, DmStripeFile, count);
    DmStripeRows *rows = DM_ARRAY(arena, DmStripeRows, count);
    for (uint32 at = 0; at < count; at++) {
        ItemPointerData first = damson_cold_tid(stripes[at].first_row);
        files[at] = stripes[at].file;
        files[at].path = dm_copy_text(arena, files[at].path);
        rows[at] =
            (DmStripeRows){damson_row_id(&first, segment), copy_deleted(arena, &stripes[at])};
    }
    uint32 hot_pages = (uint32) (table_block_relation_size(table, MAIN_FORKNUM) / BLCKSZ);
    table_close(table, NoLock);
    MemoryContextReset(access->scratch);
    return (DmTableFiles){files, count, rows, hot_pages};
}

static void find_scans(DamsonTableAccess *access, const DmNode *node, int32 segment)
{
    if (node->kind == DM_NODE_SCAN && dm_crew_includes(node->crew, segment) &&
        segment < (int32) dm_table_segments(access->plan, node))
        access->files[node->source] = OidIsValid(table_of(access, node))
                                          ? list_rows(access, table_of(access, node), segment)
                                          : (DmTableFiles){.hot_page_count = 1};
    DM_EACH (input, node->inputs)
        find_scans(access, *input, segment);
}

DamsonTableAccess *damson_access_tables(const DamsonProgram *program, const DmPlan *plan,
                                        Snapshot snapshot, DamsonWrite write, int32 segment)
{
    DamsonTableAccess *access = palloc(sizeof *access);
    *access = (DamsonTableAccess){
        .program = program,
        .plan = plan,
        .snapshot = snapshot,
        .write = write,
        .files = DM_NEW_ARRAY(plan->arena, DmTableFiles, list_length(program->tables)),
        .memory = CurrentMemoryContext,
        .scratch =
            AllocSetContextCreate(CurrentMemoryContext, "Damson rows", ALLOCSET_DEFAULT_SIZES),
    };
    initStringInfo(&access->written.contested);
    MemoryContextSwitchTo(access->scratch);
    find_scans(access, plan->root, segment);
    DM_EACH (shared, plan->shared)
        find_scans(access, *shared, segment);
    MemoryContextSwitchTo(access->memory);
    return access;
}

static void read_nothing(DmHotPages *pages)
{
    pages->row_count = 0;
    pages->next = pages->end;
}

void damson_serve_table_request(DamsonTableAccess *access, DmHostRequest *request)
{
    Oid table = table_of(access, request->node);
    MemoryContext caller = MemoryContextSwitchTo(access->memory);
    if (request->task == DM_HOST_WRITE && !access->writer)
        access->writer = damson_writer_begin(table, access->plan->root, access->write,
                                             access->snapshot, &access->written);
    MemoryContextSwitchTo(access->scratch);
    if (request->task == DM_HOST_WRITE)
        damson_writer_apply(access->writer, request);
    else if (access->is_cut_off)
        read_nothing(request->pages);
    else if (OidIsValid(table))
        damson_read_hot_rows(table, access->snapshot, request);
    else
        damson_feed_read(access->feeds[request->node->source], request);
    MemoryContextSwitchTo(caller);
    MemoryContextReset(access->scratch);
}

void damson_finish_table_access(DamsonTableAccess *access)
{
    if (access->writer)
        damson_writer_finish(access->writer);
    access->writer = NULL;
}

List *damson_hold_tables(const EState *statement)
{
    List *held = NIL;
    ListCell *cell;
    foreach (cell, statement->es_epq_active ? NIL : statement->es_range_table) {
        const RangeTblEntry *entry = lfirst(cell);
        if (entry->rtekind == RTE_RELATION && entry->relkind != RELKIND_VIEW)
            held = lappend(held, table_open(entry->relid, NoLock));
    }
    return held;
}

void damson_release_tables(List *held)
{
    ListCell *cell;
    foreach (cell, held)
        table_close(lfirst(cell), NoLock);
}
