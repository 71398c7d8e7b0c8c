#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "libpq/pqformat.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "catalog/format_version.h"
#include "catalog/placement.h"
#include "catalog/volatility.h"
#include "compat/columns.h"
#include "ddl/exact_text.h"
#include "ddl/tasks.h"

#define TASKS_VERSION 1

typedef struct {
    Oid id;
    int column_count;
    Bitmapset *not_null;
    List *indexes;
    List *checks;
} Table;

struct DamsonInventory {
    List *tables;
};

typedef struct {
    Relation table;
    const Table *before;
    List *tasks;
    bool are_separable;
} Search;

bool damson_task_reads_rows(const DamsonTask *task)
{
    return task->kind != DAMSON_TASK_PARENT_INDEX && task->kind != DAMSON_TASK_ADOPTED_INDEX;
}

bool damson_tasks_build_index(const List *tasks)
{
    ListCell *cell;
    foreach (cell, tasks)
        if (((const DamsonTask *) lfirst(cell))->kind == DAMSON_TASK_INDEX)
            return true;
    return false;
}

static void put_bytes(StringInfo out, const char *bytes, size_t length)
{
    pq_sendint32(out, length);
    appendBinaryStringInfo(out, bytes, (int) length);
}

static StringInfo get_bytes(StringInfo in)
{
    StringInfo bytes = makeStringInfo();
    int length = (int) pq_getmsgint(in, 4);
    appendBinaryStringInfo(bytes, pq_getmsgbytes(in, length), length);
    return bytes;
}

void damson_write_tasks(DamsonJob *job, const List *tasks)
{
    StringInfo out = &job->progress;
    ListCell *cell;
    ListCell *walk;
    resetStringInfo(out);
    pq_sendbyte(out, TASKS_VERSION);
    foreach (cell, tasks) {
        const DamsonTask *task = lfirst(cell);
        pq_sendbyte(out, task->kind);
        pq_sendint32(out, task->table);
        pq_sendint32(out, task->object);
        pq_sendbyte(out, task->was_valid);
        pq_sendbyte(out, task->is_loaded);
        pq_sendbyte(out, task->is_done);
        put_bytes(out, task->name, strlen(task->name));
        put_bytes(out, task->definition, strlen(task->definition));
        pq_sendint32(out, list_length(task->walks));
        foreach (walk, task->walks)
            put_bytes(out, ((StringInfo) lfirst(walk))->data, ((StringInfo) lfirst(walk))->len);
    }
}

List *damson_read_tasks(DamsonJob *job)
{
    StringInfo in = &job->progress;
    List *tasks = NIL;
    damson_check_format("the job", pq_getmsgbyte(in), TASKS_VERSION);
    while (in->cursor < in->len) {
        DamsonTask *task = palloc0(sizeof *task);
        task->kind = pq_getmsgbyte(in);
        task->table = pq_getmsgint(in, 4);
        task->object = pq_getmsgint(in, 4);
        task->was_valid = pq_getmsgbyte(in);
        task->is_loaded = pq_getmsgbyte(in);
        task->is_done = pq_getmsgbyte(in);
        task->name = get_bytes(in)->data;
        task->definition = get_bytes(in)->data;
        for (uint32 left = pq_getmsgint(in, 4); left > 0; left--)
            task->walks = lappend(task->walks, get_bytes(in));
        tasks = lappend(tasks, task);
    }
    return tasks;
}

bool damson_has_only_damson_rows(Oid table)
{
    ListCell *cell;
    foreach (cell, find_all_inheritors(table, NoLock, NULL))
        if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_PARTITIONED_TABLE &&
            !damson_is_table(lfirst_oid(cell)))
            return false;
    return true;
}

/* Copies of the catalog's rows. */
static List *check_constraints(Oid table)
{
    List *rows = NIL;
    ScanKeyData key;
    ScanKeyInit(&key, Anum_pg_constraint_conrelid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(table));
    Relation catalog = table_open(ConstraintRelationId, AccessShareLock);
    SysScanDesc scan =
        systable_beginscan(catalog, ConstraintRelidTypidNameIndexId, true, NULL, 1, &key);
    for (HeapTuple row; (row = systable_getnext(scan));)
        if (((Form_pg_constraint) GETSTRUCT(row))->contype == CONSTRAINT_CHECK)
            rows = lappend(rows, heap_copytuple(row));
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
    return rows;
}

static Table *describe_table(Oid id)
{
    ListCell *cell;
    Relation relation = table_open(id, NoLock);
    Table *table = palloc(sizeof *table);
    *table = (Table){.id = id,
                     .column_count = RelationGetNumberOfAttributes(relation),
                     .indexes = RelationGetIndexList(relation)};
    for (int at = 0; at < table->column_count; at++)
        if (damson_is_never_null(relation, at))
            table->not_null = bms_add_member(table->not_null, at);
    foreach (cell, check_constraints(id))
        table->checks = lappend_oid(
            table->checks, ((Form_pg_constraint) GETSTRUCT((HeapTuple) lfirst(cell)))->oid);
    table_close(relation, NoLock);
    return table;
}

