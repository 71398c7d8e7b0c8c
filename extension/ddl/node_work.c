/* node_work.c: a request is an operation, a relation's name and the operands. The coordinator
 * serves its own copy of it as the segments do. */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/indexing.h"
#include "catalog/pg_constraint.h"
#include "catalog/storage.h"
#include "commands/tablecmds.h"
#include "libpq/pqformat.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/node.h"
#include "catalog/placement.h"
#include "ddl/node_work.h"
#include "ddl/row_check.h"
#include "ddl/wire.h"
#include "gang/gang.h"
#include "jobs/names.h"
#include "jobs/wait.h"
#include "table/index_build.h"
#include "table/local.h"

typedef enum {
    SET_STATE,
    DETACH,
    RENAME,
    SWAP,
    DROP_INDEX,
    DROP_CHECK,
    LOAD,
    WALK,
    OPERATION_COUNT
} Operation;

static Oid get_relation(StringInfo in)
{
    Oid relid = damson_get_relation_name(in);
    if (!OidIsValid(relid))
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
                errmsg("a table or index of the job does not exist on this node"));
    return relid;
}

static HeapTuple copy_row(int cache, Oid id)
{
    HeapTuple row = SearchSysCacheCopy1(cache, ObjectIdGetDatum(id));
    if (row == NULL)
        elog(ERROR, "cache lookup failed for index %u", id);
    return row;
}

static void update_row(Oid catalog_id, HeapTuple row)
{
    Relation catalog = table_open(catalog_id, RowExclusiveLock);
    CatalogTupleUpdate(catalog, &row->t_self, row);
    table_close(catalog, RowExclusiveLock);
}

static bool is_young_here(DamsonIndexState state)
{
    if (damson_node_segment_id() < 0)
        return state == DAMSON_INDEX_PUBLIC_LATER;
    return state >= DAMSON_INDEX_PUBLIC && damson_job_has_older_snapshots();
}

static void change_state(Oid id, DamsonIndexState state)
{
    HeapTuple row = copy_row(INDEXRELID, id);
    Form_pg_index index = (Form_pg_index) GETSTRUCT(row);
    index->indisready = state >= DAMSON_INDEX_WRITE_ONLY;
    index->indisvalid = state >= DAMSON_INDEX_VALID;
    index->indcheckxmin |= get_rel_relkind(id) == RELKIND_INDEX && is_young_here(state);
    update_row(IndexRelationId, row);
    CacheInvalidateRelcacheByRelid(index->indrelid);
}

static void set_state(Oid index, StringInfo in, StringInfo reply)
{
    change_state(index, pq_getmsgbyte(in));
}

static void detach(Oid id, StringInfo in, StringInfo reply)
{
    Relation index = index_open(id, AccessExclusiveLock);
    IndexSetParentIndex(index, InvalidOid);
    index_close(index, NoLock);
}

static void rename_index(Oid index, StringInfo in, StringInfo reply)
{
    RenameRelationInternal(index, pq_getmsgrawstring(in), true, true);
}

static void take_file_of(HeapTuple row, const FormData_pg_class *other)
{
    Form_pg_class index = (Form_pg_class) GETSTRUCT(row);
    index->relfilenode = other->relfilenode;
    index->reltablespace = other->reltablespace;
    index->relpages = other->relpages;
    index->reltuples = other->reltuples;
    update_row(RelationRelationId, row);
}

static void swap(Oid a, StringInfo in, StringInfo reply)
{
    Oid b = get_relation(in);
    LockRelationOid(a, AccessExclusiveLock);
    LockRelationOid(b, AccessExclusiveLock);
    take_file_of(copy_row(RELOID, a), (Form_pg_class) GETSTRUCT(copy_row(RELOID, b)));
    /* The cache still has the first as it was. */
    take_file_of(copy_row(RELOID, b), (Form_pg_class) GETSTRUCT(copy_row(RELOID, a)));
}

