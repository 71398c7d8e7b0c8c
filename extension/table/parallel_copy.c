#include "postgres.h"

#include "commands/progress.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "catalog/settings.h"
#include "catalog/sharing.h"
#include "compat/boundary.h"
#include "load/loader.h"
#include "table/copy_format.h"
#include "table/load.h"
#include "table/parallel_copy.h"

/* A shorter input starts no thread. */
#define LEAST_INPUT_BYTES ((uint64) 128 << 10)
#define PIECE_BYTES ((size_t) 1 << 20)
/* Enough to keep a worker busy while the backend writes a stripe. */
#define AHEAD_BYTES_PER_THREAD ((size_t) 48 << 20)
/* Unread input must fit one of PostgreSQL's buffers. */
#define MOST_AHEAD_BYTES ((size_t) 512 << 20)
#define MOST_CACHED_BYTES ((size_t) 64 << 20)

typedef struct Copy {
    struct Copy *outer; /* a function may run one COPY inside another */
    MemoryContext memory;
    MemoryContextCallback on_reset;
    DmArena arena; /* holds all that the workers read */
    bool is_decided;
    uint64 own_rows; /* that PostgreSQL has loaded before the workers start */
    uint64 rows;

    DamsonCopyInput input;
    CommandId command;
    DamsonColumns columns;
    DmLineFormat format;
    DmLoader *loader; /* NULL unless it has the input */
} Copy;

static Copy *current;

static void stop_workers(Copy *copy)
{
    if (!copy->loader)
        return;
    dm_loader_destroy(copy->loader);
    copy->loader = NULL;
    dm_block_cache_trim(MOST_CACHED_BYTES);
}

static void release(void *copy)
{
    stop_workers(copy);
    dm_arena_release(&((Copy *) copy)->arena);
}

static void stop_all_workers(int code, Datum argument)
{
    for (Copy *copy = current; copy; copy = copy->outer)
        stop_workers(copy);
}

/* The state's fields make an error's context. */
static void settle_doubt(Copy *copy, const DmDoubt *doubt, DmArena *arena)
{
    CopyFromState state = copy->input.state;
    const DamsonColumn *column = &copy->columns.items[copy->format.fields[doubt->field].column];
    int at = column->number - 1;
    const FormData_pg_attribute *attribute = TupleDescAttr(RelationGetDescr(state->rel), at);
    char *text = doubt->bytes ? pnstrdup(doubt->bytes, doubt->length) : NULL;
    state->cur_attname = NameStr(attribute->attname);
    state->cur_attval = text;
    Datum datum = InputFunctionCall(&state->in_functions[at], text, state->typioparams[at],
                                    attribute->atttypmod);
    if (text)
        damson_encode(&column->codec, datum, doubt->value, arena);
    state->cur_attname = state->cur_attval = NULL;
}

static void settle_doubts(Copy *copy, const DmParsedLines *lines, DmArena *arena)
{
    CopyFromState state = copy->input.state;
    uint64 lines_before = state->cur_lineno;
    DM_EACH (doubt, lines->doubts) {
        CHECK_FOR_INTERRUPTS();
        state->cur_lineno = lines_before + doubt->line;
        settle_doubt(copy, doubt, arena);
        MemoryContextReset(CurrentMemoryContext);
    }
    state->cur_lineno = lines_before + lines->line_count;
}

static void load_bundle(Copy *copy, const DmBundle *bundle)
{
    damson_load_bundle(copy->input.state->rel, bundle, copy->command);
    MemoryContextReset(CurrentMemoryContext);
    copy->rows += bundle->rows;
    pgstat_progress_update_param(PROGRESS_COPY_TUPLES_PROCESSED,
                                 (int64) (copy->own_rows + copy->rows));
}

