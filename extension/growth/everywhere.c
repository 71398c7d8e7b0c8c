#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/dsm.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "catalog/worker.h"
#include "growth/everywhere.h"

typedef struct {
    NameData database;
    bool is_done;
    char answer[256]; /* in UTF-8, and empty if there is none */
    char sql[FLEXIBLE_ARRAY_MEMBER];
} Question;

PGDLLEXPORT void damson_answer_main(Datum handle);

void damson_answer_main(Datum handle)
{
    dsm_segment *memory = dsm_attach(DatumGetUInt32(handle));
    if (memory == NULL)
        return;
    Question *question = dsm_segment_address(memory);
    damson_start_working(NameStr(question->database));
    SetConfigOption("search_path", "pg_catalog", PGC_SUSET, PGC_S_OVERRIDE);
    StartTransactionCommand();
    PushActiveSnapshot(GetTransactionSnapshot());
    SPI_connect();
    if (SPI_execute(question->sql, true, 1) != SPI_OK_SELECT)
        elog(ERROR, "could not read the catalog");
    if (SPI_processed > 0) {
        char *value = SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1);
        value = pg_server_to_any(value, (int) strlen(value), PG_UTF8);
        memcpy(question->answer, value,
               pg_encoding_mbcliplen(PG_UTF8, value, (int) strlen(value),
                                     sizeof question->answer - 1));
    }
    SPI_finish();
    PopActiveSnapshot();
    CommitTransactionCommand();
    question->is_done = true;
}

static char *ask_database(const char *database, const char *sql)
{
    dsm_segment *memory = dsm_create(sizeof(Question) + strlen(sql) + 1, 0);
    Question *question = memset(dsm_segment_address(memory), 0, sizeof *question);
    strlcpy(NameStr(question->database), database, NAMEDATALEN);
    memcpy(question->sql, sql, strlen(sql) + 1);

    BackgroundWorkerHandle *handle;
    BackgroundWorker worker = damson_describe_worker("damson question", "damson_answer_main");
    worker.bgw_main_arg = UInt32GetDatum(dsm_segment_handle(memory));
    worker.bgw_notify_pid = MyProcPid;
    if (!RegisterDynamicBackgroundWorker(&worker, &handle))
        ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
                errmsg("no background worker is free to look into database \"%s\"", database),
                errhint("Raise \"max_worker_processes\"."));
    if (WaitForBackgroundWorkerShutdown(handle) != BGWH_STOPPED || !question->is_done)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("could not look into database \"%s\"", database),
                errhint("The server's log has the reason."));
    char *answer = pstrdup(question->answer);
    dsm_detach(memory);
    return answer[0] ? pg_any_to_server(answer, (int) strlen(answer), PG_UTF8) : NULL;
}

List *damson_ask_here(const char *sql)
{
    MemoryContext caller = CurrentMemoryContext;
    List *values = NIL;
    SPI_connect();
    PushActiveSnapshot(GetLatestSnapshot());
    if (SPI_execute(sql, true, 0) != SPI_OK_SELECT)
        elog(ERROR, "could not read the catalog");
    PopActiveSnapshot();
    MemoryContext own = MemoryContextSwitchTo(caller);
    for (uint64 row = 0; row < SPI_processed; row++)
        values = lappend(values, SPI_getvalue(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, 1));
    MemoryContextSwitchTo(own);
    SPI_finish();
    return values;
}

char *damson_ask_every_database(const char *sql)
{
    List *databases = damson_ask_here(
        "SELECT datname FROM pg_database WHERE datname <> 'template0' AND datconnlimit <> -2");
    char *answer = NULL;
    for (int at = 0; answer == NULL && at < list_length(databases); at++)
        answer = ask_database(list_nth(databases, at), sql);
    return answer;
}