static void drop_object(Oid catalog, Oid id)
{
    performDeletion(&(ObjectAddress){catalog, id, 0}, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
}

static void drop_index(Oid index, StringInfo in, StringInfo reply)
{
    drop_object(RelationRelationId, index);
}

static void drop_check(Oid table, StringInfo in, StringInfo reply)
{
    drop_object(ConstraintRelationId,
                get_relation_constraint_oid(table, pq_getmsgrawstring(in), false));
}

static void put_walk(StringInfo reply, uint64 rows, const DamsonWalk *walk)
{
    pq_sendint64(reply, rows);
    appendBinaryStringInfo(reply, (const char *) walk, (int) damson_walk_bytes(walk));
}

/* Nobody reads a delete-only index, whose file may hold what an earlier try has built. The build's
 * snapshot is later than ours, and the lock keeps upkeep out, so it covers the stripes we skip. */
static void load(Oid index_id, StringInfo in, StringInfo reply)
{
    Relation table = table_open(IndexGetRelation(index_id, false), ShareUpdateExclusiveLock);
    if (damson_is_shell(table)) {
        change_state(index_id, DAMSON_INDEX_WRITE_ONLY);
    } else {
        uint64 skipped_rows;
        const DamsonWalk *walk = damson_walk_past_stripes(table, &skipped_rows);
        Relation index = index_open(index_id, RowExclusiveLock);
        RelationTruncate(index, 0);
        index_close(index, NoLock);
        index_concurrently_build(RelationGetRelid(table), index_id);
        CacheInvalidateRelcache(table);
        put_walk(reply, skipped_rows, walk);
    }
    table_close(table, NoLock);
}

static DamsonWalk *get_walk(StringInfo in)
{
    size_t bytes = in->len - in->cursor;
    DamsonWalk *walk = palloc0(Max(bytes, sizeof *walk));
    pq_copymsgbytes(in, (char *) walk, (int) bytes);
    if (bytes > 0 && bytes != damson_walk_bytes(walk))
        elog(ERROR, "the job's progress is malformed");
    return walk;
}

static void walk_batch(Oid table_id, StringInfo in, StringInfo reply)
{
    Relation table = table_open(table_id, ShareUpdateExclusiveLock);
    DamsonTaskKind kind = pq_getmsgbyte(in);
    const char *name = pq_getmsgrawstring(in);
    const char *object = pq_getmsgrawstring(in);
    uint64 batch_rows = pq_getmsgint64(in);
    DamsonWalk *walk = get_walk(in);
    uint64 rows = 0;
    if (!walk->is_done && kind == DAMSON_TASK_INDEX)
        rows = damson_index_catch_up(table, get_relname_relid(object, RelationGetNamespace(table)),
                                     name, walk, batch_rows);
    else if (!walk->is_done)
        rows = damson_check_rows(table, kind, object, name, walk, batch_rows);
    put_walk(reply, rows, walk);
    table_close(table, NoLock);
}

void damson_serve_node_work(const char *payload, size_t payload_bytes, StringInfo reply)
{
    static void (*const operations[OPERATION_COUNT])(Oid, StringInfo, StringInfo) = {
        [SET_STATE] = set_state, [DETACH] = detach,         [RENAME] = rename_index,
        [SWAP] = swap,           [DROP_INDEX] = drop_index, [DROP_CHECK] = drop_check,
        [LOAD] = load,           [WALK] = walk_batch};
    StringInfoData in = {.data = unconstify(char *, payload), .len = (int) payload_bytes};
    int operation = pq_getmsgbyte(&in);
    if (operation >= OPERATION_COUNT)
        elog(ERROR, "unknown operation of a job: %d", operation);
    operations[operation](get_relation(&in), &in, reply);
    CommandCounterIncrement();
}

static StringInfo begin_request(Operation operation, Oid relation)
{
    StringInfo request = makeStringInfo();
    pq_sendbyte(request, operation);
    damson_put_relation_name(request, relation);
    return request;
}

static StringInfo serve_here(const StringInfoData *request)
{
    StringInfo reply = makeStringInfo();
    PushActiveSnapshot(GetTransactionSnapshot());
    damson_serve_node_work(request->data, request->len, reply);
    PopActiveSnapshot();
    return reply;
}

/* Without a snapshot, a segment sees all that has committed there. */
static void send_to(int segment, const StringInfoData *request)
{
    damson_gang_send(segment, &(DamsonRequest){.kind = DAMSON_REQUEST_JOB_WORK,
                                               .writes = true,
                                               .payload = request->data,
                                               .payload_bytes = request->len});
}

static List *await_replies(int count)
{
    List *replies = NIL;
    damson_gang_wait();
    for (int segment = 0; segment < count; segment++) {
        size_t bytes;
        const char *reply = damson_gang_reply(segment, &bytes);
        replies = lappend(replies, makeStringInfo());
        appendBinaryStringInfo(llast(replies), reply, (int) bytes);
    }
    return replies;
}

/* Returns this node's reply. */
static StringInfo run_everywhere(const StringInfoData *request)
{
    StringInfo reply = serve_here(request);
    for (int segment = 0; segment < damson_node_segment_count(); segment++)
        send_to(segment, request);
    if (damson_node_segment_count() > 0)
        damson_gang_wait();
    return reply;
}

void damson_set_index_state(Oid index, DamsonIndexState state)
{
    StringInfo request = begin_request(SET_STATE, index);
    pq_sendbyte(request, state);
    run_everywhere(request);
}

void damson_detach_index(Oid index)
{
    run_everywhere(begin_request(DETACH, index));
}

void damson_rename_index(Oid index, const char *name)
{
    StringInfo request = begin_request(RENAME, index);
    damson_put_string(request, name);
    run_everywhere(request);
}

void damson_swap_index_files(Oid a, Oid b)
{
    StringInfo request = begin_request(SWAP, a);
    damson_put_relation_name(request, b);
    run_everywhere(request);
}

void damson_drop_index(Oid index)
{
    if (get_rel_name(index))
        run_everywhere(begin_request(DROP_INDEX, index));
}

void damson_drop_check(Oid table, Oid constraint)
{
    const char *name = get_constraint_name(constraint);
    if (name == NULL)
        return;
    StringInfo request = begin_request(DROP_CHECK, table);
    damson_put_string(request, name);
    run_everywhere(request);
}

static int64 take_walks(DamsonTask *task, const List *replies)
{
    int64 rows = 0;
    ListCell *cell;
    task->walks = NIL;
    task->is_done = true;
    foreach (cell, replies) {
        rows += pq_getmsgint64(lfirst(cell));
        const DamsonWalk *walk = get_walk(lfirst(cell));
        task->is_done &= walk->is_done;
        task->walks = lappend(task->walks, makeStringInfo());
        appendBinaryStringInfo(llast(task->walks), (const char *) walk,
                               (int) damson_walk_bytes(walk));
    }
    Relation table = table_open(task->table, NoLock);
    const DamsonPlacement *placement = damson_placement(table);
    table_close(table, NoLock);
    return placement->distribution == DAMSON_REPLICATED ? rows / Max(placement->segment_count, 1)
                                                        : rows;
}

int64 damson_load_index(DamsonTask *task)
{
    task->is_loaded = true;
    StringInfo reply = run_everywhere(begin_request(LOAD, task->object));
    int count = damson_stored_segment_count(task->table);
    return take_walks(task, count > 0 ? await_replies(count) : list_make1(reply));
}

static StringInfo walk_request(const DamsonTask *task, int node, int64 batch_rows)
{
    const char *object = task->kind == DAMSON_TASK_INDEX ? get_rel_name(task->object)
                                                         : get_constraint_name(task->object);
    if (object == NULL)
        elog(ERROR, "the job has lost what it made for \"%s\"", task->name);
    StringInfo request = begin_request(WALK, task->table);
    pq_sendbyte(request, task->kind);
    damson_put_string(request, task->name);
    damson_put_string(request, object);
    pq_sendint64(request, batch_rows);
    if (node < list_length(task->walks)) {
        const StringInfoData *walk = list_nth(task->walks, node);
        appendBinaryStringInfo(request, walk->data, walk->len);
    }
    return request;
}

int64 damson_walk_task(DamsonTask *task, int64 batch_rows)
{
    int count = damson_stored_segment_count(task->table);
    if (count == 0)
        return take_walks(task, list_make1(serve_here(walk_request(task, 0, batch_rows))));
    for (int segment = 0; segment < count; segment++)
        send_to(segment, walk_request(task, segment, batch_rows));
    return take_walks(task, await_replies(count));
}