/* Resets the current memory context as it goes. */
static void serve_workers(Copy *copy)
{
    for (;;) {
        CHECK_FOR_INTERRUPTS();
        DmLoadEvent event = dm_loader_poll(copy->loader);
        switch (event.kind) {
        case DM_LOAD_IS_BUSY:
            WaitLatchOrSocket(MyLatch, WL_LATCH_SET | WL_SOCKET_READABLE | WL_EXIT_ON_PM_DEATH,
                              dm_loader_descriptor(copy->loader), -1, PG_WAIT_EXTENSION);
            ResetLatch(MyLatch);
            break;
        case DM_LOAD_WANTS_INPUT:
            dm_loader_feed(copy->loader,
                           damson_read_input(&copy->input, event.room, event.room_bytes));
            break;
        case DM_LOAD_HAS_PARSED:
            settle_doubts(copy, event.lines, event.arena);
            break;
        case DM_LOAD_HAS_BUNDLE:
            load_bundle(copy, event.bundle);
            break;
        case DM_LOAD_HAS_ENDED:
            return;
        case DM_LOAD_HAS_FAILED:
            damson_report(event.error);
        }
    }
}

static void run_workers(Copy *copy)
{
    static bool stops_with_process;
    if (!stops_with_process)
        on_shmem_exit(stop_all_workers, 0);
    stops_with_process = true;

    MemoryContext scratch =
        AllocSetContextCreate(copy->memory, "Damson COPY field", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(scratch);
    copy->input.state->cur_lineno--; /* PostgreSQL has counted the line that it is asking for */
    dm_loader_start(copy->loader);
    serve_workers(copy);
    copy->input.state->cur_lineno++;
    MemoryContextSwitchTo(caller);

    DmBuffer leftover = {.arena = &copy->arena};
    dm_loader_leftover(copy->loader, &leftover);
    damson_unread_input(&copy->input, leftover.data, leftover.length);
    stop_workers(copy);
}

static int supply_input(void *room, int least_bytes, int room_bytes)
{
    if (current->loader)
        run_workers(current);
    return damson_serve_input(&current->input, room, room_bytes);
}

/* The work has to wait for the next read, since the caller restores the line number. */
static void take_over(Copy *copy, CopyFromState state, TupleTableSlot *row)
{
    MemoryContext caller = MemoryContextSwitchTo(copy->memory);
    size_t thread_count = damson_thread_count();
    copy->columns = damson_columns(state->rel);
    copy->format = damson_line_format(state, &copy->columns, row, &copy->arena);
    DmLoaderConfig config = {.format = copy->format,
                             .packing = damson_packing(state->rel, &copy->columns, &copy->arena),
                             .thread_count = thread_count,
                             .piece_bytes = PIECE_BYTES,
                             .ahead_bytes = Min(Min(thread_count * AHEAD_BYTES_PER_THREAD,
                                                    damson_query_memory_bytes() / 2),
                                                MOST_AHEAD_BYTES),
                             .tenancy = damson_tenancy(0)};
    if (config.packing.form == DM_AS_GROUPS)
        config.unpacked_rows = DM_GROUP_ROWS - copy->own_rows % DM_GROUP_ROWS;
    copy->loader = dm_loader_create(&config, &copy->arena);
    damson_divert_input(&copy->input, state, copy->memory, supply_input);
    MemoryContextSwitchTo(caller);
}

void damson_note_loaded_rows(Relation table, TupleTableSlot **slots, int count, CommandId command)
{
    Copy *copy = current;
    CopyFromState state = copy && !copy->is_decided ? damson_inserting_copy() : NULL;
    if (!state || state->rel != table || count == 0)
        return;
    copy->own_rows += count;
    if (state->bytes_processed <= LEAST_INPUT_BYTES)
        return;
    copy->is_decided = true;
    copy->command = command;
    if (damson_copy_needs_no_executor(state))
        take_over(copy, state, slots[count - 1]);
}

uint64 damson_run_copy_from(void (*run)(void *call), void *call)
{
    MemoryContext memory =
        AllocSetContextCreate(CurrentMemoryContext, "Damson COPY", ALLOCSET_SMALL_SIZES);
    Copy copy = {.outer = current, .memory = memory, .on_reset = {.func = release, .arg = &copy}};
    MemoryContextRegisterResetCallback(memory, &copy.on_reset);
    current = &copy;
    PG_TRY();
    {
        run(call);
    }
    PG_FINALLY();
    {
        MemoryContextDelete(memory);
        current = copy.outer;
    }
    PG_END_TRY();
    return copy.rows;
}