DamsonInventory *damson_take_inventory(Oid table)
{
    DamsonInventory *inventory = palloc0(sizeof *inventory);
    ListCell *cell;
    foreach (cell, find_all_inheritors(table, NoLock, NULL))
        inventory->tables = lappend(inventory->tables, describe_table(lfirst_oid(cell)));
    return inventory;
}

static DamsonTask *add_task(Search *search, DamsonTaskKind kind, Oid object, const char *name,
                            const char *definition)
{
    DamsonTask *task = palloc(sizeof *task);
    *task = (DamsonTask){.kind = kind,
                         .table = search->before->id,
                         .object = object,
                         .name = pstrdup(name),
                         .definition = definition};
    search->tasks = lappend(search->tasks, task);
    return task;
}

static bool is_old_column(const Search *search, int number)
{
    return number > 0 && number <= search->before->column_count;
}

static void add_index(Search *search, Oid id)
{
    Relation index = index_open(id, AccessShareLock);
    const char *name = RelationGetRelationName(index);
    const char *head = psprintf("CREATE %sINDEX %s", index->rd_index->indisunique ? "UNIQUE " : "",
                                quote_identifier(name));
    bool has_rows = index->rd_rel->relkind == RELKIND_INDEX;
    add_task(search, has_rows ? DAMSON_TASK_INDEX : DAMSON_TASK_PARENT_INDEX, id, name,
             pg_get_indexdef_string(id) + strlen(head))
        ->was_valid = index->rd_index->indisvalid;
    search->are_separable &= index->rd_index->indimmediate && !index->rd_index->indisexclusion;
    for (int at = 0; at < IndexRelationGetNumberOfAttributes(index); at++)
        search->are_separable &= is_old_column(search, index->rd_index->indkey.values[at]);
    index_close(index, NoLock);
}

static bool has_new_parent(const Search *search, Oid index)
{
    ListCell *cell;
    Oid parent = get_rel_relispartition(index) ? get_partition_parent(index, true) : InvalidOid;
    foreach (cell, search->tasks)
        if (((const DamsonTask *) lfirst(cell))->object == parent && OidIsValid(parent))
            return true;
    return false;
}

static void find_indexes(Search *search)
{
    ListCell *cell;
    foreach (cell, RelationGetIndexList(search->table)) {
        Oid id = lfirst_oid(cell);
        if (!list_member_oid(search->before->indexes, id))
            add_index(search, id);
        else if (has_new_parent(search, id))
            add_task(search, DAMSON_TASK_ADOPTED_INDEX, id, get_rel_name(id), "");
    }
}

Node *damson_check_expression(Relation table, const char *name)
{
    const TupleConstr *constraints = RelationGetDescr(table)->constr;
    for (int at = 0; constraints && at < constraints->num_check; at++)
        if (strcmp(constraints->check[at].ccname, name) == 0)
            return stringToNode(constraints->check[at].ccbin);
    elog(ERROR, "table \"%s\" lacks constraint \"%s\"", RelationGetRelationName(table), name);
}

/* One that reads only new columns has the same value for every row, so the statement checks it. */
static void add_check(Search *search, const char *name)
{
    Node *expression = damson_check_expression(search->table, name);
    Bitmapset *columns = NULL;
    int new_count = 0;
    int old_count = 0;
    pull_varattnos(expression, 1, &columns);
    for (int member = -1; (member = bms_next_member(columns, member)) >= 0;) {
        int number = member + FirstLowInvalidHeapAttributeNumber;
        old_count += is_old_column(search, number);
        new_count += number > search->before->column_count;
    }
    if (new_count == bms_num_members(columns) && !damson_is_volatile(expression))
        return;
    search->are_separable &= old_count == bms_num_members(columns);
    List *names = deparse_context_for(RelationGetRelationName(search->table), search->before->id);
    add_task(search, DAMSON_TASK_CHECK, InvalidOid, name,
             deparse_expression(damson_without_cutting_casts(expression), names, false, false));
}

static void find_rules(Search *search)
{
    ListCell *cell;
    for (int at = 0; at < search->before->column_count; at++) {
        Form_pg_attribute column = TupleDescAttr(RelationGetDescr(search->table), at);
        const char *name = NameStr(column->attname);
        if (damson_is_never_null(search->table, at) && !bms_is_member(at, search->before->not_null))
            add_task(search, DAMSON_TASK_NOT_NULL, InvalidOid, name,
                     psprintf("%s IS DISTINCT FROM NULL", quote_identifier(name)));
    }
    foreach (cell, check_constraints(search->before->id)) {
        Form_pg_constraint check = (Form_pg_constraint) GETSTRUCT((HeapTuple) lfirst(cell));
        if (check->convalidated && !list_member_oid(search->before->checks, check->oid))
            add_check(search, NameStr(check->conname));
    }
}

/* Parents come before their partitions. */
List *damson_tasks_since(const DamsonInventory *before, bool *are_separable)
{
    Search search = {.are_separable = true};
    ListCell *cell;
    int level = damson_print_exactly();
    foreach (cell, before->tables) {
        search.before = lfirst(cell);
        search.table = table_open(search.before->id, NoLock);
        find_indexes(&search);
        if (search.table->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
            find_rules(&search);
        table_close(search.table, NoLock);
    }
    AtEOXact_GUC(true, level);
    *are_separable = search.are_separable;
    return search.tasks;
}
